"""The largest cloud that is worked on. Readers check it too, so it needs no torch."""

from point_perception.errors import InputError

MAX_POINTS = 5_000_000
MAX_VOXELS = 500_000  # each takes some kilobytes in the segmenter


def check_size(points: int) -> None:
    if points > MAX_POINTS:
        raise InputError(f'The cloud has {points:,} points, and the limit is {MAX_POINTS:,}. Thin or split it.')
