import os
import shutil
import sqlite3
from contextlib import closing

import pytest
from drivers import random_points
from numpy.testing import assert_array_equal
from recorded import DELAY_NS, PERIOD_NS, SQLITE, START_NS, as_ros1, as_ros1_mcap, record

from point_perception.errors import InputError
from point_perception.formats.bags import read_bag, read_transforms
from point_perception.formats.layouts import bag_files, find_recordings
from point_perception.formats.messages import Header
from point_perception.formats.recordings import Scan, Scans, read_frames

POINTS = random_points(3000)
SCANS = [POINTS + number for number in range(12)]


def bare(bag):
    (file,) = bag_files(bag)
    return file.rename(bag.parent / f'a #1 100%{"".join(file.suffixes)}')


def without_metadata(bag):
    (bag / 'metadata.yaml').unlink()
    return bag


def without_definitions(bag):
    """As Humble records it."""
    with closing(sqlite3.connect(bag / 'bag.db3')) as database:
        database.executescript('DROP TABLE message_definitions; DROP TABLE schema; VACUUM')
    return bag


FORMS = {
    'mcap': lambda path: record(path, SCANS),
    'mcap, zstd chunks': lambda path: record(path, SCANS, compression='STORAGE'),
    'mcap, bare': lambda path: bare(record(path, SCANS)),
    'mcap, no metadata': lambda path: without_metadata(record(path, SCANS)),
    'sqlite3': lambda path: record(path, SCANS, storage=SQLITE),
    'sqlite3, no definitions': lambda path: without_definitions(record(path, SCANS, storage=SQLITE)),
    'sqlite3, zstd messages, bare': lambda path: bare(record(path, SCANS, storage=SQLITE, compression='MESSAGE')),
    'sqlite3, zstd file': lambda path: record(path, SCANS, storage=SQLITE, compression='FILE'),
    'mcap, zstd file, bare': lambda path: bare(record(path, SCANS, compression='FILE')),
    'ros1': lambda path: as_ros1(record(path, SCANS), path.with_suffix('.bag')),
    'ros1, lz4': lambda path: as_ros1(record(path, SCANS), path.with_suffix('.bag'), 'lz4'),
    'ros1 mcap': lambda path: as_ros1_mcap(record(path, SCANS), path.with_suffix('.mcap')),
    'ros1 mcap, no chunks': lambda path: as_ros1_mcap(
        record(path, SCANS), path.with_suffix('.mcap'), use_chunking=False
    ),
}


def check_scans(path):
    """How many there are. Each must be what was recorded."""
    scans = [item for item in Scans(path) if isinstance(item, Scan)]
    for number, scan in enumerate(scans):
        (header, cloud), stamp = scan.read(), START_NS + number * PERIOD_NS
        assert (header, scan.time_ns) == (Header(stamp, 'lidar_top'), stamp + DELAY_NS)
        assert_array_equal(cloud.points, SCANS[number])
    return len(scans)


@pytest.mark.parametrize('form', FORMS)
def test_every_form_gives_its_clouds_and_transforms(tmp_path, caplog, form):
    path = FORMS[form](tmp_path / 'bag')
    assert check_scans(path) == Scans(path).count == len(list(read_frames(path))) == len(SCANS)
    expected = read_transforms(record(tmp_path / 'plain', SCANS))
    assert [(m.topic, m.for_ros2()) for m in read_transforms(path)] == [(m.topic, m.data) for m in expected]
    assert not caplog.text


@pytest.mark.parametrize('form', FORMS)
def test_a_truncated_bag_gives_what_is_readable_and_says_so(tmp_path, caplog, form):
    path = FORMS[form](tmp_path / 'bag')
    (file,) = bag_files(path)
    os.truncate(file, file.stat().st_size * 7 // 10)
    assert 6 <= check_scans(path) < len(SCANS)
    assert f'{file} is truncated' in caplog.text


@pytest.mark.parametrize('form', ['mcap', 'sqlite3', 'ros1'])
def test_a_bag_that_lacks_only_its_last_bytes_gives_no_wrong_points(tmp_path, caplog, form):
    path = FORMS[form](tmp_path / 'bag')
    (file,) = bag_files(path)
    os.truncate(file, file.stat().st_size - 30)
    assert check_scans(path) >= len(SCANS) - 1
    assert 'truncated' in caplog.text


def test_the_log_of_a_killed_sqlite_recorder_is_read(tmp_path):
    bag = record(tmp_path / 'bag', SCANS, storage=SQLITE)
    with closing(sqlite3.connect(bag / 'bag.db3')) as database:
        database.executescript('PRAGMA journal_mode = WAL; DELETE FROM messages WHERE id > 7')
        shutil.copytree(bag, tmp_path / 'killed')
    assert check_scans(tmp_path / 'killed') == 3


def test_a_split_bag_is_read_in_order_and_past_a_missing_file(tmp_path, caplog):
    (bag := tmp_path / 'drive').mkdir()
    for number in (0, 2, 10):
        bare(record(tmp_path / str(number), [POINTS[: number + 1]])).rename(bag / f'drive_{number}.mcap')
    assert [message.deserialized().width for message in read_bag(bag, '/lidar')] == [1, 3, 11]
    names = 'drive_0.mcap, drive_1.mcap, drive_2.mcap'
    (bag / 'metadata.yaml').write_text(f'rosbag2_bagfile_information: {{relative_file_paths: [{names}]}}')
    assert [message.deserialized().width for message in read_bag(bag, '/lidar')] == [1, 3]
    assert 'drive_1.mcap' in caplog.text


@pytest.mark.parametrize('name', ['a.mcap', 'a.db3', 'a.bag', 'a.db3.zstd'])
@pytest.mark.parametrize('content', [b'', b'something else' * 20])
def test_a_file_that_is_no_bag_is_refused(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match='cannot be read as a bag'):
        Scans(tmp_path / name)


def test_a_topic_is_never_guessed(tmp_path):
    two, one = record(tmp_path / 'two', [POINTS], ('/left', '/right')), record(tmp_path / 'one', [POINTS])
    assert [m.read()[1].points.shape for m in Scans(two, 'right') if isinstance(m, Scan)] == [(2999, 4)]
    for path, topic, cause in [
        (two, None, 'Choose one of /left, /right'),
        (one, '/points', 'no cloud topic /points. It has /lidar'),
        (one, '/tf', 'no cloud topic /tf'),
        (tmp_path, '/points', 'is not a bag'),
    ]:
        with pytest.raises(InputError, match=cause):
            read_frames(path, topic)


def test_a_bag_of_raw_packets_says_what_it_holds(shared_data):
    with pytest.raises(InputError, match=r'no PointCloud2 topic.*/velodyne_packets'):
        read_frames(shared_data / 'files' / 'packets_only_bag')


def test_recordings_are_told_apart_in_a_tree(tmp_path):
    recordings = ['day/run_1.mcap', 'day/run_2.mcap', 'killed', 'kitti/08', 'map.pcd', 'old.bag', 'scans']
    files = ['killed/killed_0.db3', 'killed/killed_1.db3', 'kitti/08/velodyne/0.bin', 'scans/1.pcd', 'out/x.mcap']
    for name in [*files, 'notes.txt', '.partial_x/y.mcap', *(name for name in recordings if '.' in name)]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert find_recordings(tmp_path, skip=tmp_path / 'out') == [tmp_path / name for name in recordings]
