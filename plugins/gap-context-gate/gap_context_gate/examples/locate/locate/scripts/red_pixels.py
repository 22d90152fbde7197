"""The red pixels, within the region of interest if one has been chosen."""

from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from gap import NodeContext
from gap.types import BoundingBox2D, Mask


class RedPixels(TypedDict):
    mask: Mask


def run(ctx: NodeContext, rgb: NDArray[np.uint8], roi: BoundingBox2D | None) -> RedPixels:
    red = rgb[..., 1:].max(axis=2) < rgb[..., 0] * 0.5
    if roi:
        y, x = np.indices(red.shape)
        red &= (roi["x1"] <= x) & (x <= roi["x2"]) & (roi["y1"] <= y) & (y <= roi["y2"])
    return {"mask": red * np.uint8(255)}
