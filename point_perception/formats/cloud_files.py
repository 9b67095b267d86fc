"""Clouds from files. Each library is imported only when its format is read."""

from collections.abc import Callable
from io import BufferedReader, BytesIO
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from point_perception.errors import InputError
from point_perception.formats.cloud import Cloud
from point_perception.formats.cloud_headers import check_las_sizes, check_pcd_sizes
from point_perception.formats.cloud_text import read_text_cloud

T = TypeVar('T')


def read_cloud(path: str | PathLike[str]) -> Cloud:
    """Read a PCD, PLY, LAS, LAZ, `.npy`, xyz or CSV text, KITTI or nuScenes `.bin`, or serialized PointCloud2 file.

    :raises InputError: if the file is missing, damaged or of another kind.
    """
    return _read(Path(path), READERS)


def read_records(path: Path) -> NDArray[np.void]:
    """Every field of a PCD, PLY, LAS or LAZ file."""
    return _read(path, RECORD_READERS)


def _read(path: Path, readers: dict[str, Callable[[Path], T]]) -> T:
    if not path.is_file():
        raise InputError(f'{path} is a folder, not a cloud file.' if path.is_dir() else f'{path} does not exist.')
    reader = readers.get(path.suffix.lower())
    if reader is None:
        raise InputError(f'{path} is not a kind of cloud file that can be read ({", ".join(readers)}).')
    if path.stat().st_size == 0:
        raise InputError(f'{path} is empty.')
    try:
        return reader(path)
    except (InputError, ImportError, PermissionError):
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        raise InputError(f'{path} cannot be read as {path.suffix}. Is it damaged or cut short? ({error})') from error


def _read_pcd(path: Path) -> NDArray[np.void]:
    # Not Open3D, here or for PLY: it fills the missing rows of a truncated file with whatever was in memory.
    from pypcd4 import PointCloud

    data = path.read_bytes()
    check_pcd_sizes(data)
    if b'DATA ascii' in data[:4096]:  # pypcd4 takes exactly one space between values, and many writers end with one
        data = b'\n'.join(b' '.join(line.split()) for line in data.splitlines())
    pcd = PointCloud.from_fileobj(BufferedReader(BytesIO(data)))
    records, height = _complete(np.atleast_1d(pcd.pc_data), pcd.points, path), pcd.metadata.height
    return records.reshape(height, -1) if height > 1 and height * pcd.metadata.width == len(records) else records


def _read_ply(path: Path) -> NDArray[np.void]:
    from trimesh.exchange.ply import load_ply

    with path.open('rb') as file:
        vertices = load_ply(file, skip_materials=True)['metadata']['_ply_raw']['vertex']
    records = vertices['data']
    if isinstance(records, dict):  # an ASCII file
        records = as_records({name: column.ravel() for name, column in records.items()})
    return _complete(records, vertices['length'], path)


def _read_las(path: Path) -> NDArray[np.void]:
    import laspy

    check_las_sizes(path)
    # The parallel decompressor allocates whatever a damaged chunk table asks for.
    with laspy.open(path, laz_backend=laspy.LazBackend.Lazrs, read_evlrs=False) as file:
        promised = file.header.point_count
        chunks = [chunk.array for chunk in file.chunk_iterator(1 + 2**24 // file.header.point_format.size)]
        points = np.concatenate([np.empty(0, file.header.point_format.dtype()), *chunks])
        las = laspy.LasData(file.header, laspy.PackedPointRecord(points, file.header.point_format))
    xyz = las.xyz
    xyz[np.logical_and(las.withheld, las.synthetic)] = np.nan  # how we write a no-return, since LAS has no NaN
    others = {name: np.asarray(las[name]) for name in ('intensity', *las.point_format.extra_dimension_names)}
    columns = {name: values for name, values in others.items() if values.ndim == 1}
    return _complete(as_records({**columns, **dict(zip('xyz', xyz.T, strict=True))}), promised, path)


def as_records(columns: dict[str, NDArray[Any]]) -> NDArray[np.void]:
    return np.rec.fromarrays(list(columns.values()), [(name, column.dtype) for name, column in columns.items()])


def _complete(records: NDArray[np.void], promised: int, path: Path) -> NDArray[np.void]:
    if len(records) != promised:
        raise InputError(f'{path} holds {len(records)} points, but its header says {promised}. Is it cut short?')
    return records


def _read_npy(path: Path) -> Cloud:
    array = np.array(np.load(path, mmap_mode='r'))  # mapping checks the header's shape against the file's size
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


RECORD_READERS: dict[str, Callable[[Path], NDArray[np.void]]] = {
    '.pcd': _read_pcd,
    '.ply': _read_ply,
    '.las': _read_las,
    '.laz': _read_las,
}
READERS: dict[str, Callable[[Path], Cloud]] = {
    **dict.fromkeys(RECORD_READERS, lambda path: Cloud.from_records(read_records(path), str(path))),
    '.npy': _read_npy,
    '.bin': _read_bin,
    '.cdr': _read_cdr,
    **dict.fromkeys(('.xyz', '.pts', '.asc', '.csv', '.tsv', '.txt'), read_text_cloud),
}
