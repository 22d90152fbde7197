"""The `vision.*` tools. torch and the models load at the first call."""

import re
import reprlib
import sys
from collections.abc import Mapping
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from gap_core.errors import ToolError
from gap_core.tools import tool
from gap_core.types import BoundingBox2D, Mask

DETECT, SEGMENT = "vision.detect", "vision.segment_box"
_SHARE_OF_BEST = 0.3
_SAME_OBJECT_IOU = 0.5
_CORNERS = ("x1", "y1", "x2", "y2")


class Detection(TypedDict):
    box: BoundingBox2D
    label: str
    score: float


class Detections(TypedDict):
    detections: list[Detection]


class Masks(TypedDict):
    masks: list[Mask]
    scores: list[float]


@tool(name=DETECT, tags=("perception",), external=True)
def detect(image: NDArray[np.uint8], query: str, min_score: float = 0.01) -> Detections:
    """The boxes in an image that best fit a short phrase, best first."""
    rgb = _rgb(DETECT, image)
    if not isinstance(query, str) or not re.search(r"\w", query):
        raise ToolError(DETECT, f'query must name an object, as "red cube" does, not {reprlib.repr(query)}.')
    if not _is_finite(min_score) or not 0 <= min_score <= 1:
        raise ToolError(DETECT, f"min_score must be a number from 0 to 1, not {reprlib.repr(min_score)}.")
    from gap_vision.models import Detector

    # The model was trained on captions, and finds more when asked with one.
    name = re.sub(r"^(a photo of )?(an? |the )?", "", " ".join(query.lower().split())).rstrip(".")
    with Detector.in_use(DETECT) as detector:
        boxes, scores = detector.score_boxes(rgb, f"a photo of a {name}")

    # Right answers score from 0.01 to 0.6, depending on the phrase, so the cut follows the best score.
    left = np.flatnonzero(scores >= max(min_score, scores.max() * _SHARE_OF_BEST))
    detections: list[Detection] = []
    while len(left):
        best = left[scores[left].argmax()]
        x1, y1, x2, y2 = boxes[best].tolist()
        box: BoundingBox2D = {"x1": x1, "y1": y1, "x2": x2, "y2": y2}
        detections.append({"box": box, "label": query, "score": float(scores[best])})
        left = left[(left != best) & ~_same_object(boxes[best], boxes[left])]
    return {"detections": detections}


@tool(name=SEGMENT, tags=("perception",), external=True)
def segment_box(image: NDArray[np.uint8], box: BoundingBox2D | list[float]) -> Masks:
    """Three masks of the object in a box, best first."""
    rgb = _rgb(SEGMENT, image)
    corners = _corners_inside(box, rgb)
    from gap_vision.models import Segmenter

    with Segmenter.in_use(SEGMENT) as segmenter:
        masks, scores = segmenter.outline(rgb, corners)
    order = np.argsort(-scores)
    return {"masks": list(masks[order].astype(np.uint8) * 255), "scores": scores[order].tolist()}


def _is_finite(value: object) -> bool:
    value = value.item() if isinstance(value, np.generic) else value
    return isinstance(value, int | float) and abs(value) <= sys.float_info.max


def _rgb(tool_name: str, image: object) -> NDArray[np.uint8]:
    wanted = "image must be H x W x 3 whole numbers from 0 to 255"
    try:
        pixels = np.asarray(image)
    except ValueError as error:
        raise ToolError(tool_name, f"{wanted}, but its rows differ in length.") from error
    if pixels.shape[2:] != (3,) or not pixels.size or pixels.dtype.kind not in "iu":
        raise ToolError(tool_name, f"{wanted}, but it is {pixels.dtype} with the shape {pixels.shape}.")
    if pixels.min() < 0 or pixels.max() > 255:
        raise ToolError(tool_name, f"{wanted}, but it runs from {pixels.min()} to {pixels.max()}.")
    return pixels.astype(np.uint8)


def _corners_inside(box: Any, rgb: NDArray[np.uint8]) -> list[float]:
    given = [box.get(key) for key in _CORNERS] if isinstance(box, Mapping) else box
    if not np.iterable(given) or [_is_finite(each) for each in given] != [True] * 4:
        raise ToolError(SEGMENT, f"box must hold the numbers x1, y1, x2 and y2, not {reprlib.repr(box)}.")
    height, width, _ = rgb.shape
    corners: list[float] = np.clip(np.array(list(given), float), 0, [width, height] * 2).tolist()
    x1, y1, x2, y2 = corners
    if x2 - x1 < 1 or y2 - y1 < 1:
        raise ToolError(
            SEGMENT,
            f"box {reprlib.repr(box)} covers no pixel of the {width} x {height} image. "
            "Give it in pixels, with x1 < x2 and y1 < y2.",
        )
    return corners


def _same_object(box: NDArray[Any], others: NDArray[Any]) -> NDArray[np.bool_]:
    shared = (np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])).clip(0).prod(axis=1)
    both = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(axis=1)
    return np.asarray(shared > (both - shared) * _SAME_OBJECT_IOU)
