"""Writes flow as it comes, to a bag with the node's topics or to one NumPy array."""

import shutil
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from point_perception.formats.bags import new_bag_message, read_transforms, serialize, transform_topics, write_bag
from point_perception.formats.flow_messages import FlowOutput, flow_columns
from point_perception.formats.flow_stream import StampedFlow

BAG_NAMESPACE = '/event_flow/output/'
# With the time of recording of the message that completed it.
TimedFlows = Iterable[tuple[int, StampedFlow]]


def write_flow_bag(path: Path, flows: TimedFlows, outputs: Sequence[FlowOutput], source: Path | None = None) -> None:
    """With the transforms of `source`, if that is a bag."""
    transforms = transform_topics(source) if source else {}
    topics = {output: BAG_NAMESPACE + output.topic for output in outputs}
    with write_bag(path, {topic: output.type_name for output, topic in topics.items()} | transforms) as write:
        for message in read_transforms(source) if source else ():
            write(message.topic, message.time_ns, message.for_ros2())
        for time_ns, stamped in flows:
            for output, topic in topics.items():
                write(topic, time_ns, serialize(output.build(new_bag_message, stamped), output.type_name))


def write_flow_array(path: Path, flows: TimedFlows) -> None:
    """A record for each event. The header, which holds their number, is put in front at the end."""
    dtype, count = np.dtype([('t_us', '<i8')]), 0
    with tempfile.TemporaryFile(dir=path.parent) as body, path.open('wb') as file:
        for _, stamped in flows:
            columns = {'t_us': stamped.result.events.t_us, **flow_columns(stamped)}
            dtype = dtype if count else np.dtype([(name, column.dtype) for name, column in columns.items()])
            body.write(np.rec.fromarrays(list(columns.values()), dtype).data)
            count += len(stamped.result)
        np.lib.format.write_array_header_1_0(file, {'descr': dtype.descr, 'fortran_order': False, 'shape': (count,)})
        body.seek(0)
        shutil.copyfileobj(body, file)
