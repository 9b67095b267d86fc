"""Event encodings, messages and recordings."""

import contextlib

import numpy as np
import pytest
from event_drivers import ARRAY, HEIGHT, PACKET, STAMP_NS, WIDTH, edge_events, evt3, in_packets, serialized, store
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from point_perception.errors import InputError
from point_perception.formats.bags import new_bag_message
from point_perception.formats.event_codecs import DECODERS, new_decoder
from point_perception.formats.event_messages import MessageDecoder, parse_event_message, serialize_packet
from point_perception.formats.event_recordings import read_event_messages
from point_perception.formats.flow_messages import FLOW_OUTPUTS
from point_perception.formats.flow_stream import FlowStream
from point_perception.pipelines.events import Events

TYPES = store()
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)


def decoded(messages):
    decode = MessageDecoder()
    return Events.joined([decode(message).events for message in messages])


def read(path, **options):
    return decoded(message for _, message in read_event_messages(path, **options))


def words(*values, dtype='<u2'):
    return memoryview(np.array(values, dtype).tobytes())


@pytest.mark.parametrize(
    ('name', 'checksums'),
    [
        ('bags/evt3_vga', (343_474, 125_183, 116731888, 80879209)),
        ('bags/evt3_vga_ros1.bag', (343_474, 125_183, 116731888, 80879209)),
        ('bags/evt3_hd_noise', (82_469, 41_439, 42078718, 31656267)),
        ('bags/libcaer_cmp_davis346', (571_266, 211_043, 118469679, 78763572)),
        ('bags/libcaer_rollover', (334_331, 181_908, 111651612, 82801007)),
        ('bags/mono_synthetic', (100, 50, 34450, 26450)),
    ],
)
def test_real_bags_match_their_published_checksums(shared_data, name, checksums):
    t_us, x, y, polarity = read(shared_data / 'events' / name)
    assert (len(t_us), polarity.sum(), x.sum(), y.sum()) == checksums
    assert 0 <= np.diff(t_us).min() <= np.diff(t_us).max() < 1000


@pytest.mark.parametrize(('name', 'width', 'span_ms'), [('driving_hd_evt3', 1280, 8.8), ('sparks_evt2', 640, 95.9)])
def test_vendor_files_are_read_with_their_size(shared_data, name, width, span_ms):
    messages = [message for _, message in read_event_messages(shared_data / 'events/vendor' / f'{name}.raw')]
    t_us = decoded(messages).t_us
    assert messages[0].sensor.width == width
    assert np.ptp(t_us) / 1000 == pytest.approx(span_ms, abs=0.1) and np.diff(t_us).min() >= 0


def test_evt3_keeps_its_state_over_any_cut_and_over_a_wrap():
    events = edge_events(2**24 - 100_000)
    data, decoder = memoryview(evt3(events)), new_decoder('evt3')
    cuts = [0, *np.sort(np.random.default_rng(0).integers(len(data), size=300)), len(data)]
    assert_array_equal(Events.joined([decoder.decode(data[part]) for part in map(slice, cuts, cuts[1:])]), events)


def test_evt3_vectors_padding_triggers_and_glitches():
    before_time = 0x0005, 0x2001, 0x6007, 0x2002
    vectors = 0x3800 | 100, 0x4801, 0x9999, 0xA001, 0x5F81
    found = new_decoder('evt3').decode(words(*before_time, 0x8014, 0x6003, 0x0809, *vectors, 0x8013, 0x2007))
    assert found.x.tolist() == [100, 111, 112, 119, 7]
    assert found.y.tolist() == [9] * 5 and found.polarity.tolist() == [True] * 4 + [False]
    assert found.t_us.tolist() == [0x14003] * 4 + [0x13003]
    assert new_decoder('evt3').decode(words(0x8000, 0x6000, 0, 0x3000, *[0x4FFF] * 100)).x.tolist() == [*range(1200)]


def test_a_loss_across_a_wrap_keeps_the_time_and_invents_no_event():
    parts = in_packets(edge_events(2**24 - 100_000))
    data = [serialized(TYPES, PACKET, part, seq) for seq, part in enumerate(parts)]
    data[40] = serialized(TYPES, PACKET, parts[40], 40, payload=bytes(words(0x2001)) + evt3(parts[40]))
    found = decoded(parse_event_message(message, PACKET) for message in data[:10] + data[40:])
    assert_array_equal(found, Events.joined(parts[:10] + parts[40:]))


def test_the_other_encodings_hold_their_fields_where_described():
    def rows(encoding, payload):
        return np.transpose(new_decoder(encoding).decode(payload, 5_000_600)).tolist()

    assert rows('mono', words(1 << 63 | 3 << 48 | 2 << 32 | 1500, dtype='<u8')) == [[5002, 2, 3, 1]]
    wrapping = words((2**31 - 1) << 32 | 2 << 17 | 3 << 2 | 3, 4 << 32 | 1, dtype='<u8')
    assert rows('libcaer', wrapping) == [[5000 + 2**31 - 1, 2, 3, 1], [5000 + 2**31 + 4, 0, 0, 0]]
    assert rows('libcaer_cmp', words(0x0001, 0x1002, 0x2007, 0x3803, 0x4008, 0x5002)) == [
        [9098, 7, 3, 1],
        [9098, 7, 9, 0],
    ]
    assert rows('evt2', words(1, 0x80000002, 1 << 28 | 5 << 22 | 2 << 11 | 3, dtype='<u4')) == [[133, 2, 3, 1]]


