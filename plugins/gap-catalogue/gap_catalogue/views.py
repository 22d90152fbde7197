"""Camera frames, prepared once for all the searches in them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

import attrs
import numpy as np

from gap_catalogue import kernels
from gap_catalogue.kernels import COLOUR, NORMAL, PLANE, POINT, TABLE_M, Array
from gap_core.errors import BadInput
from gap_core.types import CameraFrame, pose_to_matrix

MOST_FRAMES = 64
_SAMPLES_ACROSS = 320
_RANGE_M = 1.8


def moved(points: Array, pose: Array) -> Array:
    result: Array = points @ pose[:3, :3].T + pose[:3, 3]
    return result


def cells_of(points: Array, size_m: float) -> Array:
    """A number for the cube of a grid that each point lies in."""
    cells: Array = np.floor(points / size_m).astype(np.int64) @ np.array([1 << 40, 1 << 20, 1])
    return cells


def one_per_cell(points: Array, size_m: float) -> Array:
    """The index of the first point in each cube of a grid, in order."""
    return np.sort(np.unique(cells_of(points, size_m), return_index=True)[1])


def colour_features(rgb: Array) -> Array:
    """Brightness and hue, in units of what shading and lamps may change."""
    red, green, blue = np.moveaxis(rgb.astype(np.float32), -1, 0)
    total = red + green + blue
    a, b = (red - green) / (total + 30), 1.15 * ((red + green) / 2 - blue) / (total + 30)
    # Glare and shade change a strong colour's saturation much, and its hue little.
    scale = 13 / (1 + 3.5 * np.sqrt(a * a + b * b))
    return np.stack([np.log(total + 60) / 0.6, scale * a, scale * b], axis=-1)


_EQUAL = attrs.cmp_using(eq=np.array_equal)


@attrs.frozen(slots=False, unsafe_hash=False)
class View:
    """One camera frame. Views of equal frames are equal."""

    rgb: Array = attrs.field(eq=_EQUAL)
    depth: Array = attrs.field(eq=_EQUAL)
    lens: Array = attrs.field(eq=_EQUAL)
    """fx, fy, cx and cy."""
    pose: Array = attrs.field(eq=_EQUAL)

    def __hash__(self) -> int:
        return hash(self.depth[::16, ::16].tobytes())

    @classmethod
    def of(cls, frame: CameraFrame) -> View:
        try:
            rgb, depth = (
                np.array(frame["rgb"], np.uint8, order="C"),
                np.array(frame["depth"], np.float32, order="C"),
            )
            lens = np.asarray(frame["intrinsics"], float)[(0, 1, 0, 1), (0, 1, 2, 2)]
            pose = pose_to_matrix(frame["pose"])
        except (KeyError, TypeError, ValueError, IndexError) as fault:
            raise BadInput(
                "A frame needs rgb, depth, intrinsics and pose, as robot.get_observation gives them in "
                f"`cameras` ({type(fault).__name__}: {fault})."
            ) from fault
        if depth.ndim != 2 or not depth.size or rgb.shape != (*depth.shape, 3):
            raise BadInput(
                f"A frame's rgb is {rgb.shape} and its depth {depth.shape}. Give H x W x 3 and H x W."
            )
        if np.asarray(frame["depth"]).dtype.kind != "f":
            raise BadInput(
                "A frame's depth is in whole numbers. Give metres, as floats: divide millimetres by 1000."
            )
        if np.asarray(frame["rgb"]).dtype.kind == "f" and rgb.max() <= 1:
            raise BadInput("A frame's rgb goes from 0 to 1. Give 0 to 255.")
        if not (np.isfinite([*lens, *pose.flat]).all() and (lens[:2] > 0).all()):
            raise BadInput("A frame's pose and intrinsics must be finite, and its focal lengths above zero.")
        depth[~((depth > 0) & (depth < np.inf))] = 0
        return _first_seen(cls(rgb, depth, lens, pose))

    @property
    def stride(self) -> int:
        return int(np.ceil(max(self.depth.shape) / _SAMPLES_ACROSS))

    def surfaces(self, stride: int = 1) -> Array:
        """An image of world points, normals, RGB and depth errors. A pixel with no surface has a zero normal."""
        out = np.zeros((*self.depth[::stride, ::stride].shape, 10), np.float32)
        bordered = np.pad(self.depth, 2), np.pad(self.rgb, ((2, 2), (2, 2), (0, 0)))
        kernels.fit_surfaces(*bordered, self.lens, stride, out)
        rows, pose = out.reshape(-1, 10), self.pose.astype(np.float32)
        rows[:, POINT], rows[:, NORMAL] = moved(rows[:, POINT], pose), rows[:, NORMAL] @ pose[:3, :3].T
        return out

    @cached_property
    def sampled(self) -> tuple[Array, float]:
        """The samples that the kernels compare with, and the noise of depth at 1 m, which grows with its square."""
        samples = self.surfaces(self.stride)
        errors, depths = samples[::4, ::4, PLANE], self.depth[:: 4 * self.stride, :: 4 * self.stride]
        noise = 1.5 * np.median(errors[depths > 0] / depths[depths > 0] ** 2) if depths.any() else 0
        samples[..., COLOUR] = colour_features(samples[..., COLOUR])
        kernels.measure_planes(samples.reshape(-1, 10), samples.shape[1])
        _join_table(
            samples.reshape(-1, 10),
            0.0015 + 2 * noise * self.depth[:: self.stride, :: self.stride].ravel() ** 2,
        )
        return samples, float(noise)

    def project(self, points: Array) -> tuple[Array, Array]:
        """The pixel (x, y) of each world point, and how far behind the surface seen there it is; NaN out of view."""
        local = moved(points, np.linalg.inv(self.pose))
        pixels = local[:, :2] / np.maximum(local[:, 2:], 1e-6) * self.lens[:2] + self.lens[2:]
        inside = ((pixels > -0.5) & (pixels < np.array(self.depth.shape[::-1]) - 0.5)).all(axis=1)
        inside &= local[:, 2] > 0
        columns, rows = np.rint(pixels[inside]).astype(int).T
        behind = np.full(len(points), np.nan)
        behind[inside] = local[inside, 2] - self.depth[rows, columns]
        return pixels, behind


def _join_table(samples: Array, tolerances_m: Array) -> None:
    """Give the table's size also to the scraps of it that show between things, which pass for the tops of boxes."""
    level = np.flatnonzero(samples[:, 5] > 0.95)
    sizes, heights = samples[level, PLANE], samples[level, 2]
    for size in np.unique(sizes[sizes > TABLE_M]):
        on_table = np.abs(heights - np.median(heights[sizes == size])) < tolerances_m[level]
        samples[level[on_table], PLANE] = size


