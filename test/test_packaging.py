import os
import shutil
import subprocess
import sys

import pytest
import yaml
from live import ROOT

from point_perception.formats.outputs import FILTERED, LABELED, MARKERS
from point_perception.nodes.dds import use_large_cloud_profile

PROFILE = 'FASTRTPS_DEFAULT_PROFILES_FILE'


@pytest.fixture(scope='module')
def prefix(tmp_path_factory):
    """The package, installed from a wheel of a copy of the checkout."""
    folder = tmp_path_factory.mktemp('packaging')
    clutter = shutil.ignore_patterns('.*', '__pycache__', '*.egg-info', 'build', 'install', 'log', 'out')
    shutil.copytree(ROOT, folder / 'source', symlinks=True, ignore=clutter)
    options = ['--no-deps', '--no-index', '--no-build-isolation', '--ignore-installed', '--prefix', folder / 'prefix']
    subprocess.run([sys.executable, '-m', 'pip', 'install', *options, folder / 'source'], check=True)
    return folder / 'prefix'


def test_the_install_has_what_ros_looks_for(prefix):
    assert (prefix / 'share/ament_index/resource_index/packages/point_perception').is_file()
    assert (prefix / 'share/point_perception/launch/lidar_classify.launch.py').is_file()
    assert (prefix / 'share/point_perception/schema/lidar_classify.schema.json').is_file()
    for name in ('lidar_classify_node', 'player_node', 'rviz_node'):
        executable = prefix / 'lib/point_perception' / name
        assert os.access(executable, os.X_OK)
        assert executable.read_text().startswith('#!/usr/bin/env python3\n')


def test_the_install_has_every_module_and_weight_file_and_finds_its_config(prefix):
    (package,) = prefix.glob('**/*-packages/point_perception')
    source = ROOT / 'point_perception'
    for pattern in ('*.py', '*.safetensors'):
        installed = {path.relative_to(package) for path in package.rglob(pattern)}
        assert installed == {path.relative_to(source) for path in source.rglob(pattern)} != set()

    code = "from point_perception.nodes.dds import config_file; print(config_file('lidar_classify.rviz'))"
    found = subprocess.check_output([sys.executable, '-c', code], cwd=package.parent, text=True)
    assert found == f'{prefix}/share/point_perception/config/lidar_classify.rviz\n'


def test_a_python_without_the_dependencies_is_named(prefix):
    command = [sys.executable, '-I', '-S', prefix / 'lib/point_perception/lidar_classify_node']
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert f'{sys.executable} has no module' in result.stderr


def test_rviz_shows_the_topics_that_the_node_publishes():
    displays = yaml.safe_load((ROOT / 'config/lidar_classify.rviz').read_text())['Visualization Manager']['Displays']
    assert {(display['Topic']['Value'], display['Class'].split('/')[-1]) for display in displays} == {
        (f'lidar_classify/output/{output.topic}', output.type_name.split('/')[-1])
        for output in (LABELED, FILTERED, MARKERS)
    }


@pytest.mark.parametrize(
    ('variables', 'profile'),
    [
        ({}, 'fastdds_large_clouds.xml'),
        ({'ROS_LOCALHOST_ONLY': '1'}, 'fastdds_large_clouds_localhost.xml'),
        ({PROFILE: 'my_own.xml'}, 'my_own.xml'),
        ({'FASTDDS_BUILTIN_TRANSPORTS': 'LARGE_DATA'}, ''),
    ],
)
def test_the_dds_profile_respects_the_users_settings(monkeypatch, variables, profile):
    monkeypatch.setattr(os, 'environ', dict(variables))
    assert use_large_cloud_profile() is None
    assert os.path.basename(os.environ.get(PROFILE, '')) == profile
