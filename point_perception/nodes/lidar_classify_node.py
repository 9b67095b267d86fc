"""Labels, obstacles and objects for each cloud on a topic."""

import numpy as np

from point_perception.formats.cloud import Cloud
from point_perception.formats.messages import Header
from point_perception.formats.outputs import FILTERED, LABELED, LIDAR_OUTPUTS
from point_perception.nodes.cloud_node import CloudNode
from point_perception.nodes.messages import new_ros_message
from point_perception.nodes.parameters import declare
from point_perception.nodes.runner import run
from point_perception.pipelines.lidar import SETTING_RANGES, LidarClassifier, LidarSettings
from point_perception.pipelines.scene import NO_LABEL, Scene

_FEW_RETURNS = 0.05  # a lidar under open sky still gets a third of its beams back
_SETTINGS = {
    'max_range_m': 'Farther points get no class, but stay obstacles.',
    'ground_probability': 'Least probability of road, sidewalk and terrain together that removes a point.',
    'ground_clearance_m': 'Points this far above the local ground stay obstacles, whatever their class.',
    'objects': 'Whether to find objects. Without them, markers and detections are empty.',
}


class LidarClassifyNode(CloudNode):
    def __init__(self) -> None:
        super().__init__('lidar_classify')
        self._weights = declare(self, 'weights', 'default', "A weight file, or 'default' for the shipped one.")
        self._device = declare(self, 'device', 'auto', "'auto' (CUDA if it is there), 'cpu', 'cuda' or 'cuda:N'.")
        self._settings = LidarSettings(
            **{
                name: declare(self, name, getattr(LidarSettings(), name), description, limits=SETTING_RANGES.get(name))
                for name, description in _SETTINGS.items()
            }
        )
        self._outputs = {output: self.advertise(output.topic, output.type_name) for output in LIDAR_OUTPUTS}

    def prepare(self) -> None:
        self._classifier = classifier = LidarClassifier(self._weights, self._device, self._settings)
        classes = ' '.join(classifier.class_names)
        self.health.note(device=classifier.device, classes=classes)
        self.get_logger().info(f'Running on {classifier.device}. Labels, from 0: {classes}')
        self.get_logger().info(f'Licence of the weights: {classifier.licence}')
        self.get_logger().info('Warming up. The first start compiles the kernels, which can take a minute or two.')
        classifier.warm_up()

    def process(self, header: Header, cloud: Cloud) -> None:
        scene = self._classifier(cloud.points)
        is_blind = self._check_returns(scene)
        for output, publisher in self._outputs.items():
            # From a blinded sensor, empty obstacles and objects would read as "all clear".
            if publisher is None or publisher.get_subscription_count() == 0 or (is_blind and output != LABELED):
                continue
            publisher.publish(output.build(new_ros_message, header, cloud, scene))
            if output == FILTERED and cloud.needs_float64:
                self.health.warn(
                    f'{self.input.topic} is in map coordinates, which the float32 of the obstacle cloud rounds. '
                    'Send clouds in the frame of the sensor or the vehicle.'
                )

    def _check_returns(self, scene: Scene) -> bool:
        """Report a cloud with few returns. True if it has points and not one of them is a return."""
        points, returns = len(scene.labels), np.count_nonzero(scene.obstacle | (scene.labels != NO_LABEL))
        self.health.note(points=points, valid_fraction=round(returns / max(points, 1), 3), objects=len(scene.objects))
        if points == 0:
            self.health.warn(f'{self.input.topic} sent an empty cloud.')
        elif returns == 0:
            self.health.fail(f'All {points} points on {self.input.topic} are zero or not finite: a sensor fault.')
        elif returns < _FEW_RETURNS * points:
            self.health.warn(f'Only {returns} of {points} points on {self.input.topic} are returns. Is it covered?')
        return points > 0 and returns == 0


if __name__ == '__main__':
    run(LidarClassifyNode)
