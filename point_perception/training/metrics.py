"""Scores for point labels whose truth is a set of classes."""

import numpy as np
from numpy.typing import NDArray

from point_perception.training.classes import CLASSES, GROUND, ROAD_USERS, class_set

_SETS = np.arange(1 << len(CLASSES))


def _must(*names: str) -> NDArray[np.bool_]:
    return (_SETS > 0) & (_SETS & ~class_set(*names) == 0)


def _may_not(*names: str) -> NDArray[np.bool_]:
    return (_SETS > 0) & (_SETS & class_set(*names) == 0)


def _percent(part: float, whole: float) -> float:
    return float(100 * part / whole) if whole else float('nan')


class LabelScore:
    """IoU = said and must be / (must be + said but may not be), pooled over all scans added."""

    def __init__(self) -> None:
        self.counts = np.zeros((len(_SETS), len(CLASSES) + 1), np.int64)  # the last column is "no label"

    def add(self, sets: NDArray[np.int16], labels: NDArray[np.uint8]) -> None:
        cells = sets.astype(np.int64) * self.counts.shape[1] + labels.clip(max=len(CLASSES))
        self.counts += np.bincount(cells, minlength=self.counts.size).reshape(self.counts.shape)

    def iou(self) -> dict[str, float]:
        """In percent; NaN for a class that no point must be."""
        scores = {}
        for number, name in enumerate(CLASSES):
            said, must = self.counts[:, number], self.counts[_must(name)].sum()
            scores[name] = _percent(said[_must(name)].sum(), must and must + said[_may_not(name)].sum())
        return scores

    def mean_iou(self) -> float:
        scores = [score for score in self.iou().values() if not np.isnan(score)]
        return _percent(sum(scores), 100 * len(scores))


class GroundScore:
    """How well a ground mask does. Vegetation is not scored: grass and low shrubs may go either way."""

    def __init__(self) -> None:
        self.points, self.removed = np.zeros((2, len(_SETS)), np.int64)

    def add(self, sets: NDArray[np.int16], removed: NDArray[np.bool_]) -> None:
        self.points += np.bincount(sets, minlength=len(_SETS))
        self.removed += np.bincount(sets[removed], minlength=len(_SETS))

    def error(self) -> float:
        """100 - IoU of the ground."""
        must, wrong = _must(*GROUND), _may_not(*GROUND) & ~_must('vegetation')
        total = self.points[must].sum()
        return 100 - _percent(self.removed[must].sum(), total and total + self.removed[wrong].sum())

    def road_users_removed(self) -> float:
        """Percent of vehicle, two-wheeler and person points."""
        return _percent(self.removed[_must(*ROAD_USERS)].sum(), self.points[_must(*ROAD_USERS)].sum())
