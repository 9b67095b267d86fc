"""What a path holds, told from names alone: a bag, scans, or a tree of recordings."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from point_perception.errors import InputError
from point_perception.formats.cloud_files import READERS

_BAG_FILE = re.compile(r'(?P<name>[^.].*?)(?P<number>_\d+)?\.((mcap|db3)(\.zstd)?|bag(\.active)?)', re.IGNORECASE)
_NOTES = ('.txt', '.csv')  # beside other scans, these are poses, times and calibrations
_LOG = logging.getLogger(__name__)


def in_natural_order(paths: Collection[Path]) -> list[Path]:
    """Numbers are compared as numbers, so that scan_2 comes before scan_10."""
    return sorted(paths, key=lambda path: [re.sub(r'\d+', lambda n: n[0].zfill(24), part) for part in path.parts])


def is_bag_file(path: Path) -> bool:
    return bool(_BAG_FILE.fullmatch(path.name)) and not path.is_dir()


def bag_files(path: Path) -> list[Path]:
    return in_natural_order(list(filter(is_bag_file, path.iterdir()))) if path.is_dir() else [path]


def is_bag(path: Path) -> bool:
    if not path.is_dir():
        return is_bag_file(path)
    parts = [match for file in bag_files(path) if (match := _BAG_FILE.fullmatch(file.name))]
    if (path / 'metadata.yaml').is_file():
        return bool(parts) or b'rosbag2_bagfile_information' in (path / 'metadata.yaml').read_bytes()
    # A recorder that is killed writes no metadata.yaml. It numbers its files from 0, and names them after the folder.
    names, numbers = {part['name'] for part in parts}, [part['number'] for part in parts]
    is_ros2 = not any('.bag' in part[0].lower() for part in parts)
    return is_ros2 and (numbers == ['_0'] or (names == {path.resolve().name} and numbers[0] in (None, '_0')))


def files_in(folder: Path, suffixes: Collection[str]) -> list[Path]:
    files = [file for file in folder.iterdir() if file.suffix.lower() in suffixes and not file.name.startswith('.')]
    return in_natural_order([file for file in files if not file.is_dir()])


def scan_folder(folder: Path) -> Path:
    return folder / 'velodyne' if (folder / 'velodyne').is_dir() else folder  # as in a KITTI sequence


def scan_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = files_in(scan_folder(path), READERS)
    if not files:
        raise InputError(f'{path} holds neither scans ({", ".join(READERS)}) nor the files of one bag.')
    scans = [file for file in files if file.suffix.lower() not in _NOTES] or files
    if notes := [file.name for file in files if file.suffix.lower() in _NOTES and len(scans) < len(files)]:
        _LOG.warning(f'Beside other scans, text is taken for notes. Left out: {len(notes)}, such as {notes[0]}.')
    return scans


def find_recordings(folder: Path, suffixes: Collection[str] | None = None, skip: Path | None = None) -> list[Path]:
    """The bags in a tree, and either its files with these suffixes or, by default, its folders of scans."""
    if not folder.is_dir() or is_bag(folder) or (suffixes is None and scan_folder(folder) != folder):
        return [folder]
    found = bag_files(folder)
    for inner in folder.iterdir():
        if inner.is_dir() and not inner.name.startswith('.') and not (skip and skip.resolve() == inner.resolve()):
            found += find_recordings(inner, suffixes, skip)
    files = files_in(folder, READERS.keys() - _NOTES if suffixes is None else suffixes)
    if suffixes is None and files and not any(map(is_bag, found)):
        return [folder]
    return in_natural_order(found + files)


def without_suffixes(paths: Sequence[Path]) -> list[Path]:
    """What to name results after. Paths that differ only in their suffix keep it, as in scan_pcd and scan_ply."""
    stems = [path if path.is_dir() else path.with_suffix('') for path in paths]
    uses = Counter(stems)
    return [
        stem.with_name(path.name.replace('.', '_')) if uses[stem] > 1 and stem != path else stem
        for path, stem in zip(paths, stems, strict=True)
    ]