@lru_cache(maxsize=8)
def _first_seen(view: View) -> View:
    """The equal view that was made before, with the work that it has cached."""
    return view


def views_of(frames: Any) -> tuple[View, ...]:
    """From a frame, a list of frames, or an observation."""
    if isinstance(frames, Mapping):
        frames = frames.get("cameras", [frames])
    if not isinstance(frames, Sequence) or not 1 <= len(frames) <= MOST_FRAMES:
        raise BadInput(f"Give 1 to {MOST_FRAMES} frames, such as the `cameras` of robot.get_observation.")
    return tuple(map(View.of, frames))


class Scene:
    """Views of things that have not moved between them."""

    def __init__(self, views: Sequence[View], brightness_weight: float = 1.0) -> None:
        self.views = views
        lenses = [(*view.lens, *view.depth.shape[::-1], 1 / view.stride, view.sampled[1]) for view in views]
        self.cameras = kernels.Cameras(
            np.array([view.pose for view in views], np.float32),
            np.array(lenses, np.float32),
            _padded([view.depth for view in views]),
            _padded([view.sampled[0] for view in views]),
            brightness_weight,
        )

    def samples_round(self, points: Array, margin_m: float, most: int) -> tuple[Array, Array]:
        """Up to about `most` samples from each view, where it shows the points; and the noise of each."""
        kept, noises = [], []
        round_about = (points[:, None] + margin_m * np.vstack([np.eye(3), -np.eye(3)])).reshape(-1, 3)
        for view in self.views:
            (samples, noise), depth = view.sampled, view.depth[:: view.stride, :: view.stride]
            pixels = view.project(round_about)[0]
            pixels = (pixels / view.stride).clip(0, depth.shape[::-1]).astype(int)
            (left, top), (right, bottom) = pixels.min(axis=0), pixels.max(axis=0)
            step = 1 + int(np.sqrt((right - left) * (bottom - top) / most))
            window = slice(top, bottom, step), slice(left, right, step)
            kept.append(samples[window].reshape(-1, 10))
            noises.append(noise * depth[window].ravel() ** 2)
        return np.concatenate(kept), np.concatenate(noises)

    def seeds(self, spacing_m: float, widest_m: float) -> Array:
        """Samples about so far apart, but for those in wider planes or too far away to show such detail."""
        kept = []
        for view in self.views:
            samples, depth = view.sampled[0][::2, ::2], view.depth[:: 2 * view.stride, :: 2 * view.stride]
            near = depth < min(_RANGE_M, 0.27 * spacing_m * view.lens[0])
            kept.append(samples[near & (samples[..., PLANE] > 0) & (samples[..., PLANE] < widest_m)])
        seeds = np.concatenate(kept)
        # Those in the flattest regions come first, since their normals are the best.
        seeds = seeds[np.argsort(-seeds[:, PLANE], kind="stable")]
        return seeds[one_per_cell(seeds[:, POINT], spacing_m)]


scene_of = lru_cache(maxsize=2)(Scene)


def _padded(images: list[Array]) -> Array:
    stack = np.zeros((len(images), *np.max([image.shape for image in images], axis=0)), np.float32)
    for layer, image in zip(stack, images, strict=True):
        layer[: image.shape[0], : image.shape[1]] = image
    return stack
