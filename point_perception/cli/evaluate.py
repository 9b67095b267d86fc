"""`point-perception evaluate`."""

from collections import defaultdict
from pathlib import Path

import click


@click.command()
@click.option(
    '--data',
    required=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help='Labelled scans in the SemanticKITTI layout; its val/ folder, if it has one.',
)
@click.option('--weights', default='default', help="The segmenter's weight file.")
@click.option('--object-weights', default='default', help="The object classifier's weight file.")
@click.option('--device', default='auto', help='auto, cpu, cuda or cuda:N.')
@click.option('--by-sequence', is_flag=True, help='Also score each sequence alone.')
def evaluate(data: Path, weights: str, object_weights: str, device: str, by_sequence: bool) -> None:
    """Score labels, ground removal and objects against labelled scans, and print the scores as YAML."""
    import yaml
    from tqdm import tqdm

    from point_perception.pipelines.lidar import LidarClassifier
    from point_perception.training.evaluation import Evaluation
    from point_perception.training.scans import find_scans

    files = find_scans(data, 'val')
    classifier = LidarClassifier(weights, device, object_weights=object_weights)
    pooled, sequences = Evaluation(), defaultdict[str, Evaluation](Evaluation)
    for file in tqdm(files, unit='scan', disable=None):
        scene = classifier(file.read()[0])
        pooled.add(file, scene)
        if by_sequence:
            sequences[file.sequence.name].add(file, scene)
    report = pooled.summary()
    if by_sequence:
        report['sequences'] = {name: scores.summary() for name, scores in sequences.items()}
    click.echo(yaml.safe_dump(report, sort_keys=False, default_flow_style=None, width=120), nl=False)
