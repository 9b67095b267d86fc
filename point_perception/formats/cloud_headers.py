"""The readers of PCD and LAS allocate and loop as a header tells them, so its sizes are checked against the file."""

import re
import struct
from pathlib import Path

_MOST_VALUES = 4096  # of a point; PCL's largest descriptor has 1,980
_MOST_LZF_RATIO = 100


def check_pcd_sizes(data: bytes) -> None:
    end = re.search(rb'(?m)^\s*DATA\s+(\w+).*\n', data)
    if end is None:
        raise ValueError('it has no DATA line')
    lines = {words[0]: words[1:] for words in map(bytes.split, data[: end.start()].upper().splitlines()) if words}
    values = sum(abs(int(count)) for count in lines.get(b'COUNT', ())) or 3
    points = max(int(number) for key in (b'POINTS', b'WIDTH') for number in lines.get(key) or [b'0'])
    is_packed = end[1] not in (b'ascii', b'binary')
    packed_sizes = struct.unpack_from('<II', data, end.end()) if is_packed and points else ()
    if values > _MOST_VALUES or max([points * values, *packed_sizes]) > len(data) * (
        _MOST_LZF_RATIO if is_packed else 1
    ):
        raise ValueError('its header promises more than the file can hold')


def check_las_sizes(path: Path) -> None:
    size = path.stat().st_size
    with path.open('rb') as file:
        start, records, point_format = struct.unpack_from('<IIB', file.read(105), 96)
        chunks = 0
        if point_format & 0x80:  # compressed: the points begin with where their table of chunks is
            file.seek(start)
            (table,) = struct.unpack('<q', file.read(8))
            if table == -1:  # as a writer that cannot seek leaves it
                file.seek(size - 8)
                (table,) = struct.unpack('<q', file.read(8))
            file.seek(table)
            _, chunks = struct.unpack('<II', file.read(8))
    if max(start, 54 * records, chunks) > size:
        raise ValueError('its header promises more than the file can hold')
