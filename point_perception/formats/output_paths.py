"""Outputs that appear whole or not at all."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from point_perception.errors import InputError


@contextmanager
def atomic_output(path: Path, source: Path, force: bool) -> Iterator[Path]:
    """Yields a place of the same name to write a file or a bag to, and moves it to `path` if nothing is raised."""
    if path.exists():
        if path.resolve() in (source.resolve(), *source.resolve().parents):
            raise InputError(f'Writing {path} would destroy the input. Choose another name.')
        if not force:
            raise InputError(f'{path} exists. Choose another name, or pass --force.')
        bag_parts = ('.mcap', '.db3', '.zstd')
        if path.is_dir() and any(f.name != 'metadata.yaml' and f.suffix not in bag_parts for f in path.iterdir()):
            raise InputError(f'{path} holds more than a bag, so --force does not replace it. Choose another name.')
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix='.partial_', dir=path.parent) as folder:
        written = Path(folder, path.name)
        yield written
        if path.exists():
            path.rename(Path(folder, f'{path.name}.old'))
        written.rename(path)
