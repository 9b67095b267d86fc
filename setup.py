"""Metadata stays here, not in a pyproject.toml: colcon trips over a [project] table."""

import re
from glob import glob
from pathlib import Path

from setuptools import find_packages, setup

PACKAGE = 'point_perception'
HERE = Path(__file__).resolve().parent  # colcon --symlink-install runs a link to this file


def manifest(tag: str) -> str:
    return re.findall(f'<{tag}[^>]*>(.*?)</{tag}>', (HERE / 'package.xml').read_text())[0]


def requirements(name: str) -> list[str]:
    return [line for line in (HERE / name).read_text().splitlines() if line and not line.startswith('#')]


setup(
    name=PACKAGE,
    version=manifest('version'),
    description=manifest('description'),
    maintainer=manifest('maintainer'),
    maintainer_email='maintainers@users.noreply.pointperception.example',
    license='Apache-2.0',
    python_requires='>=3.10',
    packages=find_packages(include=[PACKAGE, f'{PACKAGE}.*']),
    package_data={PACKAGE: ['py.typed', 'weights/*.safetensors']},
    data_files=[
        ('share/ament_index/resource_index/packages', [f'resource/{PACKAGE}']),
        (f'share/{PACKAGE}', ['package.xml']),
        (f'share/{PACKAGE}/launch', glob('launch/*.launch.py')),
        (f'share/{PACKAGE}/config', glob('config/*')),
        (f'share/{PACKAGE}/schema', glob('schema/*.schema.json')),
        (f'lib/{PACKAGE}', glob('scripts/*_node')),
    ],
    install_requires=requirements('requirements.txt'),
    extras_require={'ray': ['ray'], 'view': ['rerun-sdk'], 'test': requirements('requirements/test.txt')},
    entry_points={'console_scripts': [f'point-perception = {PACKAGE}.cli.main:main']},
    zip_safe=False,
)
