"""`point-perception doctor`"""

import sys
import textwrap
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import click

from point_perception.cli import doctor_machine as machine
from point_perception.cli.doctor_machine import FAIL, OK, WARN, Check, Finding

_COLORS = {OK: 'green', WARN: 'yellow', FAIL: 'red'}
_INDENT = ' ' * 21


@click.command()
@click.argument('source', metavar='[INPUT]', required=False, type=click.Path(exists=True, path_type=Path))
@click.option('--topic', help='A live topic of clouds or events to listen to or, with INPUT, a topic of that bag.')
@click.option('--seconds', default=3.0, type=click.FloatRange(0.1, 3600), help='How long to listen or read.')
@click.option('--device', default='auto', help='auto, cpu, cuda or cuda:N.')
@click.option('--weights', default='default', help="The lidar segmenter's weight file.")
def doctor(source: Path | None, topic: str | None, seconds: float, device: str, weights: str) -> None:
    """Check this machine and a sensor's data, and say what to fix. ROS is needed only for a live topic.

    INPUT is a bag, a scan, a folder of scans or a recording of events. The exit status is 1 if anything fails.
    """
    checks: dict[str, Check] = {
        'torch': machine.check_torch,
        'GPU': partial(machine.check_gpu, device),
        'Weights': partial(machine.check_weights, weights),
        'ROS': machine.check_ros,
        'Messages': machine.check_messages,
        'Socket buffers': machine.check_socket_buffers,
        'Shared memory': machine.check_shared_memory,
    }
    if source or topic:
        checks['Input'] = partial(_check_input, source, topic, seconds)
    levels = [_show(subject, finding) for subject, check in checks.items() for finding in _findings(check)]
    click.echo(f'\nFailures: {levels.count(FAIL)}. Warnings: {levels.count(WARN)}.')
    sys.exit(int(FAIL in levels))


def _check_input(source: Path | None, topic: str | None, seconds: float) -> Iterator[Finding]:
    from point_perception.cli.doctor_input import check_recording, check_topic

    return check_recording(source, topic, seconds) if source else check_topic(str(topic), seconds)


def _findings(check: Check) -> Iterator[Finding]:
    """A broken installation is what this command is for, so no check ends the others."""
    try:
        yield from check()
    except ImportError as error:
        cure = "Source ROS 2, and install point_perception's requirements.txt into this Python."
        yield Finding(FAIL, f'{sys.executable} cannot import {error.name or "a module"}: {error}', cure)
    except Exception as error:
        yield Finding(FAIL, str(error) or type(error).__name__)


def _show(subject: str, finding: Finding) -> str:
    level = click.style(f'{finding.level:<5}', fg=_COLORS[finding.level])
    click.echo(f'{level}{subject:<16}{textwrap.indent(finding.text, _INDENT).lstrip()}')
    if finding.cure:
        click.echo(f'{_INDENT}Fix: {finding.cure}')
    return finding.level
