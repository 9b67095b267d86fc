"""A cloud as every reader returns it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from point_perception.errors import InputError

# In order of preference. Ouster's low-data profile has only reflectivity; CloudCompare prefixes its scalar fields.
INTENSITY_FIELDS = ('intensity', 'scalar_intensity', 'reflectivity', 'reflectance', 'remission', 'signal', 'i')
CHANNEL_FIELDS = ('channel', 'ring', 'line')
FLOAT32_MILLIMETRE_LIMIT_M = 2.0**14  # beyond this, neighbouring float32 values are over a millimetre apart


@dataclass(frozen=True, eq=False)
class Cloud:
    """Every row of the source in its order, no-returns included."""

    points: NDArray[np.floating[Any]]  # (n, 3), or (n, 4) with intensity; float64 where the source's xyz is
    channel: NDArray[Any] | None = None  # (n,) the laser that measured each point
    return_type: NDArray[Any] | None = None  # (n,) Autoware's code for first, last or strongest echo
    height: int = 1  # rows of an organized cloud, which follow each other in `points`

    @property
    def xyz(self) -> NDArray[np.floating[Any]]:
        return self.points[:, :3]

    @property
    def intensity(self) -> NDArray[np.floating[Any]] | None:
        """On the source's own scale, or None where it has none."""
        return self.points[:, 3] if self.points.shape[1] == 4 else None

    @property
    def needs_float64(self) -> bool:
        """Whether float32 would move points by over a millimetre, as it does in map coordinates."""
        if self.points.dtype != np.float64:
            return False
        distance = np.abs(self.xyz)
        return bool(((distance > FLOAT32_MILLIMETRE_LIMIT_M) & (distance < np.inf)).any())

    @classmethod
    def from_records(cls, records: NDArray[np.void], source: str) -> 'Cloud':
        """Pick fields by name from a structured array of any shape, byte order and alignment."""
        names = records.dtype.names or ()
        spelling = {name.lower(): name for name in names}

        def column(*candidates: str) -> NDArray[Any] | None:
            return next((records[spelling[name]] for name in candidates if name in spelling), None)

        for axis in 'xyz':
            if axis not in spelling:
                hint = ' Is this a 2D scan?' if axis == 'z' else ''
                raise InputError(f"{source} has no field '{axis}' (it has {', '.join(names) or 'none'}).{hint}")
        columns = [records[spelling[axis]] for axis in 'xyz']
        dtype = np.result_type(np.float32, *(values.dtype for values in columns))
        if (intensity := column(*INTENSITY_FIELDS)) is not None:
            columns.append(intensity)

        points = np.empty((*records.shape, len(columns)), dtype)
        with np.errstate(over='ignore', invalid='ignore'):  # a driver may leave any bits in a no-return
            for index, values in enumerate(columns):
                points[..., index] = values
        channel, echo = (None if x is None else x.reshape(-1) for x in (column(*CHANNEL_FIELDS), column('return_type')))
        height = len(records) if records.ndim == 2 and records.size else 1
        return cls(points.reshape(-1, len(columns)), channel, echo, height)
