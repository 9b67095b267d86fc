"""Structured arrays as binary PCD and PLY files."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

_PLY_TYPES = {'f4': 'float', 'f8': 'double'}
_PLY_NAMES = {'normal_x': 'nx', 'normal_y': 'ny', 'normal_z': 'nz'}


def _pcd_header(records: NDArray[np.void], height: int) -> list[str]:
    names = records.dtype.names or ()
    return [
        'VERSION 0.7',
        f'FIELDS {" ".join(names)}',
        f'SIZE {" ".join(str(records.dtype[name].itemsize) for name in names)}',
        'TYPE' + ' F' * len(names),
        'COUNT' + ' 1' * len(names),
        f'WIDTH {len(records) // height}',
        f'HEIGHT {height}',
        'VIEWPOINT 0 0 0 1 0 0 0',
        f'POINTS {len(records)}',
        'DATA binary',
    ]


def _ply_header(records: NDArray[np.void], height: int) -> list[str]:
    names = records.dtype.names or ()
    properties = (f'property {_PLY_TYPES[records.dtype[n].str[1:]]} {_PLY_NAMES.get(n, n)}' for n in names)
    return ['ply', 'format binary_little_endian 1.0', f'element vertex {len(records)}', *properties, 'end_header']


HEADERS: dict[str, Callable[[NDArray[np.void], int], list[str]]] = {'.pcd': _pcd_header, '.ply': _ply_header}


def organized_height(path: Path, points: int) -> int:
    """The rows of a PCD file of so many points. Any other file has one."""
    with path.open('rb') as file:
        found = re.search(rb'^HEIGHT\s+([1-9]\d*)', file.read(4096), re.MULTILINE)
    return int(found[1]) if found and path.suffix.lower() == '.pcd' and points % int(found[1]) == 0 else 1


def write_records(path: Path, records: NDArray[np.void], height: int = 1) -> None:
    """Packed little-endian floats with PCL's field names, to a path with a suffix in HEADERS. PLY has no height."""
    with path.open('wb') as file:
        file.write(''.join(f'{line}\n' for line in HEADERS[path.suffix.lower()](records, height)).encode())
        records.tofile(file)
