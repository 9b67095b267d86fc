"""TF without ROS: a tree of frames that is fed TFMessages, from rclpy or from a bag, and moves clouds between them."""

from bisect import bisect_left
from collections import deque
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation, Slerp

from point_perception.errors import InputError
from point_perception.formats.cloud import Cloud
from point_perception.formats.messages import Header

TF_MESSAGE = 'tf2_msgs/msg/TFMessage'
_HISTORY = 10_000  # ten seconds of the fastest odometry
_FLOAT32_REACH_M = 1000.0


@dataclass
class _Link:
    """Where a frame is in its parent."""

    parent: str
    is_static: bool
    samples: deque[tuple[int, tuple[float, ...]]] = field(default_factory=deque)  # stamp; xyz and quaternion

    def add(self, stamp_ns: int, pose: tuple[float, ...]) -> None:
        # Time runs backwards when a bag loops or a simulation restarts, and what lay ahead no longer holds.
        while self.samples and (self.is_static or self.samples[-1][0] >= stamp_ns):
            self.samples.pop()
        self.samples.append((stamp_ns, pose))
        if len(self.samples) > _HISTORY:
            self.samples.popleft()

    def matrix(self, child: str, stamp_ns: int) -> NDArray[np.float64]:
        first, last = self.samples[0][0], self.samples[-1][0]
        if self.is_static or stamp_ns == 0:  # as in tf2, a stamp of 0 asks for the latest
            stamp_ns = last
        if not first <= stamp_ns <= last:
            raise InputError(
                f"TF has '{child}' in '{self.parent}' from {first / 1e9:.3f} to {last / 1e9:.3f} s, but the cloud is "
                f'stamped {stamp_ns / 1e9:.3f} s. Do they share a clock? A fixed mount belongs on /tf_static.'
            )
        index = bisect_left(self.samples, stamp_ns, key=itemgetter(0))
        end, after = self.samples[index]
        start, before = self.samples[index - (end > stamp_ns)]
        poses, share = np.array([before, after]), (stamp_ns - start) / max(end - start, 1)
        if not (np.isfinite(poses).all() and (np.abs(np.linalg.norm(poses[:, 3:], axis=1) - 1) < 0.1).all()):
            raise InputError(f"The transform of '{child}' is not finite, or its quaternion is not of unit length.")
        matrix = np.eye(4)
        matrix[:3, :3] = Slerp([0, 1], Rotation.from_quat(poses[:, 3:]))(share).as_matrix()
        matrix[:3, 3] = poses[0, :3] + share * (poses[1, :3] - poses[0, :3])
        return matrix


class TransformTree:
    """Like tf2, it interpolates and never extrapolates."""

    def __init__(self) -> None:
        self._links: dict[str, _Link] = {}

    def add(self, message: Any, *, is_static: bool) -> None:
        for stamped in message.transforms:
            header, child = Header.of(stamped), stamped.child_frame_id.lstrip('/')
            parent, link = header.frame_id.lstrip('/'), self._links.get(child)
            if link is None or (link.parent, link.is_static) != (parent, is_static):
                link = self._links[child] = _Link(parent, is_static)
            shift, turn = stamped.transform.translation, stamped.transform.rotation
            link.add(header.stamp_ns, (shift.x, shift.y, shift.z, turn.x, turn.y, turn.z, turn.w))

    def is_fixed(self, target: str, source: str) -> bool:
        """Whether static transforms alone join the two frames."""
        try:
            return all(self._links[frame].is_static for branch in self._branches(target, source) for frame in branch)
        except InputError:
            return False

    def matrix(self, target: str, header: Header) -> NDArray[np.float64]:
        """The 4 x 4 matrix that takes points with this header to the frame `target`."""
        to_fork = [np.eye(4), np.eye(4)]
        for side, branch in enumerate(self._branches(target, header.frame_id)):
            for frame in branch:
                to_fork[side] = self._links[frame].matrix(frame, header.stamp_ns) @ to_fork[side]
        return np.linalg.inv(to_fork[0]) @ to_fork[1]

    def _branches(self, target: str, source: str) -> list[list[str]]:
        """For each of the two, the frames from it up to their common ancestor, which is left out."""
        chains = [self._ancestry(frame.lstrip('/')) for frame in (target, source)]
        fork = next((frame for frame in chains[0] if frame in chains[1]), None)
        if fork is None:
            known = ', '.join(sorted({*self._links, *(link.parent for link in self._links.values())})) or 'no frames'
            raise InputError(f"TF does not join the cloud's frame '{source}' to '{target}'. It has {known}.")
        return [chain[: chain.index(fork)] for chain in chains]

    def _ancestry(self, frame: str) -> list[str]:
        chain = [frame]
        while link := self._links.get(chain[-1]):
            if link.parent in chain:
                raise InputError(f'TF has a loop: {" in ".join([*chain, link.parent])}.')
            chain.append(link.parent)
        return chain


def transformed(cloud: Cloud, matrix: NDArray[np.float64]) -> Cloud:
    """Points at the sensor's origin are no-returns. They become NaN, lest they turn into an obstacle at the mount."""
    if (matrix == np.eye(4)).all():
        return cloud
    dtype = np.float64 if np.abs(matrix[:3, 3]).max() > _FLOAT32_REACH_M else cloud.points.dtype
    points, (x, y, z) = cloud.points.astype(dtype), np.array(cloud.xyz.T, dtype, order='C')
    x[(x == 0) & (y == 0) & (z == 0)] = np.nan
    with np.errstate(over='ignore', invalid='ignore'):
        for axis, (a, b, c, shift) in enumerate(matrix[:3].astype(dtype)):
            points[:, axis] = a * x + b * y + c * z + shift
    return replace(cloud, points=points)
