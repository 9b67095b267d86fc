"""The box around the vehicle, inside which a lidar sees only the vehicle itself."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from point_perception.errors import InputError


@dataclass(frozen=True)
class EgoBox:
    spans: tuple[tuple[float, float], ...]  # the least and the most of x, y and z; none for no box

    @classmethod
    def parse(cls, text: str) -> 'EgoBox':
        """From 'MIN_X MAX_X MIN_Y MAX_Y MIN_Z MAX_Z' in metres, or from '' for no box."""
        complaint = f"The ego box must be 'MIN_X MAX_X MIN_Y MAX_Y MIN_Z MAX_Z', each MIN under its MAX, not {text!r}."
        try:
            numbers = [float(word) for word in text.replace(',', ' ').split()]
        except ValueError as error:
            raise InputError(complaint) from error
        spans = tuple(zip(numbers[::2], numbers[1::2], strict=False))
        if len(numbers) not in (0, 6) or not all(-np.inf < low < high < np.inf for low, high in spans):
            raise InputError(complaint)
        return cls(spans)

    def blank(self, points: NDArray[np.floating[Any]]) -> NDArray[np.floating[Any]]:
        """The same rows, with those inside turned into no-returns, which get no label and join no object."""
        if not self.spans:
            return points
        inside = np.ones(len(points), bool)
        for values, (low, high) in zip(points.T, self.spans, strict=False):
            inside &= (low <= values) & (values <= high)
        points = points.copy()
        points[inside] = np.nan
        return points
