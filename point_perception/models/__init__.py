"""The networks."""

from point_perception.models.scan_segmenter import ScanSegmenter, ScanSegmenterConfig
from point_perception.models.veckm import VecKM

__all__ = ['ScanSegmenter', 'ScanSegmenterConfig', 'VecKM']
