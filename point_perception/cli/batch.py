"""A tree of recordings to a tree of results. A receipt for each result lets a second run go on where one stopped."""

import json
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import click
from tqdm import tqdm

from point_perception.cli.offline import Job, Target, convert
from point_perception.cli.ray_pool import run_on_ray
from point_perception.errors import InputError
from point_perception.formats.layouts import is_bag, scan_folder, without_suffixes
from point_perception.formats.output_paths import refuse_overlap


@dataclass(frozen=True)
class _Task:
    job: Job
    source: Path
    target: Target
    receipt: Path
    force: bool

    def __str__(self) -> str:
        return str(self.source)

    def _order(self) -> dict[str, object]:
        """With the size, a bag that was still being copied does not pass for done."""
        files = scan_folder(self.source).iterdir() if self.source.is_dir() else [self.source]
        size = sum(file.stat().st_size for file in files if file.is_file())
        return {'settings': repr(self.job), 'format': self.target.suffix, 'input_bytes': size}

    def is_done(self) -> bool:
        try:
            return self.target.path.exists() and json.loads(self.receipt.read_bytes())['order'] == self._order()
        except (OSError, ValueError):
            return False

    def __call__(self) -> tuple[bool, str]:
        try:
            if self.receipt.exists() and self.target.path.exists() and not self.force:
                raise InputError(f'{self.target.path} is from other settings or input. Pass --force, or delete it.')
            order = self._order()
            summary = convert(self.job, self.source, self.target, self.force)
            self.receipt.parent.mkdir(parents=True, exist_ok=True)
            self.receipt.write_text(json.dumps({'order': order, 'summary': summary}))
        except (InputError, OSError) as error:
            return False, f'Failed on {self}: {error}'
        return True, f'Wrote {self.target.path}: {summary}'


def run_batch(
    job: Job,
    folder: Path,
    recordings: Sequence[Path],
    root: Target,
    force: bool,
    workers: int | None,
    ray_address: str | None,
) -> None:
    refuse_overlap(root.path, folder)
    tasks = []
    for source, stem in zip(recordings, without_suffixes(recordings), strict=True):
        name, output = stem.relative_to(folder), root.path.absolute()
        target = _target(source, output / name, root)
        tasks.append(_Task(job, source.absolute(), target, output / '.done' / f'{name}.json', force))
    todo = [task for task in tasks if force or not task.is_done()]
    on_ray = todo and (workers or ray_address)
    written = 0
    with closing(run_on_ray(todo, workers, ray_address) if on_ray else (task() for task in todo)) as outcomes:
        for is_written, line in tqdm(outcomes, folder.name, len(todo), unit='recording', leave=False, disable=None):
            tqdm.write(line)
            written += is_written
    click.echo(f'{len(tasks)} recordings: {written} written, {len(tasks) - len(todo)} done before.')
    if written < len(todo):
        raise click.ClickException(f'{len(todo) - written} failed. The same command tries only those again.')


def _target(source: Path, path: Path, root: Target) -> Target:
    if root.suffix is None:
        return Target(path)
    if not root.is_folder or not (source.is_dir() or is_bag(source)):
        return Target(Path(f'{path}{root.suffix}'), root.suffix)
    is_kitti = root.suffix == '.label' and scan_folder(source) != source
    return Target(path / 'predictions' if is_kitti else path, root.suffix, is_folder=True)
