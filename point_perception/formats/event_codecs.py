"""The byte encodings of event cameras. A decoder keeps its state from one packet to the next."""

from abc import ABC, abstractmethod

import numba
import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from point_perception.errors import InputError
from point_perception.geometry.cpu.arrays import Array
from point_perception.pipelines.events import Events

MAX_PACKET_EVENTS = 20_000_000  # drivers send under a million
_TOO_MANY = f'One packet holds over {MAX_PACKET_EVENTS:,} events.'

# What a 16-bit word does, by its top four bits. EVT3's lines are rows, and libcaer_cmp's are columns.
_SKIP, _LINE, _EVENT, _LOW, _HIGH, _BASE, _MASK_12, _MASK_8, _WRAPPED, _KNOWN = range(10)
_EVT3 = {0: _LINE, 2: _EVENT, 3: _BASE, 4: _MASK_12, 5: _MASK_8, 6: _LOW, 8: _HIGH}
_LIBCAER_CMP = {0: _HIGH, 1: _LOW, 2: _LINE, 3: _EVENT, 4: _BASE, 5: _MASK_8}
_GLITCH = 10  # a high time that falls by more has wrapped
_HAS_HIGH, _HAS_TIME, _HAS_LINE, _HAS_BASE = 1, 2, 4, 8  # what is known: nothing, at the start or after a loss


class Decoder(ABC):
    @abstractmethod
    def decode(self, payload: memoryview, time_base_ns: int = 0) -> Events:
        """Raises InputError for bytes that cannot be this encoding."""

    def lost_data(self) -> None:  # noqa: B027
        """Bytes are missing before the next payload. Most encodings start afresh in each packet anyway."""


class _WordDecoder(Decoder):
    def __init__(self, roles: dict[int, int]) -> None:
        self._roles = np.array([roles.get(code, _SKIP) for code in range(16)], np.uint8)
        # The last value of each role, and after those the high time with its wraps, and what is known.
        self._state = np.zeros(_KNOWN + 1, np.int64)

    def _decode(self, payload: memoryview | bytes, start_us: int) -> tuple[Array, Array, Array, Array]:
        """Times, places along the line, lines and polarities."""
        return _decode_words(_words(payload, '<u2'), self._roles, self._state, start_us)


class Evt3(_WordDecoder):
    def __init__(self) -> None:
        super().__init__(_EVT3)
        self._odd_byte = b''

    def decode(self, payload: memoryview, time_base_ns: int = 0) -> Events:
        if self._odd_byte or len(payload) % 2:
            data = self._odd_byte + payload
            payload, self._odd_byte = memoryview(data)[: len(data) & ~1], data[len(data) & ~1 :]
        return Events(*self._decode(payload, 0))

    def lost_data(self) -> None:
        self._state[_KNOWN], self._odd_byte = 0, b''


