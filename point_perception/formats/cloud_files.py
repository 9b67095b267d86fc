"""Clouds from files. Each library is imported only when its format is read."""

from collections.abc import Callable
from io import BufferedReader, BytesIO
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from point_perception.errors import InputError
from point_perception.formats.cloud import Cloud


def read_cloud(path: str | PathLike[str]) -> Cloud:
    """Read a PCD, PLY, LAS, LAZ, `.npy`, KITTI or nuScenes `.bin` file, or one serialized PointCloud2 (`.cdr`).

    :raises InputError: if the file is missing, damaged or of another kind.
    """
    path = Path(path)
    if not path.is_file():
        raise InputError(f'{path} is a folder, not a cloud file.' if path.is_dir() else f'{path} does not exist.')
    reader = READERS.get(path.suffix.lower())
    if reader is None:
        raise InputError(f'{path} is not a kind of cloud file that can be read ({", ".join(READERS)}).')
    if path.stat().st_size == 0:
        raise InputError(f'{path} is empty.')
    try:
        return reader(path)
    except (InputError, ImportError):
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        raise InputError(f'{path} cannot be read as {path.suffix}. Is it damaged or cut short? ({error})') from error


def _read_pcd(path: Path) -> Cloud:
    # Not Open3D, here or for PLY: it fills the missing rows of a truncated file with whatever was in memory.
    from pypcd4 import PointCloud

    data = path.read_bytes()
    if b'DATA ascii' in data[:4096]:  # pypcd4 takes exactly one space between values, and many writers end with one
        data = b'\n'.join(b' '.join(line.split()) for line in data.splitlines())
    pcd = PointCloud.from_fileobj(BufferedReader(BytesIO(data)))
    return _complete(Cloud.from_records(np.atleast_1d(pcd.pc_data), str(path)), pcd.points, path)


def _read_ply(path: Path) -> Cloud:
    from trimesh.exchange.ply import load_ply

    with path.open('rb') as file:
        vertices = load_ply(file, skip_materials=True)['metadata']['_ply_raw']['vertex']
    records = vertices['data']
    if isinstance(records, dict):  # an ASCII file
        columns = [column.ravel() for column in records.values()]
        records = np.rec.fromarrays(columns, [(name, column.dtype) for name, column in records.items()])
    return _complete(Cloud.from_records(records, str(path)), vertices['length'], path)


def _read_las(path: Path) -> Cloud:
    import laspy

    with laspy.open(path) as file:
        promised, las = file.header.point_count, file.read()
    return _complete(Cloud(np.column_stack([las.xyz, las.intensity])), promised, path)


def _complete(cloud: Cloud, promised: int, path: Path) -> Cloud:
    if len(cloud.points) != promised:
        raise InputError(f'{path} holds {len(cloud.points)} points, but its header says {promised}. Is it cut short?')
    return cloud


def _read_npy(path: Path) -> Cloud:
    array = np.load(path, allow_pickle=False)
    if array.dtype.names:
        return Cloud.from_records(array, str(path))
    if array.ndim not in (2, 3) or array.shape[-1] not in (3, 4, 5):
        raise InputError(
            f'{path} has the shape {array.shape}. It needs rows of x, y, z, then optionally intensity and ring.'
        )
    return _from_table(array.reshape(-1, array.shape[-1]))


def _read_bin(path: Path) -> Cloud:
    """The file has no header, and its size often fits both layouts, so its values decide."""
    size = path.stat().st_size
    values = np.fromfile(path, '<f4')
    fifth = values[4::5]
    # In nuScenes the fifth column is the ring. In four columns, every fifth value would run through x, y and z.
    is_ring = size % 20 == 0 and bool(((fifth >= 0) & (fifth < 256) & (fifth == np.floor(fifth))).all())
    if is_ring and (size % 16 != 0 or values.any()):
        return _from_table(values.reshape(-1, 5))
    # Likewise, a fourth column that is often negative is no intensity: the file has some other width.
    if size % 16 == 0 and (values[3::4] < 0).mean() < 0.2:
        return _from_table(values.reshape(-1, 4))
    raise InputError(
        f'{path} ({size} bytes) is neither float32 x, y, z, intensity (KITTI) nor those and a ring (nuScenes). '
        'Is it cut short? Save other layouts as .npy or PCD.'
    )


def _from_table(table: NDArray[Any]) -> Cloud:
    return Cloud(np.ascontiguousarray(table[:, :4], np.result_type(np.float32, table.dtype)))


def _read_cdr(path: Path) -> Cloud:
    from point_perception.formats.bags import typestore
    from point_perception.formats.pointcloud2 import POINTCLOUD2, unpack_cloud

    return unpack_cloud(typestore().deserialize_cdr(path.read_bytes(), POINTCLOUD2), str(path))


READERS: dict[str, Callable[[Path], Cloud]] = {
    '.pcd': _read_pcd,
    '.ply': _read_ply,
    '.las': _read_las,
    '.laz': _read_las,
    '.npy': _read_npy,
    '.bin': _read_bin,
    '.cdr': _read_cdr,
}
