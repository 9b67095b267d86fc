"""`point-perception normals`"""

from pathlib import Path

import click


@click.command()
@click.argument('source', metavar='INPUT', type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option('-o', '--output', required=True, type=click.Path(dir_okay=False, path_type=Path), help='A .pcd or .ply.')
@click.option(
    '--viewpoint',
    type=(float, float, float),
    metavar='X Y Z',
    help='Normals face this point.  [default: the origin, raised to sensor height if it lies on the ground]',
)
@click.option('--weights', default='default', help='A weight file.')
@click.option('--device', default='auto', help='auto, cpu, cuda or cuda:N.')
@click.option('--force', is_flag=True, help='Overwrite the output.')
def normals(
    source: Path, output: Path, viewpoint: tuple[float, float, float] | None, weights: str, device: str, force: bool
) -> None:
    """Estimate the normal of every point. ROS is not needed.

    INPUT is a PCD, PLY, LAS, LAZ, .npy, KITTI or nuScenes .bin file, or one serialized PointCloud2 (.cdr).
    """
    from point_perception.formats.cloud_files import read_cloud
    from point_perception.formats.cloud_writers import HEADERS, organized_height, write_records
    from point_perception.formats.output_paths import atomic_output

    if output.suffix.lower() not in HEADERS:
        raise click.ClickException(f'{output} must end in {" or ".join(HEADERS)}.')
    with atomic_output(output, source, force) as path:
        cloud = read_cloud(source)

        # Only now, so that a wrong path is refused without the seconds that torch takes to load.
        from point_perception.formats.normal_messages import normal_records
        from point_perception.pipelines.normals import NormalEstimator

        result = NormalEstimator(weights, device)(cloud.xyz, viewpoint)
        write_records(path, normal_records(cloud, result), organized_height(source, len(cloud.points)))
    facing = ', '.join(f'{value:.10g}' for value in result.viewpoint.round(2))
    click.echo(f'Wrote {output}: {result.found:,} of {len(cloud.points):,} points have a normal, facing ({facing})')
    if cloud.needs_float64 and output.suffix.lower() == '.pcd':
        click.echo('Map coordinates need float64, which open3d.io reads from PCD as zeros. Use open3d.t.io, or PLY.')
