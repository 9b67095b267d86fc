"""Builds ROS message packages that PyPI lacks, from their field lists, so that tests can send them over real DDS."""

import os
import subprocess
import sys
from pathlib import Path

VISION_MSGS = {
    'BoundingBox3D': 'geometry_msgs/Pose center; geometry_msgs/Vector3 size',
    'Detection3D': 'std_msgs/Header header; ObjectHypothesisWithPose[] results; BoundingBox3D bbox; string id',
    'Detection3DArray': 'std_msgs/Header header; Detection3D[] detections',
    'ObjectHypothesis': 'string class_id; float64 score',
    'ObjectHypothesisWithPose': 'ObjectHypothesis hypothesis; geometry_msgs/PoseWithCovariance pose',
}

EVENT_CAMERA_MSGS = {
    'EventPacket': 'std_msgs/Header header; uint32 height; uint32 width; uint64 seq; uint64 time_base; '
    'string encoding; bool is_bigendian; uint8[] events',
}
DVS_MSGS = {
    'Event': 'uint16 x; uint16 y; builtin_interfaces/Time ts; bool polarity',
    'EventArray': 'std_msgs/Header header; uint32 height; uint32 width; Event[] events',
}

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


def build_message_package(folder, name, messages):
    """Returns the environment variables with which a new process finds the package."""
    source, build, prefix = (Path(folder, part) for part in ('source', 'build', 'install'))
    (source / 'msg').mkdir(parents=True)
    for message, fields in messages.items():
        (source / 'msg' / f'{message}.msg').write_text(fields.replace('; ', '\n'))
    (source / 'package.xml').write_text(MANIFEST.format(name=name))
    files = ' '.join(f'msg/{message}.msg' for message in messages)
    (source / 'CMakeLists.txt').write_text(CMAKE_LISTS.format(name=name, files=files))

    variables = {**os.environ, **_prepended(AMENT_PREFIX_PATH=sys.prefix, CMAKE_PREFIX_PATH=sys.prefix)}
    options = [f'-DCMAKE_INSTALL_PREFIX={prefix}', f'-DPython3_EXECUTABLE={sys.executable}', '-DBUILD_TESTING=OFF']
    subprocess.run(['cmake', '-S', source, '-B', build, *options], env=variables, check=True)
    subprocess.run(['cmake', '--build', build, '--parallel', '2', '--target', 'install'], env=variables, check=True)
    modules = next(prefix.glob(f'**/*-packages/{name}')).parent
    return _prepended(AMENT_PREFIX_PATH=prefix, LD_LIBRARY_PATH=prefix / 'lib', PYTHONPATH=modules)


def _prepended(**folders):
    return {key: os.pathsep.join(filter(None, [str(path), os.environ.get(key)])) for key, path in folders.items()}
