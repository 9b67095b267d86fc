"""The doctor's checks of a sensor's data, live or recorded: QoS, rate and layout."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from point_perception.cli.doctor_machine import FAIL, OK, WARN, Finding
from point_perception.errors import InputError
from point_perception.formats.bags import refuse_topic_of_files, typestore
from point_perception.formats.cloud import Cloud
from point_perception.formats.cloud_files import read_cloud
from point_perception.formats.event_messages import EVENT_PACKET, EVENT_TYPES, MessageDecoder, parse_event_message
from point_perception.formats.event_recordings import holds_events, read_event_frames
from point_perception.formats.layouts import is_bag, scan_files
from point_perception.formats.messages import Header
from point_perception.formats.pointcloud2 import FIELD_TYPES, POINTCLOUD2, unpack_cloud
from point_perception.formats.recordings import read_frames
from point_perception.pipelines.lidar import LidarSettings
from point_perception.pipelines.returns import as_points, usable_returns

_FEW_RETURNS = 0.05
_FEW_MISSING = 0.05


class _Sample:
    """The times of all messages, and the largest one: drivers often start with empty ones."""

    def __init__(self, name: str) -> None:
        self.name, self.type_name, self.largest = name, '', b''
        self.times_s: list[float] = []
        self.stamps_s: list[float] = []

    def add(self, type_name: str, data: bytes, time_s: float) -> None:
        header = Header.of(_cloud(data)) if type_name == POINTCLOUD2 else parse_event_message(data, type_name).header
        self.times_s.append(time_s)
        self.stamps_s.append(header.stamp_ns / 1e9)
        if len(data) > len(self.largest):
            self.type_name, self.largest = type_name, data

    def findings(self, why_missing: str) -> Iterator[Finding]:
        yield from self._rate(why_missing)
        if self.type_name == POINTCLOUD2:
            yield from _cloud_layout(_cloud(self.largest), self.name)
        else:
            message = parse_event_message(self.largest, self.type_name)
            batch, sensor = MessageDecoder()(message), message.sensor
            yield Finding(OK, f'{sensor.width} x {sensor.height} pixels, up to {batch.events.size:,} events a message')
            if batch.outside:
                yield Finding(WARN, f'{batch.outside:,} lie outside.', "Correct the driver's width and height.")

    def _rate(self, why_missing: str) -> Iterator[Finding]:
        count, span_s, gaps_s = len(self.times_s), self.times_s[-1] - self.times_s[0], np.diff(self.stamps_s)
        if span_s <= 0:
            return
        yield Finding(OK, f'{count} messages at {(count - 1) / span_s:.1f} Hz, up to {len(self.largest) / 1e6:.2f} MB')
        if (gaps_s < 0).any() or not gaps_s.any():
            cure = 'Unless a bag is looping, check the time source of the driver, and that there is only one.'
            yield Finding(WARN, 'The stamps stand still or go back.', cure)
        elif self.type_name == POINTCLOUD2 and (period_s := np.quantile(gaps_s, 0.25)) > 0:  # events have no pace
            missing = int((np.rint(gaps_s / period_s) - 1).clip(0).sum())
            if missing > _FEW_MISSING * count:
                yield Finding(
                    WARN, f'By the stamps, {missing} clouds of {1 / period_s:.1f} Hz are missing.', why_missing
                )


def check_recording(path: Path, topic: str | None, seconds: float) -> Iterator[Finding]:
    if not (is_bag(path) or holds_events(path, topic)):  # files have no rate, frame or layout on the wire
        refuse_topic_of_files(path, topic)
        yield from _returns(read_cloud(scan_files(path)[0]))
        return
    sample = _Sample(str(path))
    type_name, read = (EVENT_PACKET, read_event_frames) if holds_events(path, topic) else (POINTCLOUD2, read_frames)
    for frame in read(path, topic):
        sample.add(type_name, frame.data, frame.time_ns / 1e9)
        if sample.times_s[-1] - sample.times_s[0] >= seconds:
            break
    if not sample.times_s:
        raise InputError(f'{path} holds no messages.')
    yield from sample.findings('They were lost before or in recording. Check the live topic.')


def check_topic(topic: str, seconds: float) -> Iterator[Finding]:
    from point_perception.nodes.dds import lost_cloud_advice
    from point_perception.nodes.listener import listen, middleware
    from point_perception.nodes.subscription import Input

    sample, source = _Sample(topic), Input(topic, (POINTCLOUD2, *EVENT_TYPES), 'message', depth=100)
    heard = listen(source, seconds, lambda type_name, data: sample.add(type_name, data, time.monotonic()))
    yield from (Finding(OK, publisher) for publisher in heard.publishers)
    if not sample.times_s:
        cure = '' if heard.publishers else "Start the driver, and give this shell the driver's ROS_DOMAIN_ID."
        yield Finding(FAIL, f'Nothing came on {topic}. {heard.why_missing}', cure)
        return
    advice = lost_cloud_advice(middleware()) if heard.is_best_effort else "Check the driver's log and its CPU load."
    if len(heard.publishers) > 1:
        yield Finding(WARN, 'The messages of several publishers are mixed.', 'Give each sensor its own topic.')
    if heard.lost:
        yield Finding(WARN, f'DDS lost {heard.lost} messages.', advice)
    if len(sample.times_s) == 1:
        yield Finding(WARN, f'Only one message came in {seconds:g} s.', advice)
    yield from sample.findings(advice)


def _cloud(data: bytes) -> Any:
    return typestore().deserialize_cdr(data, POINTCLOUD2)


def _cloud_layout(message: Any, name: str) -> Iterator[Finding]:
    cloud = unpack_cloud(message, name)
    fields = ' '.join(f'{f.name}:{FIELD_TYPES.get(f.datatype, "?")}@{f.offset}' for f in message.fields)
    shape = f'{message.width} x {message.height} points of {message.point_step} bytes'
    yield Finding(OK, f'{shape} in the frame {message.header.frame_id!r}\n{fields}')
    if not message.header.frame_id:
        yield Finding(WARN, 'RViz and TF cannot place a cloud that has no frame.', "Set the driver's frame_id.")
    yield from _returns(cloud)


def _returns(cloud: Cloud) -> Iterator[Finding]:
    returns = usable_returns(as_points(cloud.points, torch.device('cpu')), LidarSettings().max_range_m)
    real = int(returns.real.sum())
    text = f'{real:,} of {len(cloud.points):,} points are returns'
    if real > _FEW_RETURNS * len(cloud.points):
        yield Finding(OK, f'{text}, and {len(returns.rows):,} of those are in range')
    else:
        yield Finding(WARN if real else FAIL, f'{text}.', 'Check that the sensor is on, uncovered and configured.')
    if real and (cloud.intensity is None or not np.nan_to_num(cloud.intensity).any()):
        yield Finding(WARN, 'There is no intensity, so labels are less accurate.', 'Let the driver publish it.')