class LibcaerCompressed(_WordDecoder):
    def __init__(self) -> None:
        super().__init__(_LIBCAER_CMP)

    def decode(self, payload: memoryview, time_base_ns: int = 0) -> Events:
        self._state[_LOW] = self._state[_HIGH] = self._state[_WRAPPED] = 0
        self._state[_KNOWN] = _HAS_HIGH | _HAS_TIME | _HAS_LINE | _HAS_BASE
        t_us, along, line, polarity = self._decode(payload, time_base_ns // 1000)
        return Events(t_us, line, along, polarity)


class Libcaer(Decoder):
    def decode(self, payload: memoryview, time_base_ns: int = 0) -> Events:
        words = _words(payload, '<u8')
        events = Events.empty(len(words))
        _decode_libcaer(words.view(np.int64), time_base_ns // 1000, *events)
        return events


class Mono(Decoder):
    def decode(self, payload: memoryview, time_base_ns: int = 0) -> Events:
        words = _words(payload, '<u8')
        events = Events.empty(len(words))
        _decode_mono(words.view(np.int64), *divmod(time_base_ns, 1000), *events)
        return events


class Evt2(Decoder):
    """Found in .raw files only."""

    def __init__(self) -> None:
        self._high = -1

    def decode(self, payload: memoryview, time_base_ns: int = 0) -> Events:
        words = _words(payload[: len(payload) & ~3], '<u4')  # a recording may end in mid-word
        events = Events.empty(len(words))
        count, self._high = _decode_evt2(words, self._high, *events)
        return events.take(slice(count))


DECODERS: dict[str, type[Evt3 | Evt2 | Libcaer | LibcaerCompressed | Mono]] = {
    'evt3': Evt3,
    'evt2': Evt2,
    'libcaer': Libcaer,
    'libcaer_cmp': LibcaerCompressed,
    'mono': Mono,
}


def new_decoder(encoding: str) -> Decoder:
    if encoding not in DECODERS:
        cure = (
            'It holds no pixel events.' if encoding == 'trigger' else f'Set the camera to one of {", ".join(DECODERS)}.'
        )
        raise InputError(f'Events in the encoding {encoding[:40]!r} cannot be read. {cure}')
    return DECODERS[encoding]()


def _words(payload: memoryview | bytes, dtype: str) -> Array:
    size = int(dtype[-1])
    if len(payload) % size:
        raise InputError(f'{len(payload)} bytes are no whole number of {size}-byte words.')
    if len(payload) > size * MAX_PACKET_EVENTS:
        raise InputError(_TOO_MANY)
    return np.frombuffer(payload, dtype).copy()  # aligned and writable: one kind of array for numba to compile for


@numba.njit(cache=True, nogil=True)
def _unwrapped(previous: int, value: int, bits: int, glitch: int) -> int:
    """The counter, with all its wraps, whose low `bits` are `value`."""
    return previous + ((value - previous + glitch) & ((1 << bits) - 1)) - glitch


@numba.njit(cache=True, nogil=True)
def _decode_words(words: Array, roles: Array, state: Array, start_us: int) -> tuple[Array, Array, Array, Array]:
    t, places = np.empty(len(words) + 12, np.int64), np.empty(len(words) + 12, np.uint32)
    done, count = _scan_words(words, roles, state, t, places, 0)
    while done < len(words):  # masks have filled the room
        if count > MAX_PACKET_EVENTS:
            raise InputError(_TOO_MANY)
        t, places = np.concatenate((t, t)), np.concatenate((places, places))
        more, count = _scan_words(words[done:], roles, state, t, places, count)
        done += more
    along, lines, polarity = np.empty(count, np.uint16), np.empty(count, np.uint16), np.empty(count, np.bool_)
    for i in range(count):
        t[i] += start_us
        along[i], lines[i], polarity[i] = places[i] & 0x7FF, places[i] >> 12, places[i] & 0x800
    return t[:count], along, lines, polarity


@numba.njit(cache=True, nogil=True)
def _scan_words(words: Array, roles: Array, state: Array, t: Array, places: Array, filled: int) -> tuple[int, int]:
    """Until the words or the room run out. Returns how many words were read, and how many events there now are."""
    count, room, high, known = np.uint64(filled), np.uint64(len(t) - 12), state[_WRAPPED], state[_KNOWN]
    done, ready = len(words), _HAS_TIME | _HAS_LINE
    for i in range(len(words)):
        if count > room:
            done = i
            break
        # In a quiet scene the kinds of word come in no order, and a branch for each would mostly be mispredicted.
        role, value = roles[words[i] >> 12], words[i] & 0xFFF
        state[role] = value
        if state[_HIGH] != high & 0xFFF:
            high = _unwrapped(high, state[_HIGH], 12, min(high, _GLITCH))
        if known & ready != ready:
            known |= _HAS_LINE * (role == _LINE) | _HAS_HIGH * (role == _HIGH)
            known |= _HAS_TIME * (role == _LOW) * (known & _HAS_HIGH)
            continue
        now, line = (high << 12) + state[_LOW], (state[_LINE] & 0x7FF) << 12
        t[count], places[count] = now, line | value
        count += np.uint64(role == _EVENT)
        if role >= _BASE:
            known |= _HAS_BASE * (role == _BASE)
            if role > _BASE and known & _HAS_BASE:
                base, bits = state[_BASE], 12 if role == _MASK_12 else 8
                mask = value & ((1 << bits) - 1)
                while mask:
                    t[count], places[count] = now, line | min(base + trailing_zeros(mask), base | 0x7FF)
                    count, mask = count + np.uint64(1), mask & (mask - 1)
                state[_BASE] = min(base + bits, base | 0x7FF)
    state[_WRAPPED], state[_KNOWN] = high, known
    return done, np.int64(count).item()


@numba.njit(cache=True, nogil=True)
def _decode_libcaer(words: Array, start_us: int, t: Array, x: Array, y: Array, polarity: Array) -> None:
    for i, word in enumerate(words):
        t[i] = start_us + _unwrapped(words[0] >> 32, word >> 32, 31, 1 << 30)
        x[i], y[i], polarity[i] = word >> 17 & 0x7FFF, word >> 2 & 0x7FFF, word & 2


@numba.njit(cache=True, nogil=True)
def _decode_mono(words: Array, start_us: int, start_ns: int, t: Array, x: Array, y: Array, polarity: Array) -> None:
    for i, word in enumerate(words):
        t[i] = start_us + (start_ns + (word & 0xFFFFFFFF)) // 1000
        x[i], y[i], polarity[i] = word >> 32 & 0xFFFF, word >> 48 & 0x7FFF, word < 0


@numba.njit(cache=True, nogil=True)
def _decode_evt2(words: Array, high: int, t: Array, x: Array, y: Array, polarity: Array) -> tuple[int, int]:
    count = 0
    for word in words:
        kind = word >> 28
        if kind <= 1 and high >= 0:
            t[count], polarity[count] = (high << 6) + (word >> 22 & 63), kind
            x[count], y[count], count = word >> 11 & 0x7FF, word & 0x7FF, count + 1
        elif kind == 8:
            high = _unwrapped(max(high, 0), word & 0xFFFFFFF, 28, min(max(high, 0), 1 << 27))
    return count, high
