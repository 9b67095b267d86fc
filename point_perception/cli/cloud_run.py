"""Takes every cloud of a recording through a pipeline, into a bag or into files."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from tqdm import tqdm

from point_perception.cli.offline import Target
from point_perception.errors import InputError
from point_perception.formats.bags import BagMessage, is_static, serialize, write_bag
from point_perception.formats.cloud import Cloud
from point_perception.formats.messages import Header
from point_perception.formats.recordings import Scan, Scans
from point_perception.formats.transforms import TransformTree, transformed

Result = TypeVar('Result')
_TF_DELAY_NS = 10**9  # how much later than a cloud its transform may have been recorded


@dataclass(frozen=True)
class CloudJob(ABC, Generic[Result]):
    topic: str | None
    weights: str
    device: str = field(repr=False)
    target_frame: str | None

    @abstractmethod
    def load(self) -> Callable[[Cloud], Result]: ...

    @abstractmethod
    def topics(self) -> dict[str, str]:
        """The node's, with their types."""

    @abstractmethod
    def messages(self, header: Header, cloud: Cloud, result: Result) -> Iterator[tuple[str, Any]]:
        """What the node would publish, by topic."""

    @abstractmethod
    def write_file(self, path: Path, origin: Path, cloud: Cloud, result: Result) -> None: ...

    @abstractmethod
    def describe(self, result: Result) -> str:
        """For the summary of a single cloud."""

    def __call__(self, source: Path, target: Target) -> str:
        scans = Scans(source, self.topic)
        if target.suffix and not target.is_folder and scans.count > 1:
            raise InputError(
                f'{source} holds {scans.count:,} clouds, and a file takes one. '
                f'Name a folder, and pass --format {target.suffix[1:]}.'
            )
        if target.is_folder:
            target.path.mkdir()
        types, tree, pipeline = self.topics() | scans.transforms, TransformTree(), self.load()
        done, rejected, cause, last = 0, 0, '', ''
        with (
            nullcontext() if target.suffix else write_bag(target.path, types) as write,
            tqdm(desc=source.name, total=scans.count, unit='cloud', leave=False, disable=None) as progress,
        ):
            for item in _clouds_delayed(scans) if self.target_frame else scans:
                if isinstance(item, BagMessage):
                    if self.target_frame:
                        tree.add(item.deserialized(), is_static=is_static(item.topic))
                    if write:
                        write(item.topic, item.time_ns, item.for_ros2())
                    continue
                progress.update()
                try:
                    header, cloud = self._in_target_frame(tree, *item.read())
                    result = pipeline(cloud)
                except InputError as error:
                    rejected += 1
                    cause = cause or (f'Cloud {item.name}: {error}' if scans.count > 1 else str(error))
                    continue
                if write:
                    for topic, message in self.messages(header, cloud, result):
                        write(topic, item.time_ns, serialize(message, types[topic]))
                else:
                    # A bag's clouds have only numbers, so the stamp goes into the name.
                    name = item.name + (f'_{header.stamp_ns}' if scans.topic else '')
                    path = target.path / f'{name}{target.suffix}' if target.is_folder else target.path
                    self.write_file(path, item.origin, cloud, result)
                done, last = done + 1, self.describe(result)
        if not done:
            raise InputError(cause or f'{source} holds no clouds on {scans.topic}.')
        summary = last if done == 1 else f'{done:,} clouds'
        summary += f', from {scans.topic}.' if scans.topic else '.'
        return summary + (f' {rejected:,} of {done + rejected:,} clouds were rejected. {cause}' if rejected else '')

    def _in_target_frame(self, tree: TransformTree, header: Header, cloud: Cloud) -> tuple[Header, Cloud]:
        if not self.target_frame:
            return header, cloud
        frame = self.target_frame.lstrip('/')
        return Header(header.stamp_ns, frame), transformed(cloud, tree.matrix(frame, header))


def _clouds_delayed(items: Iterable[Scan | BagMessage]) -> Iterator[Scan | BagMessage]:
    held = deque[Scan]()
    for item in items:
        while held and (held[0].time_ns + _TF_DELAY_NS < item.time_ns or len(held) > 30):
            yield held.popleft()
        if isinstance(item, Scan):
            held.append(item)
        else:
            yield item
    yield from held
