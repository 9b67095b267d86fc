"""Structured arrays with PCL's field names as binary PCD, PLY, LAS and LAZ files."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from point_perception.errors import InputError
from point_perception.formats.cloud_files import as_records

_PLY_TYPES = {'f4': 'float', 'f8': 'double', 'u1': 'uchar', 'i4': 'int', 'u4': 'int'}  # Open3D skips a uint
_PLY_NAMES = {'normal_x': 'nx', 'normal_y': 'ny', 'normal_z': 'nz'}
_LAS_STEP_M = 1e-4  # in 32 bits, it reaches 214 km each way
_LOG = logging.getLogger(__name__)


def write_records(path: Path, records: NDArray[np.void], origin: Path | None = None) -> None:
    """Packed little-endian records. Only PCD keeps their rows, and only LAS the coordinate system of `origin`."""
    if path.suffix.lower() == '.pcd':
        if records.dtype['x'] == np.float64:
            _LOG.warning(
                'Map coordinates need float64, which open3d.io reads from PCD as zeros. Use open3d.t.io, or PLY.'
            )
        _write(path, _pcd_header(np.atleast_2d(records)), records)
    elif path.suffix.lower() == '.ply':
        _write_ply(path, _columns(records))
    else:
        _write_las(path, _columns(records), origin)


def _write(path: Path, header: list[str], records: NDArray[np.void]) -> None:
    with path.open('wb') as file:
        file.write(''.join(f'{line}\n' for line in header).encode())
        records.tofile(file)


def _pcd_header(rows: NDArray[np.void]) -> list[str]:
    names = rows.dtype.names or ()
    return [
        'VERSION 0.7',
        f'FIELDS {" ".join(names)}',
        f'SIZE {" ".join(str(rows.dtype[name].itemsize) for name in names)}',
        f'TYPE {" ".join(rows.dtype[name].kind.upper() for name in names)}',
        'COUNT' + ' 1' * len(names),
        f'WIDTH {rows.shape[1]}',
        f'HEIGHT {rows.shape[0]}',
        'VIEWPOINT 0 0 0 1 0 0 0',
        f'POINTS {rows.size}',
        'DATA binary',
    ]


def _columns(records: NDArray[np.void]) -> dict[str, NDArray[Any]]:
    """Flat, and with PCL's packed colour taken apart."""
    columns = {name: records[name].ravel() for name in records.dtype.names or ()}
    if 'rgb' in columns:
        blue, green, red, _ = np.ascontiguousarray(columns.pop('rgb')).view(np.uint8).reshape(-1, 4).T
        columns |= {'red': red, 'green': green, 'blue': blue}
    return columns


def _write_ply(path: Path, columns: dict[str, NDArray[Any]]) -> None:
    header = ['ply', 'format binary_little_endian 1.0', f'element vertex {len(columns["x"])}']
    header += [f'property {_PLY_TYPES[c.dtype.str[1:]]} {_PLY_NAMES.get(name, name)}' for name, c in columns.items()]
    _write(path, [*header, 'end_header'], as_records(columns))


def _write_las(path: Path, columns: dict[str, NDArray[Any]], origin: Path | None) -> None:
    import laspy

    xyz = np.column_stack([columns.pop(axis) for axis in 'xyz']).astype(np.float64)
    real = np.isfinite(xyz).all(1) & xyz.any(1)
    header = laspy.LasHeader(version='1.4', point_format=2)  # later formats may not carry GeoTIFF keys
    header.scales, header.offsets = (
        np.full(3, _LAS_STEP_M),
        np.median(xyz[real] if real.any() else [[0] * 3], 0).round(-3),
    )
    xyz[~real] = header.offsets
    if np.abs(xyz - header.offsets).max(initial=0) >= _LAS_STEP_M * (2**31 - 1):
        raise InputError('A point lies over 214 km from the others, which LAS cannot hold to 0.1 mm. Write PLY or PCD.')
    if origin and origin.suffix.lower() in ('.las', '.laz'):
        with laspy.open(origin) as file:
            given = [*file.header.vlrs, *(file.header.evlrs or ())]
            header.vlrs.extend(record for record in given if record.user_id == 'LASF_Projection')
            header.global_encoding.wkt = file.header.global_encoding.wkt

    intensity = np.nan_to_num(columns['intensity'])
    columns['intensity'] = (intensity * (65535 if intensity.max(initial=0) <= 1 else 1)).clip(0, 65535).round()
    columns |= {name: columns[name] * np.uint16(257) for name in ('red', 'green', 'blue') if name in columns}
    standard = set(header.point_format.dimension_names)
    header.add_extra_dims([laspy.ExtraBytesParams(n, c.dtype) for n, c in columns.items() if n not in standard])
    las = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(xyz), header=header))
    las.x, las.y, las.z = xyz.T
    las.withheld = las.synthetic = ~real
    las.return_number = las.number_of_returns = np.ones(len(xyz), np.uint8)
    for name, values in columns.items():
        las[name] = values
    las.write(path)
