"""Builds the ROS message packages that PyPI lacks, so that tests can send their messages over real DDS."""

import ctypes
import fcntl
import hashlib
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import pytest

from point_perception.formats.definitions import EXTRA_DEFINITIONS, definitions_of

EVENT_CAMERA_MSGS = {
    'EventPacket': 'std_msgs/Header header; uint32 height; uint32 width; uint64 seq; uint64 time_base; '
    'string encoding; bool is_bigendian; uint8[] events',
}
DVS_MSGS = {
    'Event': 'uint16 x; uint16 y; builtin_interfaces/Time ts; bool polarity',
    'EventArray': 'std_msgs/Header header; uint32 height; uint32 width; Event[] events',
}
DEFINITIONS = {
    **EXTRA_DEFINITIONS,
    **definitions_of('event_camera_msgs', EVENT_CAMERA_MSGS),
    **definitions_of('dvs_msgs', DVS_MSGS),
    **definitions_of('tf2_msgs', {'TFMessage': 'geometry_msgs/TransformStamped[] transforms'}),
}
MISSING = sorted(package for package in {name.partition('/')[0] for name in DEFINITIONS} if not find_spec(package))
CACHE = Path(__file__).resolve().parents[1] / 'build' / 'message_packages'

MANIFEST = """<package format="3">
  <name>{name}</name><version>0.0.0</version><description>For tests</description><license>Apache-2.0</license>
  <maintainer email="tests@example.com">point_perception maintainers</maintainer>
  <member_of_group>rosidl_interface_packages</member_of_group>
</package>"""

CMAKE_LISTS = """cmake_minimum_required(VERSION 3.16)
project({name})
foreach(package ament_cmake rosidl_default_generators geometry_msgs std_msgs)
  find_package(${{package}} REQUIRED)
endforeach()
# The ROS wheels name include folders of the machine that built them.
get_directory_property(targets IMPORTED_TARGETS)
list(FILTER targets INCLUDE REGEX "__rosidl_generator_py$")
set_target_properties(${{targets}} PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "")
rosidl_generate_interfaces({name} {files} DEPENDENCIES geometry_msgs std_msgs)
ament_package()
"""


@contextmanager
def message_packages():
    """Within it, this process and those that it starts can use every message of DEFINITIONS."""
    with pytest.MonkeyPatch.context() as patch:
        if MISSING:
            prefix = _built()
            modules = next(prefix.glob(f'**/*-packages/{MISSING[0]}')).parent
            folders = {'AMENT_PREFIX_PATH': prefix, 'LD_LIBRARY_PATH': prefix / 'lib', 'PYTHONPATH': modules}
            for name, folder in folders.items():
                patch.setenv(name, str(folder), prepend=os.pathsep)
            patch.syspath_prepend(modules)
            # A running process does not read LD_LIBRARY_PATH again, but it finds by name what it has loaded.
            for library in prefix.glob('lib/*.so'):
                ctypes.CDLL(str(library))
        yield


def _built():
    recipe = repr([DEFINITIONS, MISSING, CMAKE_LISTS, sys.prefix, sys.version, os.environ.get('ROS_DISTRO'), CACHE])
    prefix = CACHE / hashlib.sha256(recipe.encode()).hexdigest()[:16]
    prefix.mkdir(parents=True, exist_ok=True)
    with (prefix / 'lock').open('w') as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / 'complete').exists():
            for name in MISSING:
                with tempfile.TemporaryDirectory() as folder:
                    _build(name, Path(folder), prefix)
            (prefix / 'complete').touch()
    return prefix


def _build(name, source, prefix):
    files = {f'{key.partition("/")[2]}.msg': text for key, text in DEFINITIONS.items() if key.startswith(f'{name}/')}
    (source / 'msg').mkdir()
    for file, text in files.items():
        (source / file).write_text(text)
    (source / 'package.xml').write_text(MANIFEST.format(name=name))
    (source / 'CMakeLists.txt').write_text(CMAKE_LISTS.format(name=name, files=' '.join(files)))

    options = [f'-DCMAKE_INSTALL_PREFIX={prefix}', '-DCMAKE_INSTALL_RPATH=$ORIGIN', '-DBUILD_TESTING=OFF']
    options.append(f'-DPython3_EXECUTABLE={sys.executable}')
    with pytest.MonkeyPatch.context() as patch:
        for variable in ('AMENT_PREFIX_PATH', 'CMAKE_PREFIX_PATH'):
            patch.setenv(variable, sys.prefix, prepend=os.pathsep)
        subprocess.run(['cmake', '-S', source, '-B', source / 'build', *options], check=True)
        subprocess.run(['cmake', '--build', source / 'build', '--parallel', '2', '--target', 'install'], check=True)
