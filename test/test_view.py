import os
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
from click.testing import CliRunner
from drivers import HEADER, scene_for, scene_object
from event_drivers import HEIGHT, VELOCITY, WIDTH, edge_events, evt3
from live import DEADLINE_S, environment
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from point_perception.cli.main import main
from point_perception.formats.bags import new_bag_message, serialize, write_bag
from point_perception.formats.cloud import Cloud
from point_perception.formats.colors import object_color
from point_perception.formats.flow_messages import wheel_colors
from point_perception.formats.messages import Header
from point_perception.formats.outputs import FILTERED, LABELED, MARKERS
from point_perception.formats.shot_sources import read_shots

POINTS = np.random.default_rng(0).uniform([-9, -9, -1.8, 0], [9, 9, -1.79, 1], (3000, 4)).astype(np.float32)
MAP = np.array([5e5, 5.4e6, 300, 0])


def run(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def shots(path, size=None):
    return list(read_shots(path, None, size, lambda: ('road', 'vehicle')))


def pixels_of(path, color):
    view = np.asarray(Image.open(path).convert('RGB'))[60:-60] / 255
    return (np.abs(view - color).max(2) < 0.02).sum()


@pytest.fixture
def scan(tmp_path):
    POINTS.tofile(tmp_path / 'scan.bin')
    return tmp_path / 'scan.bin'


@pytest.fixture
def events(tmp_path):
    (tmp_path / 'edge.raw').write_bytes(b'% format EVT3;height=64;width=96\n% end\n' + evt3(edge_events()))
    return tmp_path / 'edge.raw'


def results(path, offset=0):
    """Clouds with a pedestrian, with nothing, and with a car. Markers come after, before and after their cloud."""
    topics = {output: f'/lidar_classify/output/{output.topic}' for output in (FILTERED, LABELED, MARKERS)}
    points = POINTS + offset
    with write_bag(path, {name: output.type_name for output, name in topics.items()}) as write:
        for number, labels in enumerate([['pedestrian'], [], ['car']]):
            scene = scene_for(POINTS, [scene_object(label, points[0, :3]) for label in labels])
            for order, output in enumerate(list(topics)[:: (-1) ** number]):
                message = output.build(new_bag_message, Header(number, HEADER.frame_id), Cloud(points), scene)
                write(topics[output], 10 * number + order, serialize(message, output.type_name))
    return path


def test_a_bag_of_results_shows_each_cloud_with_its_own_objects(tmp_path):
    bag = results(tmp_path / 'bag')
    assert [[thing.label for thing in shot.objects] for shot in shots(bag)] == [['pedestrian'], [], ['car']]
    for start, has_pedestrian in enumerate([True, False]):
        run('view', bag, '-o', tmp_path / f'{start}.png', '--start', start, '--distance', 40)
        assert (pixels_of(tmp_path / f'{start}.png', object_color('pedestrian')) > 100) == has_pedestrian
    run('view', bag, '-o', tmp_path / 'all.gif')
    assert Image.open(tmp_path / 'all.gif').n_frames == 3


@pytest.mark.parametrize('name', ['out.pcd', 'out.ply', 'out.las', 'bag'])
def test_every_output_shows_its_labels_or_normals(scan, tmp_path, classifier, name):
    run('classify', scan, '-o', tmp_path / 'labels' / name)
    (shot,) = read_shots(tmp_path / 'labels' / name, None, None, lambda: classifier.class_names)
    assert_array_equal(shot.colors, np.array([*shot.legend.values()])[classifier(POINTS).labels])
    run('normals', scan, '-o', tmp_path / 'normals' / name)
    (shot,) = shots(tmp_path / 'normals' / name)
    assert_allclose(np.median(shot.colors, axis=0), shot.legend['facing +z'], atol=0.02)


@pytest.mark.parametrize(('scale', 'offset'), [(1, 0), (0.001, 0), (1, MAP)])
def test_a_cloud_fills_the_picture_whatever_its_size_place_and_strays(tmp_path, scale, offset):
    np.save(tmp_path / 'a.npy', np.r_[POINTS * scale + offset, [[0] * 4, [np.nan] * 4, [1e30] * 4]])
    run('view', tmp_path / 'a.npy', '-o', tmp_path / 'a.png')
    rows, columns = np.nonzero(np.asarray(Image.open(tmp_path / 'a.png'))[60:-60].max(2) > 100)
    assert len(rows) > 3 * len(POINTS) and 500 < np.ptp(columns) < 1500


def test_a_folder_is_a_gif_and_an_empty_cloud_a_blank_frame(tmp_path):
    (tmp_path / 'scans').mkdir()
    for count in (0, 100, 200):
        np.save(tmp_path / f'scans/{count}.npy', POINTS[:count])
    run('view', tmp_path / 'scans', '-o', tmp_path / 'a.gif', '--frames', 2)
    assert Image.open(tmp_path / 'a.gif').n_frames == 2


def test_each_event_is_shown_once_in_the_colour_of_its_polarity(events):
    seen = shots(events)
    assert np.diff([shot.time_ns for shot in seen]).tolist() == [40_000_000] * 5
    assert_array_equal(sum(shot.pixels.any(2) for shot in seen), np.ones((HEIGHT, WIDTH)))
    whole = sum(shot.pixels for shot in seen) / 255
    assert_allclose(whole[[0, -1], 0], [seen[0].legend['brighter'], seen[0].legend['darker']], atol=0.01)


@pytest.mark.parametrize('name', ['flow.npy', 'bag'])
def test_flow_has_the_colour_of_its_direction(events, tmp_path, name):
    run('flow', events, '-o', tmp_path / name)
    seen = shots(tmp_path / name, (WIDTH, HEIGHT))
    assert sum(shot.events for shot in seen) == WIDTH * HEIGHT
    color = np.median(sum(shot.pixels for shot in seen), axis=(0, 1))
    assert_allclose(color / color.max(), wheel_colors(np.array([VELOCITY], float))[0], atol=0.1)


@pytest.mark.parametrize(
    ('options', 'status', 'cause'),
    [
        (['-o', 'a.jpg'], 2, 'must end in .png'),
        (['-o', 'a.png', '--frames', 5], 2, 'one frame'),
        (['-o', 'a.png', '--start', 1], 1, 'no frame 1'),
        (['-o', 'a.png', '--topic', '/points'], 1, 'not a bag'),
        (['-o', 'mine.png'], 1, '--force'),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(scan, tmp_path, monkeypatch, options, status, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / 'mine.png').write_text('mine')
    assert cause in run('view', scan, *options, status=status)
    assert sorted(os.listdir()) == ['mine.png', 'scan.bin'] and (tmp_path / 'mine.png').read_text() == 'mine'


def test_a_rerun_file_keeps_the_millimetres_of_a_map(tmp_path):
    reader = pytest.importorskip('rerun.chunk').RrdReader
    run('view', results(tmp_path / 'bag', MAP), '-o', tmp_path / 'a.rrd')
    logged = {}
    for chunk in reader(tmp_path / 'a.rrd').stream():
        batch = chunk.to_record_batch()
        for name in {'Boxes3D:labels', 'Points3D:positions', 'origin'} & set(batch.column_names):
            logged.setdefault(name, []).extend(batch[name].to_pylist())
    assert logged['Boxes3D:labels'] == [['pedestrian'], [], ['car']]
    assert_allclose(np.add(logged['Points3D:positions'], logged['origin']), [(POINTS + MAP)[:, :3]] * 3, 0, 1e-5)


def test_the_web_viewer_listens_on_loopback_only(scan, tmp_path):
    psutil = pytest.importorskip('psutil')  # which comes with Rerun
    pytest.importorskip('rerun')
    variables = environment(XDG_CONFIG_HOME=str(tmp_path), XDG_DATA_HOME=str(tmp_path), TMPDIR=str(tmp_path))
    subprocess.run([sys.executable, '-m', 'rerun_cli', 'analytics', 'disable'], env=variables, check=True)
    with socket.create_server(('127.0.0.1', 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, '-m', 'point_perception', 'view', scan, '--web', str(port)]
    with psutil.Popen(command, env=variables, start_new_session=True) as process:
        try:
            deadline, addresses = time.monotonic() + DEADLINE_S, []
            while len(addresses) < 2:  # the page, and the data
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.1)
                sockets = [each for child in process.children(recursive=True) for each in child.net_connections()]
                addresses = [each.laddr for each in sockets if each.status == psutil.CONN_LISTEN]
        finally:
            os.killpg(process.pid, signal.SIGINT)
    assert {address.ip for address in addresses} == {'127.0.0.1'} and port in [address.port for address in addresses]
    assert not list(tmp_path.rglob('*.rrd'))
