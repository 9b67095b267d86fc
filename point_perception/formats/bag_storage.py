"""The files of a bag, one at a time. Each is read by its index where it has one, and else as far as it goes."""

import bz2
import os
import shutil
import sqlite3
import struct
import tempfile
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import lz4.frame
import zstandard
from mcap import records as mcap
from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode
from mcap.reader import SeekingReader
from rosbags import rosbag1
from rosbags.rosbag1.reader import Header, RecordType, normalize, read_bytes, read_uint32
from rosbags.typesys.msg import normalize_msgtype

_MCAP_MAGIC, _ROS1_MAGIC, _SQLITE_MAGIC = b'\x89MCAP0\r\n', b'#ROSBAG V2.0\n', b'SQLite format 3\0'
_CUT_SHORT = 'it ends early'
# Unlike the one-shot functions, these give the start of a chunk whose end is missing.
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    'zstd': lambda: zstandard.ZstdDecompressor().decompressobj(),
    'lz4': lz4.frame.LZ4FrameDecompressor,
    'bz2': bz2.BZ2Decompressor,
}


class Stored(NamedTuple):
    topic: str
    type_name: str
    is_ros1: bool
    time_ns: int  # of recording
    data: bytes


Counts = Counter[tuple[str, str]]  # messages by topic and type


def count_messages(file: Path) -> Counts:
    with _unpacked(file) as plain:
        with suppress(Exception):
            return _storage(plain).counts(plain)
        counts = Counts()
        try:
            for message in _storage(plain).walk(plain):
                counts[message.topic, message.type_name] += 1
        except Exception:
            if not counts:  # otherwise `read_messages` reports it, when it gets that far
                raise
        return counts


def read_messages(file: Path, topics: Collection[str]) -> Iterator[Stored]:
    """In the order of time or, without an index, of the file. Raises where the readable part of a damaged file ends."""
    with _unpacked(file) as plain:
        storage = _storage(plain)
        try:
            indexed = storage.read(plain, topics)
            first = next(indexed)
        except Exception:  # which is also how an index that lists nothing is checked against the file
            yield from (message for message in storage.walk(plain) if message.topic in topics)
        else:
            yield first
            yield from indexed


@contextmanager
def _unpacked(file: Path) -> Iterator[Path]:
    if file.suffix.lower() != '.zstd':
        yield file
        return
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, file.stem)
        with file.open('rb') as packed, plain.open('wb') as unpacked:
            zstandard.ZstdDecompressor().copy_stream(packed, unpacked)
        yield plain


@contextmanager
def _opened(file: Path, magic: bytes) -> Iterator[BinaryIO]:
    with file.open('rb') as stream:
        if stream.read(len(magic)) != magic:
            raise ValueError(f'it does not begin as a {file.suffix} file does' if stream.tell() else 'it is empty')
        yield stream


def _up_to(stream: BinaryIO, size: int) -> bytes:
    """A damaged length asks for no more memory than the file has bytes left."""
    start, end = stream.tell(), stream.seek(0, os.SEEK_END)
    stream.seek(start)
    return stream.read(min(size, end - start))


def _chunk(compression: str, data: bytes) -> BytesIO:
    return BytesIO(data if compression in ('', 'none') else _DECOMPRESSORS[compression]().decompress(data))


def _mcap_counts(file: Path) -> Counts:
    with file.open('rb') as stream:
        summary: Any = SeekingReader(stream).get_summary()
    counts = Counts()
    for channel in summary.channels.values():
        kind = normalize_msgtype(summary.schemas[channel.schema_id].name) if channel.schema_id else ''
        counts[channel.topic, kind] += summary.statistics.channel_message_counts.get(channel.id, 0)
    if not counts:
        raise LookupError('its summary lists no channels')
    return counts


def _mcap_message(schema: mcap.Schema | None, channel: mcap.Channel, message: mcap.Message) -> Stored:
    kind = normalize_msgtype(schema.name) if schema else ''
    return Stored(channel.topic, kind, channel.message_encoding == 'ros1', message.log_time, message.data)


def _mcap_read(file: Path, topics: Collection[str]) -> Iterator[Stored]:
    with file.open('rb') as stream:
        reader = SeekingReader(stream, validate_crcs=True)
        summary = reader.get_summary()
        if summary and summary.chunk_indexes:  # without them, the library sorts the whole file in memory
            yield from (_mcap_message(*found) for found in reader.iter_messages(topics))


def _mcap_walk(file: Path) -> Iterator[Stored]:
    schemas, channels = dict[int, mcap.Schema](), dict[int, mcap.Channel]()
    with _opened(file, _MCAP_MAGIC) as stream:
        for opcode, body in _mcap_records(stream):
            fields = ReadDataStream(BytesIO(body))
            if opcode == Opcode.SCHEMA:
                schema = mcap.Schema.read(fields)
                schemas[schema.id] = schema
            elif opcode == Opcode.CHANNEL:
                channel = mcap.Channel.read(fields)
                channels[channel.id] = channel
            elif opcode == Opcode.MESSAGE:
                message = mcap.Message.read(fields, len(body))
                channel = channels[message.channel_id]
                yield _mcap_message(schemas.get(channel.schema_id), channel, message)
            elif opcode == Opcode.FOOTER:
                return
    raise EOFError(_CUT_SHORT)


