"""A small Point Transformer that names clusters of lidar points."""

from dataclasses import dataclass

from torch import Tensor, nn

from point_perception.models.point_transformer import PointTransformerClassifier
from point_perception.models.point_transformer_config import PointTransformerConfig

OBJECT_KINDS = {
    'car': 'vehicle',
    'truck': 'vehicle',
    'bus': 'vehicle',
    'bicycle': 'two_wheeler',
    'motorcycle': 'two_wheeler',
    'pedestrian': 'person',
}


@dataclass(frozen=True)
class ObjectClassifierConfig:
    labels: tuple[str, ...]
    features: int
    network: dict[str, object]  # the fields of a PointTransformerConfig


class ObjectClassifier(nn.Module):
    """(clusters, points, features) -> logits."""

    def __init__(self, config: ObjectClassifierConfig) -> None:
        super().__init__()
        self.config = config
        sizes = PointTransformerConfig(**config.network)  # type: ignore[arg-type]
        self.network = PointTransformerClassifier(config.features, len(config.labels), sizes)

    def forward(self, clusters: Tensor) -> Tensor:
        return self.network(clusters)

    def name(self, clusters: Tensor) -> tuple[list[str], list[float]]:
        """Each cluster's label and its probability. Doubt between car and truck does not make a vehicle unknown."""
        probabilities = self(clusters).softmax(1)
        kinds = [OBJECT_KINDS.get(label, label) for label in self.config.labels]
        by_kind = probabilities @ probabilities.new_tensor([[float(a == b) for a in kinds] for b in kinds])
        scores, best = (probabilities * (by_kind >= by_kind.amax(1, keepdim=True) - 1e-6)).max(1)
        return [self.config.labels[i] for i in best.tolist()], scores.tolist()
