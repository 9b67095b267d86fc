"""Any bytes give a result or our own error: never a crash, a hang or a huge allocation."""

import contextlib
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from drivers import LAYOUTS, driver_cloud
from event_drivers import HEIGHT, WIDTH, edge_events, evt3
from hypothesis import given, settings
from hypothesis import strategies as st
from live import ROOT, environment
from test_cloud_files import POINTS, WRITERS

from point_perception.errors import InputError
from point_perception.formats.bags import new_bag_message, serialize, write_bag
from point_perception.formats.event_codecs import DECODERS
from point_perception.formats.pointcloud2 import POINTCLOUD2, unpack_cloud

CLOUDS = ['kitti.bin', 'records.npy', 'ascii.pcd', 'binary.PCD', 'compressed.pcd', 'ascii.ply', 'little.ply']
CLOUDS += ['survey.las', 'survey.laz']
EVENTS = edge_events().take(slice(300))
MESSAGE = serialize(driver_cloud(new_bag_message, POINTS), POINTCLOUD2)


def write_mcap(path):
    with write_bag(path, {'/points': POINTCLOUD2}) as write:
        write('/points', 1, MESSAGE)


FILES = {
    **{name: ('cloud', WRITERS[name]) for name in CLOUDS},
    'message.cdr': ('cloud', lambda path: path.write_bytes(MESSAGE)),
    'bare.mcap': ('bag', write_mcap),
    'events.raw': (
        'events',
        lambda path: path.write_bytes(b'% format EVT3;height=64;width=96\n% end\n' + evt3(EVENTS)),
    ),
    'events.npz': (
        'events',
        lambda path: np.savez_compressed(path, **dict(zip('txyp', EVENTS, strict=True)), width=WIDTH, height=HEIGHT),
    ),
}
UINT32 = st.sampled_from([0, 1, 2**16, 2**31, 2**32 - 1]) | st.integers(0, 50)
seeded = settings(derandomize=True, deadline=None, max_examples=150)


@pytest.mark.parametrize('name', FILES)
def test_a_corrupted_file(tmp_path, name):
    kind, write = FILES[name]
    write(tmp_path / name)
    command = [sys.executable, ROOT / 'test/fuzz.py', kind, tmp_path / name, '200']
    result = subprocess.run(command, capture_output=True, text=True, errors='replace', env=environment())
    assert result.returncode == 0, result.stderr[-1500:]


@seeded
@given(
    st.sampled_from(sorted(LAYOUTS)),
    st.dictionaries(st.sampled_from(['width', 'height', 'point_step', 'row_step']), UINT32),
    st.dictionaries(st.sampled_from(['offset', 'count']), UINT32)
    | st.fixed_dictionaries({'name': st.text(max_size=3)}),
    st.integers(0, 9),
    st.none() | st.binary(max_size=200),
)
def test_a_cloud_message_with_any_sizes_names_and_bytes(layout, sizes, changes, index, data):
    message = driver_cloud(new_bag_message, POINTS[:4], layout)
    vars(message).update(sizes, data=message.data if data is None else np.frombuffer(data, np.uint8))
    vars(message.fields[index % len(message.fields)]).update(changes)
    tracemalloc.start()
    try:
        with contextlib.suppress(InputError):
            assert len(unpack_cloud(message, '/points').points) == message.width * message.height
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


@seeded
@given(st.sampled_from(sorted(DECODERS)), st.integers(0, 2**32), st.lists(st.integers(0, 3000), max_size=4))
def test_a_decoder_makes_at_most_six_events_of_a_byte(encoding, seed, words):
    decoder, rng = DECODERS[encoding](), np.random.default_rng(seed)
    for count in words:
        events = decoder.decode(memoryview(rng.bytes(8 * count)))
        assert {len(column) for column in events} == {events.size}
        assert events.size <= 6 * 8 * count
        assert (np.abs(events.t_us) < 2**48).all()