def _mcap_records(stream: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """The whole records, those within chunks too."""
    while len(head := stream.read(9)) == 9:
        opcode, size = struct.unpack('<BQ', head)
        body = _up_to(stream, size)
        if opcode == Opcode.CHUNK and len(body) > 44:
            name_end = 32 + int.from_bytes(body[28:32], 'little')  # after two times, a size and a checksum
            chunk = _chunk(body[32:name_end].decode(), body[name_end + 8 :])
            if len(body) == size and int.from_bytes(body[24:28], 'little') not in (0, zlib.crc32(chunk.getvalue())):
                raise ValueError('a checksum is wrong')
            yield from _mcap_records(chunk)
        elif len(body) == size:
            yield opcode, body


def _ros1_counts(file: Path) -> Counts:
    counts = Counts()
    with rosbag1.Reader(file) as reader:
        for connection in reader.connections:
            counts[connection.topic, connection.msgtype] += connection.msgcount
    return counts


def _ros1_read(file: Path, topics: Collection[str]) -> Iterator[Stored]:
    with rosbag1.Reader(file) as reader:
        if connections := [connection for connection in reader.connections if connection.topic in topics]:
            for connection, time_ns, data in reader.messages(connections):
                yield Stored(connection.topic, connection.msgtype, True, time_ns, data)


def _ros1_walk(file: Path) -> Iterator[Stored]:
    connections = {}
    with _opened(file, _ROS1_MAGIC) as stream:
        for header, body in _ros1_records(stream):
            operation = header.get_uint8('op')
            if operation == RecordType.CONNECTION:
                kind = Header.read(BytesIO(struct.pack('<I', len(body)) + body)).get_string('type')
                connections[header['conn']] = normalize(header.get_string('topic')), normalize_msgtype(kind)
            elif operation == RecordType.MSGDATA:
                yield Stored(*connections[header['conn']], True, header.get_time('time'), body)
    try:
        _ros1_counts(file)
    except rosbag1.ReaderError as error:
        raise EOFError(_CUT_SHORT) from error


def _ros1_records(stream: BinaryIO) -> Iterator[tuple[Header, bytes]]:
    while True:
        try:
            header, size = Header.read(stream), read_uint32(stream)
            if header.get_uint8('op') != RecordType.CHUNK:
                yield header, read_bytes(stream, size)
                continue
        except rosbag1.ReaderError:
            return
        # A recorder that is killed leaves the size of its last chunk at zero.
        yield from _ros1_records(_chunk(header.get_string('compression'), _up_to(stream, size or 2**32)))


def _database(file: Path) -> closing[sqlite3.Connection]:
    # `immutable` writes nothing beside the bag, but would overlook the messages in a killed recorder's log.
    mode = 'mode=ro' if Path(f'{file}-wal').exists() else 'immutable=1'
    return closing(sqlite3.connect(f'{file.resolve().as_uri()}?{mode}', uri=True, check_same_thread=False))


_ROWS = 'SELECT messages.id, name, type, timestamp, data FROM messages CROSS JOIN topics ON topics.id = topic_id'


def _sqlite_counts(file: Path) -> Counts:
    query = 'SELECT name, type, count(*) FROM messages CROSS JOIN topics ON topics.id = topic_id GROUP BY name, type'
    with _database(file) as database:
        _check_whole_pages(file, database)
        return Counts({(topic, kind): count for topic, kind, count in database.execute(query)})


def _sqlite_read(file: Path, topics: Collection[str]) -> Iterator[Stored]:
    query = f'{_ROWS} WHERE name IN ({",".join("?" * len(topics))}) ORDER BY timestamp'
    with _database(file) as database:
        _check_whole_pages(file, database)
        for _, topic, kind, time_ns, data in database.execute(query, list(topics)):
            yield Stored(topic, kind, False, time_ns, data)


def _check_whole_pages(file: Path, database: sqlite3.Connection) -> None:
    """SQLite fills a page that is cut short with zeros, and says nothing."""
    if file.stat().st_size % database.execute('PRAGMA page_size').fetchone()[0]:
        raise EOFError(_CUT_SHORT)


def _sqlite_walk(file: Path) -> Iterator[Stored]:
    with _opened(file, _SQLITE_MAGIC) as stream:
        page = int.from_bytes(stream.read(2), 'big')
    excess = file.stat().st_size % (page if page > 1 else 65536)
    with tempfile.TemporaryDirectory() as folder:
        whole = Path(shutil.copyfile(file, Path(folder, file.name))) if excess else file
        if excess:
            os.truncate(whole, file.stat().st_size - excess)
        with _database(whole) as database:
            database.execute('PRAGMA writable_schema = ON')  # opens a file that is shorter than its header says
            # A query a row, because a cursor reads ahead and drops the last good row with the first bad one.
            query, last = f'{_ROWS} WHERE messages.id > ? ORDER BY messages.id LIMIT 1', -1
            while row := database.execute(query, [last]).fetchone():
                last, topic, kind, time_ns, data = row
                yield Stored(topic, kind, False, time_ns, data)
    _sqlite_counts(file)  # raises if the end is missing, though no message was seen to be


class _Storage(NamedTuple):
    counts: Callable[[Path], Counts]  # this and `read` need the index
    read: Callable[[Path, Collection[str]], Iterator[Stored]]
    walk: Callable[[Path], Iterator[Stored]]


_STORAGES = {
    '.mcap': _Storage(_mcap_counts, _mcap_read, _mcap_walk),
    '.db3': _Storage(_sqlite_counts, _sqlite_read, _sqlite_walk),
    '.bag': _Storage(_ros1_counts, _ros1_read, _ros1_walk),
}


def _storage(file: Path) -> _Storage:
    return _STORAGES[Path(file.name.lower().removesuffix('.active')).suffix]  # ROS 1's name for an unfinished bag
