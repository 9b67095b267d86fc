"""What the event kernels agree on: the neighbourhood, the clock and how a pixel is addressed."""

from dataclasses import dataclass

import numpy as np

RADIUS = 4
# (dx, dy) of the 61 pixels around an event. They fill 64 vector lanes; the last three stay empty.
DISC = np.array([(x, y) for y in range(-RADIUS, RADIUS + 1) for x in range(-RADIUS, RADIUS + 1) if x * x + y * y <= 18])
LANES = 64
PAST = 3  # of each pixel and polarity, this many earlier events are neighbours, and one later event
TIME_FREQUENCIES = (1, 3)
WAVE_COLUMNS = 2 * len(TIME_FREQUENCIES) * 2 * LANES  # same and other polarity, frequency, real and imaginary, lane

MEMORY_US = 500_000  # at 20 px/s, an edge crosses the disc in 450 ms
LOOKAHEAD_US = 15_000
NEVER = -(2**30)  # the time of an event that has not happened
# An event's time scale is twice the first of these spans within which two fifths of its active pixels fire.
SPANS_US = np.geomspace(8, MEMORY_US, 64).round().astype(np.int32)

TICK_US = 5_000  # normal flows are pooled in ticks of time and square cells of pixels
CELL = 16
SUMS = 5  # of a cell: nx nx, ny ny, nx ny, nx s and ny s
LEAST_WEIGHT = 1e-6
RIDGE = 0.004  # of the sums' trace; it holds the flow along a lone edge at zero
# Of 4 det / trace^2, which is 1 for edges in all directions. Two equal edges that meet at 23 degrees give this much.
LEAST_SPREAD = 0.15
OWN_SAY, LEAST_DISSENT = 0.5, 0.005  # how far an event that is sure of itself may depart from its neighbourhood


@dataclass(frozen=True)
class Sensor:
    """An event's pixel and polarity are one key into two stacked images, whose margins spare all bounds checks."""

    width: int
    height: int

    @property
    def pitch(self) -> int:
        return self.width + 2 * RADIUS

    @property
    def plane(self) -> int:
        """Keys of one polarity. Events outside the sensor go to a row of their own, out of any real pixel's reach."""
        return self.pitch * (self.height + 3 * RADIUS + 1)

    @property
    def cells(self) -> tuple[int, int]:
        """Rows and columns of cell centres, which lie at multiples of CELL."""
        return (self.height - 1) // CELL + 2, (self.width - 1) // CELL + 2
