"""Labelled lidar scans of procedural streets, rich in the people, two-wheelers and sensors that real data lacks."""

from .scans import SimulatedScan, simulate_drive, simulate_scan
from .sensors import SENSORS

__all__ = ['SENSORS', 'SimulatedScan', 'simulate_drive', 'simulate_scan']
