"""`point-perception view`"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from point_perception.formats.shots import Shot

_DEFAULT_FRAMES = {'.png': 1, '.gif': 100, '.rrd': None}


@click.command()
@click.argument('source', metavar='INPUT', type=click.Path(exists=True, path_type=Path))
@click.option('-o', '--output', type=click.Path(dir_okay=False, path_type=Path), help='Write a .png, .gif or .rrd.')
@click.option('--web', type=click.IntRange(1, 65535), metavar='PORT', help='Serve Rerun to a browser, on 127.0.0.1.')
@click.option('--topic', help='Which topic of a bag to show.  [default: its one result, or its one input]')
@click.option('--start', default=0, type=click.IntRange(min=0), help='The number of the first frame.')
@click.option('--frames', type=click.IntRange(min=1), help='The most frames.  [default: 100 in a GIF, all in Rerun]')
@click.option('--heading', default=20.0, type=click.FloatRange(-360, 360), help='In a picture: degrees left of x.')
@click.option('--distance', type=click.FloatRange(0, 1e9, min_open=True), help='In a picture: metres from the middle.')
@click.option('--size', type=(int, int), metavar='WIDTH HEIGHT', help="An event camera's size, if the data lack it.")
@click.option('--weights', default='default', help='The weight file that made the labels, for its class names.')
@click.option('--force', is_flag=True, help='Overwrite the output.')
def view(
    source: Path,
    output: Path | None,
    web: int | None,
    topic: str | None,
    start: int,
    frames: int | None,
    heading: float,
    distance: float | None,
    size: tuple[int, int] | None,
    weights: str,
    force: bool,
) -> None:
    """Show clouds, events, labels, normals or flow in Rerun, or write a picture. ROS is not needed.

    INPUT is a bag, a cloud file, a folder of them, a recording of events, or what classify, normals or flow wrote.
    """
    kind = output.suffix.lower() if output else '.rrd'
    if kind not in _DEFAULT_FRAMES:
        raise click.UsageError(f'{output} must end in {", ".join(_DEFAULT_FRAMES)}.')
    if output and web:
        raise click.UsageError('Give either --output or --web.')
    if kind == '.png' and frames not in (None, 1):
        raise click.UsageError('A PNG holds one frame. Choose it with --start, or write a GIF.')
    if kind == '.rrd' and find_spec('rerun') is None:
        raise click.ClickException(
            "Rerun is not installed. Run `pip install rerun-sdk` (beside NumPy 1, 'rerun-sdk[numpy1]'), "
            'or write a picture: -o view.png'
        )
    if not (output or web or os.environ.get('DISPLAY') or os.environ.get('WAYLAND_DISPLAY')):
        raise click.ClickException('There is no display. Pass --web 9090, or -o with a .png, .gif or .rrd.')

    from tqdm import tqdm

    from point_perception.formats.output_paths import atomic_output
    from point_perception.formats.picture import save_gif, save_png

    title, remaining = source.resolve().name, islice(_shots(source, topic, size, weights), start, None)
    with (
        tempfile.TemporaryDirectory() as folder,
        atomic_output(output or Path(folder, 'view.rrd'), source, force) as path,
    ):
        if (first := next(remaining, None)) is None:
            raise click.ClickException(f'{source} has no frame {start}. They count from 0.')
        count = frames or _DEFAULT_FRAMES[kind]
        shots = tqdm(islice(chain([first], remaining), count), title, unit=' frames', leave=False, disable=None)
        if kind == '.png':
            save_png(path, first, title, heading, distance)
        elif kind == '.gif':
            save_gif(path, shots, title, heading, distance)
            if frames is None and next(remaining, None):
                click.echo(f'Only {count} frames are shown. --start and --frames choose others.')
        else:
            from point_perception.formats.rerun_files import save_recording

            save_recording(path, shots, title)
        if output is None:
            _open_viewer(path, web)
            return
    click.echo(f'Wrote {output}')


def _shots(source: Path, topic: str | None, size: tuple[int, int] | None, weights: str) -> Iterator['Shot']:
    from point_perception import LidarClassifier
    from point_perception.formats.shot_sources import read_shots

    return read_shots(source, topic, size, cache(lambda: LidarClassifier(weights, 'cpu').class_names))


def _open_viewer(recording: Path, web_port: int | None) -> None:
    """Until it is closed. Even the window listens on a port, and recordings are not for the whole network."""
    command = [sys.executable, '-m', 'rerun_cli', '--bind', '127.0.0.1', '--port', 'auto', str(recording)]
    if web_port:
        command += ['--serve-web', '--web-viewer-port', str(web_port), '--server-memory-limit', '50%']
    if status := subprocess.run(command).returncode:
        raise click.ClickException(f'Rerun ended with status {status}. A picture needs no graphics: -o view.png')
