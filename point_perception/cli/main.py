"""The group of subcommands. Each imports torch or ROS inside its function, so that `--help` is instant."""

from typing import Any

import click

from point_perception.cli.classify import classify
from point_perception.cli.demo import demo
from point_perception.cli.doctor import doctor
from point_perception.cli.evaluate import evaluate
from point_perception.cli.flow import flow
from point_perception.cli.normals import normals
from point_perception.cli.play import play
from point_perception.cli.train import train
from point_perception.cli.view import view
from point_perception.errors import PointPerceptionError


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Show errors that are the user's to mend as one line, without a traceback."""
        try:
            return super().invoke(ctx)
        except (PointPerceptionError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(
    cls=_Group,
    commands=[classify, demo, doctor, evaluate, flow, normals, play, train, view],
    context_settings={'show_default': True},
)
@click.version_option(package_name='point_perception')
def main() -> None:
    """Labels, obstacles, objects and normals from lidar scans, and flow from event cameras."""
