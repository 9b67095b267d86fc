"""`point-perception flow`"""

from pathlib import Path

import click


@click.command()
@click.argument('source', metavar='INPUT', type=click.Path(exists=True, path_type=Path))
@click.option('-o', '--output', required=True, type=click.Path(path_type=Path), help='A new bag folder, or FILE.npy.')
@click.option('--topic', help='Which topic to read, if the bag has events on several.')
@click.option(
    '--calibration',
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A YAML file of ROS or Kalibr.  [default: the bag's camera_info, if it has one]",
)
@click.option('--size', type=(int, int), metavar='WIDTH HEIGHT', help="The sensor's size, if the file lacks it.")
@click.option('--pictures/--no-pictures', default=True, help='Whether a bag gets the image and the arrows too.')
@click.option('--weights', default='default', help='A weight file.')
@click.option('--device', default='auto', help='auto, cpu, cuda or cuda:N.')
@click.option('--force', is_flag=True, help='Overwrite the output.')
def flow(
    source: Path,
    output: Path,
    topic: str | None,
    calibration: Path | None,
    size: tuple[int, int] | None,
    pictures: bool,
    weights: str,
    device: str,
    force: bool,
) -> None:
    """Estimate the flow of every event. ROS is not needed.

    INPUT is a ROS 1 or ROS 2 bag, a Prophesee .raw file, or an .npz file with t (in microseconds), x, y and p.
    """
    if output.suffix.lower() in ('.bag', '.mcap', '.db3', '.npz', '.csv', '.txt', '.pcd', '.ply', '.png', '.h5'):
        raise click.ClickException(f'Flow cannot be written as {output.suffix}. Name a bag folder, or FILE.npy.')

    from point_perception.cli.flow_run import Recording
    from point_perception.formats.calibration import read_calibration
    from point_perception.formats.event_recordings import read_bag_lens, read_event_messages
    from point_perception.formats.flow_files import write_flow_array, write_flow_bag
    from point_perception.formats.flow_messages import FLOW_OUTPUTS
    from point_perception.formats.flow_stream import FlowStream
    from point_perception.formats.output_paths import atomic_output

    with atomic_output(output, source, force) as path:
        lens = read_calibration(calibration) if calibration else read_bag_lens(source, topic)
        recording = Recording(source.name, read_event_messages(source, topic, size), FlowStream(weights, device, lens))
        if output.suffix.lower() == '.npy':
            write_flow_array(path, recording)
        else:
            write_flow_bag(path, recording, FLOW_OUTPUTS if pictures else FLOW_OUTPUTS[:1])
    click.echo(f'Wrote {output}: {recording.summary()}')
