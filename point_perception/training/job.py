"""What every recipe is asked to do."""

from dataclasses import dataclass
from pathlib import Path

import torch

from point_perception.models.weights import Provenance
from point_perception.training.loop import Schedule


@dataclass(frozen=True)
class Job:
    data: Path
    output: Path
    start_from: str | None  # a weight file or 'default'; None starts afresh
    steps: int | None  # None is the recipe's own number
    minutes: float | None
    simulated_scans: int
    licence: str
    device: torch.device
    seed: int
    learning_rate: float | None = None

    def schedule(self, steps: int, learning_rate: float) -> Schedule:
        """A trained network takes smaller steps, so as not to forget."""
        usual = learning_rate * (0.2 if self.start_from else 1)
        return Schedule(self.steps or steps, self.minutes, self.learning_rate or usual)

    def provenance(self, data: str, earlier: Provenance | None) -> Provenance:
        """Weights that were trained further keep the terms of those they began as."""
        if earlier is None:
            return Provenance(data, self.licence)
        licence = self.licence if self.licence == earlier.licence else f'{earlier.licence}; {self.licence}'
        return Provenance(f'{earlier.training_data}; then {data}', licence)
