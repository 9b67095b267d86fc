"""Outputs that appear whole or not at all."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from point_perception.errors import InputError
from point_perception.formats.cloud_files import READERS
from point_perception.formats.layouts import is_bag, is_bag_file, scan_folder


@contextmanager
def atomic_output(path: Path, source: Path, force: bool, suffix: str | None = None) -> Iterator[Path]:
    """Yields a place of the same name to write to, and moves it to `path` if nothing is raised.

    `force` replaces a folder only if it holds just a bag or, given a `suffix`, just such files.
    """
    _check_free(path, source, force, suffix)
    place = path.resolve()
    place.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix='.partial_', dir=place.parent) as folder:
        written = Path(folder, path.name or place.name)
        yield written
        _check_free(path, source, force, suffix)  # again, as the work may have taken hours
        if place.exists() and (place.is_dir() or written.is_dir()):
            place.rename(Path(folder, f'{written.name}.old'))
        written.replace(place)


def refuse_overlap(path: Path, source: Path) -> None:
    output, whole = path.resolve(), source.resolve()
    scans = scan_folder(whole).resolve()
    is_readable = output.is_file() and (is_bag_file(output) or output.suffix.lower() in READERS)
    if output in (whole, scans, *whole.parents) or (is_readable and output.parent in (whole, scans)):
        raise InputError(f'Writing {path} would destroy the input. Choose another name.')


def _check_free(path: Path, source: Path, force: bool, suffix: str | None) -> None:
    refuse_overlap(path, source)
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    if not force:
        raise InputError(f'{path} exists. Choose another name, or pass --force.')
    if not path.is_dir():
        if not path.is_file():
            raise InputError(f'{path} is not a plain file. Choose another name.')
    elif suffix:
        if any(file.suffix != suffix or file.is_dir() for file in path.iterdir()):
            raise InputError(f'{path} holds more than {suffix} files, so --force does not replace it.')
    elif not is_bag(path) or not all(file.name == 'metadata.yaml' or is_bag_file(file) for file in path.iterdir()):
        raise InputError(f'{path} holds more than a bag, so --force does not replace it. Choose another name.')
