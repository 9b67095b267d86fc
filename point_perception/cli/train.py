"""`point-perception train`."""

import importlib
import os
from pathlib import Path
from typing import Any

import click


@click.command()
@click.argument('recipe', type=click.Choice(['segmenter', 'objects', 'normals', 'flow']))
@click.option(
    '--data',
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help='The training data; its train/ folder, if it has one. Flow needs none.',
)
@click.option('-o', '--output', required=True, type=click.Path(dir_okay=False, path_type=Path), help='Weight file.')
@click.option('--from', 'start_from', metavar='WEIGHTS', help="Go on from a weight file, or from 'default'.")
@click.option('--steps', type=click.IntRange(1), help="[default: the recipe's]")
@click.option('--minutes', type=click.FloatRange(0, min_open=True), help='Finish within this time, reading aside.')
@click.option('--learning-rate', type=click.FloatRange(0, 1, min_open=True), help="[default: the recipe's]")
@click.option('--simulated-scans', type=click.IntRange(0), help='[default: 1000, or 10 for each of --minutes]')
@click.option('--licence', default='that of its training data', help='Stored in the file and logged by the node.')
@click.option('--device', default='auto', help='auto, cpu, cuda or cuda:N.')
@click.option('--seed', default=0, type=click.IntRange(0))
@click.option('--force', is_flag=True, help='Overwrite the output.')
def train(recipe: str, output: Path, device: str, simulated_scans: int | None, force: bool, **options: Any) -> None:
    """Train a network. The output is rewritten every 500 steps, so an interrupted run leaves usable weights."""
    # Training meets thousands of matrix shapes, and is slower if their kernels are compiled again and again.
    os.environ.setdefault('ONEDNN_PRIMITIVE_CACHE_CAPACITY', '4096')
    import torch

    from point_perception.geometry.backend import choose_device
    from point_perception.training.job import Job

    if recipe != 'flow' and options['data'] is None:
        raise click.UsageError(f'The {recipe} recipe needs --data.')
    if not hasattr(torch.optim, 'Muon'):
        raise click.ClickException(f'Training needs torch 2.9 or later, and this is {torch.__version__}.')
    if output.exists() and not force:
        raise click.ClickException(f'{output} exists. Choose another name, or pass --force.')
    output.parent.mkdir(parents=True, exist_ok=True)
    if simulated_scans is None:
        simulated_scans = int(min(1000, 10 * (options['minutes'] or 100)))
    job = Job(output=output, device=choose_device(device), simulated_scans=simulated_scans, **options)
    importlib.import_module(f'point_perception.training.{recipe}').train(job)
    click.echo(f'Wrote {output}')
