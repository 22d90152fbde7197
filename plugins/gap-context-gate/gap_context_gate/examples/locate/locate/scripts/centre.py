"""The centre of an upright object on the table: under the middle of its top, and half as high."""

from typing import TypedDict

import numpy as np

from gap import NodeContext
from gap.errors import PerceptionFailed
from gap.types import PointCloud, Vec3

TOP_LAYER_M = 0.003
LEAST_POINTS = 30


class Centre(TypedDict):
    position: Vec3


def run(ctx: NodeContext, cloud: PointCloud) -> Centre:
    points = cloud["points"]
    if len(points) < LEAST_POINTS:
        raise PerceptionFailed("The camera sees nothing red.")
    top = points[points[:, 2] > np.percentile(points[:, 2], 95) - TOP_LAYER_M]
    x, y, height = top.mean(axis=0).tolist()
    return {"position": {"x": x, "y": y, "z": height / 2}}
