"""The flow's image and arrows side by side, as RViz shows them, with the colour wheel."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from point_perception.formats.flow_messages import wheel_colors


def save_flow_picture(path: Path, image: Any, markers: Any, title: str) -> None:
    """From the messages of the topics `image` and `markers`."""
    figure = Figure((16, 7), dpi=100, facecolor='#0d1017', layout='constrained')
    figure.suptitle(f'{title}: normal flow', color='white', size=18)
    pixels, arrows, wheel = figure.subplots(1, 3, width_ratios=(7, 7, 1))
    pixels.imshow(np.reshape(image.data, (image.height, image.width, 3)), interpolation='antialiased')
    (marker,) = markers.markers
    lines = np.reshape([(point.x, point.y) for point in marker.points], (-1, 2, 2))
    arrows.add_collection(LineCollection(list(lines), colors=[(c.r, c.g, c.b) for c in marker.colors[::2]]))
    arrows.set(aspect='equal', xmargin=0, ymargin=0)
    arrows.autoscale()
    arrows.invert_yaxis()
    places = np.mgrid[-1:1:200j, -1:1:200j][::-1].reshape(2, -1).T
    radius = np.hypot(*places.T)[:, None]
    wheel.imshow(np.c_[wheel_colors(places / radius * 1000**radius), radius < 1].reshape(200, 200, 4))
    wheel.set_title('Direction;\n1 to 1000 px/s', color='white', size=10)
    for axes in (pixels, arrows, wheel):
        axes.set_axis_off()
    figure.savefig(path)
