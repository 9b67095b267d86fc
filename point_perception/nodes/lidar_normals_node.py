"""Normals for each cloud on a topic."""

from point_perception.errors import InputError
from point_perception.formats.cloud import Cloud
from point_perception.formats.messages import Header
from point_perception.formats.normal_messages import MARKER_LINES, normal_cloud, normal_markers
from point_perception.formats.pointcloud2 import POINTCLOUD2
from point_perception.formats.scene_objects import MARKER_ARRAY
from point_perception.nodes.cloud_node import CloudNode
from point_perception.nodes.messages import new_ros_message
from point_perception.nodes.parameters import declare
from point_perception.nodes.runner import run
from point_perception.pipelines.normals import NormalEstimator
from point_perception.pipelines.viewpoint import as_viewpoint


class LidarNormalsNode(CloudNode):
    def __init__(self) -> None:
        super().__init__('lidar_normals')
        viewpoint = declare(
            self, 'viewpoint', 'auto', "Normals face 'X Y Z'. 'auto' is the origin, raised if it lies on the ground."
        )
        try:
            self._viewpoint = None if viewpoint == 'auto' else as_viewpoint(viewpoint.replace(',', ' ').split())
        except InputError as error:
            raise InputError(f"Parameter 'viewpoint' must be 'auto' or 'X Y Z', not {viewpoint!r}.") from error
        self._lines = declare(self, 'marker_lines', float(MARKER_LINES), 'The most normals drawn.', limits=(1, 100_000))
        self._clouds = self.advertise('pointcloud/normals', POINTCLOUD2)
        self._markers = self.advertise('markers', MARKER_ARRAY)

    def prepare(self) -> None:
        self._estimator = estimator = NormalEstimator(self.weights, self.device)
        self.health.note(device=estimator.device)
        self.get_logger().info(f'Running on {estimator.device}. Licence of the weights: {estimator.licence}')
        self.get_logger().info('Warming up. The first start compiles the kernels, which can take a minute.')
        estimator.warm_up()

    def process(self, header: Header, cloud: Cloud) -> None:
        result = self._estimator(cloud.xyz, self._viewpoint)
        if self._clouds and self._clouds.get_subscription_count():
            self._clouds.publish(normal_cloud(new_ros_message, header, cloud, result))
        if self._markers and self._markers.get_subscription_count():
            self._markers.publish(normal_markers(new_ros_message, header, cloud, result, int(self._lines)))
        points, facing = len(cloud.points), ' '.join(f'{value:.2f}' for value in result.viewpoint)
        self.health.note(points=points, valid_fraction=round(result.found / max(points, 1), 3), viewpoint=facing)
        if not result.found:
            self.health.warn(f'None of the {points} points on {self.input.topic} lies on a surface. Is it covered?')


if __name__ == '__main__':
    run(LidarNormalsNode)
