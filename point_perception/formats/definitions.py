"""The layouts of the messages that we use and a plain ROS 2 lacks, for rosbags. Constants have no part in a layout."""

_FIELDS = {
    'autoware_internal_debug_msgs': {'Float64Stamped': 'builtin_interfaces/Time stamp; float64 data'},
    'autoware_perception_msgs': {
        'DetectedObject': 'float32 existence_probability; ObjectClassification[] classification; '
        'DetectedObjectKinematics kinematics; Shape shape',
        'DetectedObjectKinematics': 'geometry_msgs/PoseWithCovariance pose_with_covariance; '
        'bool has_position_covariance; uint8 orientation_availability; '
        'geometry_msgs/TwistWithCovariance twist_with_covariance; bool has_twist; bool has_twist_covariance',
        'DetectedObjects': 'std_msgs/Header header; DetectedObject[] objects',
        'ObjectClassification': 'uint8 label; float32 probability',
        'Shape': 'uint8 type; geometry_msgs/Polygon footprint; geometry_msgs/Vector3 dimensions',
    },
    'vision_msgs': {
        'BoundingBox3D': 'geometry_msgs/Pose center; geometry_msgs/Vector3 size',
        'Detection3D': 'std_msgs/Header header; ObjectHypothesisWithPose[] results; BoundingBox3D bbox; string id',
        'Detection3DArray': 'std_msgs/Header header; Detection3D[] detections',
        'ObjectHypothesis': 'string class_id; float64 score',
        'ObjectHypothesisWithPose': 'ObjectHypothesis hypothesis; geometry_msgs/PoseWithCovariance pose',
    },
}


def definitions_of(package: str, messages: dict[str, str]) -> dict[str, str]:
    """Type names and the text of their .msg files, from field lists like those above."""
    return {f'{package}/msg/{name}': fields.replace('; ', '\n') + '\n' for name, fields in messages.items()}


EXTRA_DEFINITIONS = {
    name: text for package, messages in _FIELDS.items() for name, text in definitions_of(package, messages).items()
}
