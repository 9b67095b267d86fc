"""sensor_msgs/PointCloud2 to and from NumPy, by the message's own offsets and without a per-point loop."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from point_perception.errors import InputError
from point_perception.formats.cloud import Cloud
from point_perception.formats.messages import Header, MessageFactory
from point_perception.pipelines.limits import check_size

POINTCLOUD2 = 'sensor_msgs/msg/PointCloud2'
FIELD_TYPES = {1: 'i1', 2: 'u1', 3: 'i2', 4: 'u2', 5: 'i4', 6: 'u4', 7: 'f4', 8: 'f8'}  # PointField.datatype
_DATATYPES = {np.dtype(f'<{code}'): datatype for datatype, code in FIELD_TYPES.items()}


def unpack_cloud(message: Any, source: str) -> Cloud:
    """Read an rclpy or rosbags message. `source` names it in errors."""
    if message.width * message.height == len(message.data) == 0:
        # Drivers and concatenators start up with empty clouds whose fields mean nothing.
        return Cloud(np.empty((0, 3), np.float32))
    records = view_records(message, source)
    check_size(records.size)
    return Cloud.from_records(records, source)


def view_records(message: Any, source: str) -> NDArray[np.void]:
    """A (height, width) structured view of the message's buffer."""
    if message.point_step == 0:
        raise InputError(f'{source} has a point_step of 0.')
    strides = (_row_step(message, source), message.point_step)
    return np.ndarray((message.height, message.width), _point_type(message, source), message.data, strides=strides)


def _row_step(message: Any, source: str) -> int:
    """Several drivers leave row_step zero or stale, so it counts only when the size of the data proves it."""
    size, packed = len(message.data), int(message.width * message.point_step)
    if size == message.height * packed:
        return packed
    if message.row_step > packed > 0 and size == message.height * message.row_step:
        return int(message.row_step)
    raise InputError(
        f'{source} has {size} bytes of data, but width {message.width} x height {message.height} x '
        f'point_step {message.point_step} makes {message.height * packed}. Is it truncated, or is its header stale?'
    )


def _point_type(message: Any, source: str) -> np.dtype[np.void]:
    order = '>' if message.is_bigendian else '<'
    layout: dict[str, tuple[np.dtype[Any], int]] = {}
    for field in message.fields:
        is_coordinate = field.name.lower() in ('x', 'y', 'z')
        # Oddities in other fields do no harm: PCL repeats '_' for padding, and newer types such as INT64 exist.
        if field.name in layout or field.datatype not in FIELD_TYPES:
            if is_coordinate:
                fault = 'more than once' if field.name in layout else f'with the unknown datatype {field.datatype}'
                raise InputError(f"{source} lists field '{field.name}' {fault}.")
            continue
        if is_coordinate and field.count > 1:
            raise InputError(f"{source} has {field.count} values a point in field '{field.name}', where 1 is needed.")
        dtype = np.dtype(order + FIELD_TYPES[field.datatype])
        if field.offset + dtype.itemsize > message.point_step:
            raise InputError(
                f"{source} has field '{field.name}' at offset {field.offset}, "
                f'which does not fit in its point_step of {message.point_step}.'
            )
        layout[field.name] = (dtype, field.offset)
    formats, offsets = [dtype for dtype, _ in layout.values()], [offset for _, offset in layout.values()]
    return np.dtype({'names': list(layout), 'formats': formats, 'offsets': offsets})


def pack_cloud(
    new: MessageFactory, header: Header, records: NDArray[np.void], *, is_dense: bool, height: int = 1
) -> Any:
    """A cloud of `height` rows with the fields of a flat, contiguous, little-endian structured array."""
    fields = [
        new('sensor_msgs/msg/PointField', name=name, offset=offset, datatype=_DATATYPES[dtype], count=1)
        for name, (dtype, offset, *_) in (records.dtype.fields or {}).items()
    ]
    return new(
        POINTCLOUD2,
        header=header.message(new),
        height=height,
        width=len(records) // height,
        fields=fields,
        point_step=records.itemsize,
        row_step=records.nbytes // height,
        data=records.view(np.uint8),
        is_dense=is_dense,
    )


def pack_points(new: MessageFactory, header: Header, points: NDArray[np.floating[Any]]) -> Any:
    """An (n, 3) or (n, 4) array as a driver would send it."""
    dtype = np.dtype([(name, points.dtype) for name in ('x', 'y', 'z', 'intensity')[: points.shape[1]]])
    return pack_cloud(new, header, np.ascontiguousarray(points).reshape(-1).view(dtype), is_dense=False)