@pytest.mark.parametrize('is_ros1', [False, True])
@pytest.mark.parametrize('kind', [PACKET, ARRAY])
def test_messages_are_read_at_every_alignment(kind, is_ros1):
    types = store(is_ros1)
    for count in (0, 1, 2, 3, 50):
        for frame_id in ('', 'a', 'camera', 'left_camera'):
            events = edge_events().take(slice(100, 100 + count))
            data = serialized(types, kind, events, frame_id=frame_id)
            message = parse_event_message(data, kind, is_ros1)
            batch = MessageDecoder()(message)
            assert (batch.header.frame_id, batch.sensor.width, batch.sensor.height) == (frame_id, WIDTH, HEIGHT)
            assert_array_equal(batch.events[1:], events[1:])
            assert_array_equal(
                batch.events.t_us - batch.stamp_us, events.t_us - (batch.header.stamp_ns - STAMP_NS) // 1000
            )
            if kind == PACKET:
                assert serialize_packet(message) == serialized(TYPES, kind, events, frame_id=frame_id)


@pytest.mark.parametrize(
    ('changes', 'cause'),
    [
        ({'encoding': 'evt21'}, "'evt21' cannot be read"),
        ({'encoding': 'trigger'}, 'no pixel events'),
        ({'encoding': 'mono', 'is_bigendian': True}, 'big-endian'),
        ({'encoding': 'mono', 'payload': b'123'}, 'no whole number'),
        ({'width': 0}, 'pixels a side'),
        ({'height': 2**31}, 'pixels a side'),
    ],
)
def test_a_bad_packet_names_its_cause(changes, cause):
    with pytest.raises(InputError, match=cause):
        decoded([parse_event_message(serialized(TYPES, PACKET, edge_events().take(slice(5)), **changes), PACKET)])


@pytest.fixture(scope='module')
def stream():
    return FlowStream('default', 'cpu')


@seeded
@given(st.sampled_from(sorted(DECODERS)), st.lists(st.binary(max_size=400), max_size=3), st.integers(0, 2**64 - 1))
def test_any_payload_gives_flow_or_our_error(stream, encoding, payloads, time_base):
    flows, before = [], stream.events
    for payload in payloads:
        fields = {'encoding': encoding, 'time_base': time_base, 'width': 300, 'height': 300}
        payload = bytes(words(0x8000, 0x6000, 0, 0)) + payload[: len(payload) // 8 * 8 + (time_base % 5 == 0)]
        with contextlib.suppress(InputError):
            data = serialized(TYPES, PACKET, Events.empty(0), payload=payload, **fields)
            flows += stream.feed(parse_event_message(data, PACKET))
    flows += stream.flush()
    assert sum(len(stamped.result) for stamped in flows) == stream.events - before
    for stamped in flows[:2]:
        assert np.isfinite(stamped.result.flow).all()
        assert all(output.build(new_bag_message, stamped) for output in FLOW_OUTPUTS)


@settings(seeded, max_examples=300)
@given(st.sampled_from([PACKET, ARRAY]), st.dictionaries(st.integers(0, 99), st.integers(0, 255)), st.integers(0, 200))
def test_any_damage_to_a_message_gives_events_or_our_error(kind, damage, length):
    data = bytearray(serialized(TYPES, kind, edge_events().take(slice(6))))
    for place, byte in damage.items():
        data[place] = byte
    for is_ros1 in (False, True):
        with contextlib.suppress(InputError):
            batch = MessageDecoder()(parse_event_message(bytes(data[:length]), kind, is_ros1))
            assert batch.events.size <= 6 * length and (batch.events.x < batch.sensor.width).all()


@pytest.mark.parametrize(
    'header',
    [
        b'% evt 3.0\n% format EVT3;height=64;width=96\n% end\n',
        b'% evt 3.0\r\n% geometry 96x64\r\n',
        b'% plugin_name hal_plugin_gen31_evk2\n% evt 3.0\n',
    ],
)
def test_raw_files_old_and_new(tmp_path, header):
    events = edge_events(0x25 << 12)  # the data's first byte is a '%'
    (tmp_path / 'a.raw').write_bytes(header + evt3(events) + b'\1')
    assert_array_equal(read(tmp_path / 'a.raw'), events)


@pytest.mark.parametrize(
    ('name', 'content', 'cause'),
    [
        ('a.raw', b'', 'no Prophesee recording'),
        ('a.raw', b'% evt 3.0\n', 'Pass --size'),
        ('a.raw', b'% format EVT21;height=320;width=320\n', "'evt21' cannot be read"),
        ('a.npz', b'PK\3\4', 'must hold the arrays'),
        ('a.mcap', b'', 'cannot be read as a bag'),
        ('a.aedat4', b'', 'is not a bag'),
    ],
)
def test_a_bad_file_names_its_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / name)
