<?xml version="1.0"?>
<package format="3">
  <name>point_perception</name>
  <version>0.1.0</version>
  <description>Semantic labels, obstacles and objects from lidar scans, with VecKM and Point Transformer.</description>
  <maintainer email="maintainers@users.noreply.pointperception.example">point_perception maintainers</maintainer>
  <license>Apache-2.0</license>
  <!-- The shipped weights inherit this one from their training data. -->
  <license>CC-BY-NC-SA-4.0</license>

  <exec_depend>builtin_interfaces</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>event_camera_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>rosgraph_msgs</exec_depend>
  <exec_depend>rviz2</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>tf2_msgs</exec_depend>
  <exec_depend>vision_msgs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>

  <!-- torch, numba and the rest of requirements.txt come from pip: Ubuntu's are too old or missing. -->
  <exec_depend>python3-click</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-tqdm</exec_depend>
  <exec_depend>python3-venv</exec_depend>
  <exec_depend>python3-yaml</exec_depend>

  <test_depend>python3-hypothesis</test_depend>
  <test_depend>python3-jsonschema</test_depend>
  <test_depend>python3-pytest</test_depend>
  <test_depend>sensor_msgs_py</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
