"""Whether an object has the colour and the shape that a query's words name. Other words name nothing."""

import colorsys

import numpy as np
from numpy.typing import NDArray

from gap.types import OrientedBoundingBox, pose_to_matrix

HUES_DEG = {
    "red": (-20, 20),
    "orange": (20, 50),
    "brown": (15, 40),
    "yellow": (35, 75),
    "green": (75, 165),
    "teal": (150, 190),
    "cyan": (150, 190),
    "blue": (185, 250),
    "purple": (250, 320),
    "violet": (250, 320),
    "pink": (300, 345),
}
GREYS = {"white", "grey", "gray", "black"}
GREY_SATURATION = 0.3
SHAPES = {
    "ball": {"ball", "sphere"},
    "cylinder": {"cylinder", "can"},
    "box": {"box", "cube", "block", "brick"},
}
CORNER_REACH = 1.12
"""In half sizes from the upright axis, a round footprint reaches 1 and a corner nearly 1.4."""


def has_named_colour(colours: NDArray[np.float32], words: list[str]) -> bool:
    hue, saturation, _ = colorsys.rgb_to_hsv(*np.median(colours, axis=0))
    hued = {name for name, (low, high) in HUES_DEG.items() if (360 * hue - low) % 360 <= high - low}
    named = {*HUES_DEG, *GREYS}.intersection(words)
    return not named or bool(named & (GREYS if saturation < GREY_SATURATION else hued))


def has_named_shape(
    points: NDArray[np.float32], box: OrientedBoundingBox, table_z: float, words: list[str]
) -> bool:
    named = [shape for shape, names in SHAPES.items() if names.intersection(words)]
    return not named or shape_of(points, box, table_z) in named


def shape_of(points: NDArray[np.float32], box: OrientedBoundingBox, table_z: float) -> str:
    """Which upright solid the points lie on, taking it to stand on the table and to fill the box."""
    frame = pose_to_matrix({"position": box["center"], "rotation": box["orientation"]})
    half_height = (box["center"]["z"] + box["extent"]["z"] - table_z) / 2
    frame[2, 3] = table_z + half_height
    half_sizes = box["extent"]["x"], box["extent"]["y"], half_height
    x, y, z = np.abs((points - frame[:3, 3]) @ frame[:3, :3] / half_sizes).T
    from_axis = np.hypot(x, y)
    if np.percentile(from_axis, 99.5) > CORNER_REACH:
        return "box"
    # Each of these is the same all over its own solid's surface.
    return "ball" if np.hypot(from_axis, z).std() < np.maximum(from_axis, z).std() else "cylinder"
