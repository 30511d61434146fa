"""The fixed points that distances are measured to."""

import numpy as np

from epkit_api import Array, Constant
from epkit_api.toolkit.support import storable
from epkit_cpu.plan.machine import Machine


@storable
def in_panels(machine: Machine, array: Array, points: Constant) -> None:
    """From [point, feature] to [panel, feature, point]."""
    panels, features, width = array.shape
    filled = np.pad(points.read(), ((0, panels * width - points.shape[0]), (0, 0)))
    array[...] = filled.reshape(panels, width, features).transpose(0, 2, 1)
