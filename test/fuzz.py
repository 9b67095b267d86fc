"""Reads seeded corruptions of a file until one goes wrong. A process of its own, since a reader may crash.

python fuzz.py cloud|bag|events FILE CASES
"""

import faulthandler
import random
import re
import resource
import signal
import sys
import tracemalloc
from pathlib import Path

from point_perception.errors import InputError

MOST_BYTES = 2**27  # for files of a few kilobytes
HANG_CPU_S = 3
NUMBERS = (0, 1, 255, 65535, 2**28, 2**31 - 1, 2**32 - 1)


def corrupted(data, rng):
    """Most damage goes to the two ends, where sizes and offsets are kept."""
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        near = rng.randrange(min(len(data), 400))
        place, kind = rng.choice([near, near, len(data) - 1 - near, rng.randrange(len(data))]), rng.randrange(8)
        if kind < 2:
            data[place] = rng.randrange(256)
        elif kind < 5:
            data[place : place + 4] = rng.choice(NUMBERS).to_bytes(4, 'little')
        elif kind < 7 and (numbers := list(re.finditer(rb'(?<=[ (=])\d+', bytes(data[:400])))):
            data[slice(*rng.choice(numbers).span())] = b'%d' % rng.choice((-1, 10**7, *NUMBERS))
        else:
            data[place + 1 :] = rng.randbytes(rng.choice([0, 100]))
    return data


def reader(kind):
    if kind == 'cloud':
        from point_perception import read_cloud

        return read_cloud
    if kind == 'bag':
        from point_perception.formats.recordings import read_frames

        return lambda path: list(read_frames(path))
    from point_perception.formats.event_messages import MessageDecoder
    from point_perception.formats.event_recordings import read_event_messages

    return lambda path: [MessageDecoder()(message) for _, message in read_event_messages(path)]


def fault(read, path):
    tracemalloc.reset_peak()
    signal.setitimer(signal.ITIMER_PROF, HANG_CPU_S)  # which ends the process
    try:
        read(path)
    except InputError as error:
        if isinstance(error.__cause__, MemoryError):
            return 'asked for more memory than there is'
    except BaseException as error:  # a panic in a Rust library is no Exception
        return f'raised {error!r}'
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    _, peak = tracemalloc.get_traced_memory()
    return f'allocated {peak >> 20} MB' if peak > MOST_BYTES else None


def main(kind, name, cases):
    read, path = reader(kind), Path(name)
    original = path.read_bytes()
    read(path)
    room = int(Path('/proc/self/statm').read_text().split()[0]) * resource.getpagesize() + 2**30
    resource.setrlimit(resource.RLIMIT_AS, (room, room))  # spares the machine
    faulthandler.register(signal.SIGPROF, chain=True)  # shows where it hung
    tracemalloc.start()
    for seed in range(int(cases)):
        path.write_bytes(corrupted(original, random.Random(seed)))  # after a crash, the file is the one that did it
        if what := fault(read, path):
            sys.exit(f'seed {seed} {what}')


if __name__ == '__main__':
    main(*sys.argv[1:])
