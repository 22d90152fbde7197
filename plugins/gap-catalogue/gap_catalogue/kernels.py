"""The loops over pixels and poses, compiled. They are in one file because numba's cache watches only that.

A probe is a row of an item's point, normal, colour and role. A pose is a 4 x 4 matrix from the item to the world.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numba
import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
_Function = TypeVar("_Function", bound=Callable[..., Any])

POINT, NORMAL, COLOUR = slice(0, 3), slice(3, 6), slice(6, 9)
"""The columns of a probe, and of a sample of a view."""
ROLE = PLANE = 9
"""The last column: a probe's role, and the size of the plane that a sample lies in."""
SURFACE, OPTIONAL, EMPTY = 0, 1, 2
"""A probe must be there; may have moved or look otherwise; or lies past an edge, where no surface may be."""
UNSEEN, HIDDEN, MET, GRAZED, MISSING, OVERRUN = range(6)
"""What a camera says of a probe. It grazes one that it misses by only a pixel."""

SIGHTED = 0.1
"""The likeness above which what a camera sees at a probe is taken to be the item."""
TABLE_M = 0.6
"""A level plane that is wider is a table or a floor."""

_WORTH = (0.0, -0.03, -0.35, -0.35, -1.2, -2.0)
"""The evidence of each of those. A probe that is met gains up to 1 for its likeness."""
_SWEEP = 24
"""How many yaws are tried where a normal is too near the vertical to tell."""
_SHARE = 4
_SPINS = 5
"""How many turns round the normal a seed tries with each anchor, if the item may be tipped."""


class Cameras(NamedTuple):
    """Several views, padded to one size."""

    poses: Array
    lenses: Array
    """For each: fx, fy, cx, cy, width, height, samples to a pixel, and the noise of depth at 1 m."""
    depths: Array
    samples: Array
    brightness_weight: float
    """How much a difference in brightness counts, beside one in hue."""


def _kernel(function: _Function) -> _Function:
    compiled: _Function = numba.njit(nogil=True, cache=True, fastmath=True, error_model="numpy")(function)
    return compiled


def _leaf(function: _Function) -> _Function:
    """For what allocates nothing, and so needs no reference counts, which would cost more than its work."""
    options = {"fastmath": True, "error_model": "numpy", "_nrt": False, "forceinline": True}
    compiled: _Function = numba.njit(nogil=True, cache=True, **options)(function)
    return compiled


@_leaf
def fit_surfaces(depth: Array, rgb: Array, lens: Array, stride: int, out: Array) -> None:
    """Fit a plane round every `stride`-th pixel. Fill in the camera's point, normal, RGB and the fit's error.

    The images have a border of two empty pixels, so that the inner loops have fixed bounds and unroll.
    """
    fx, fy, cx, cy = lens[0], lens[1], lens[2], lens[3]
    for row in range(0, depth.shape[0] - 4, stride):
        for column in range(0, depth.shape[1] - 4, stride):
            depths, colours = depth[row:, column:], rgb[row:, column:]
            z = depths[2, 2]
            if z <= 0:
                continue
            n = su = sv = suu = suv = svv = 0
            sw = suw = svw = np.float32(0)
            red = green = blue = near = 0
            # A steeper step is the edge of something else.
            steps = z * 0.002, z * (0.002 + 3 / fx), z * (0.002 + 6 / fx)
            for v in range(-2, 3):
                for u in range(-2, 3):
                    w, ring = depths[v + 2, u + 2] - z, max(abs(u), abs(v))
                    if abs(w) <= steps[ring]:
                        n, su, sv, sw = n + 1, su + u, sv + v, sw + w
                        suu, suv, svv = suu + u * u, suv + u * v, svv + v * v
                        suw, svw = suw + np.float32(u) * w, svw + np.float32(v) * w
                        if ring * z < 0.0025 * fx:
                            red += colours[v + 2, u + 2, 0]
                            green += colours[v + 2, u + 2, 1]
                            blue += colours[v + 2, u + 2, 2]
                            near += 1
            uu, uv, vv = suu - su * su / n, suv - su * sv / n, svv - sv * sv / n
            uw, vw = suw - su * sw / n, svw - sv * sw / n
            determinant = uu * vv - uv * uv
            if determinant < 1:
                continue
            du, dv = (uw * vv - vw * uv) / determinant, (vw * uu - uw * uv) / determinant
            nx, ny, nz = du * fx, dv * fy, -z - du * (column - cx) - dv * (row - cy)
            length = math.sqrt(nx * nx + ny * ny + nz * nz)
            sample = out[row // stride, column // stride]
            sample[0], sample[1], sample[2] = (column - cx) / fx * z, (row - cy) / fy * z, z
            sample[3], sample[4], sample[5] = nx / length, ny / length, nz / length
            sample[6], sample[7], sample[8] = red / near, green / near, blue / near
            sample[9] = abs(sw - du * su - dv * sv) / n


@_leaf
def _dot(a: Array, i: int, b: Array, j: int) -> float:
    product: float = a[i] * b[j] + a[i + 1] * b[j + 1] + a[i + 2] * b[j + 2]
    return product


@_kernel
def measure_planes(samples: Array, width: int) -> None:
    """Give each sample of an image, flattened, the size of the flat region that it lies in."""
    queue, taken = np.empty(len(samples), np.int64), np.zeros(len(samples), np.bool_)
    total = np.empty(6, np.float32)
    for first in range(len(samples)):
        if taken[first]:
            continue
        queue[0], taken[first], done, count, size = first, True, 0, 1, 0.0
        for k in range(6):
            total[k] = samples[first, k]
        while done < count:
            here = queue[done]
            done += 1
            length = math.sqrt(_dot(total, 3, total, 3))
            for there in (here - width, here - 1, here + 1, here + width):
                if not 0 <= there < len(samples) or taken[there] or abs(there % width - here % width) > 1:
                    continue
                other = samples[there]
                off_plane = abs(_dot(other, 0, total, 3) - _dot(total, 0, total, 3) / count)
                if _dot(other, 3, total, 3) > 0.95 * length and off_plane < 0.004 * length:
                    queue[count], taken[there] = there, True
                    count += 1
                    apart = 0.0
                    for k in range(3):
                        apart += (other[k] - samples[first, k]) ** 2
                        total[k] += other[k]
                        total[k + 3] += other[k + 3]
                    size, length = max(size, apart), math.sqrt(_dot(total, 3, total, 3))
        for k in range(count):
            samples[queue[k], PLANE] = math.sqrt(size)


@_leaf
def _colour_likeness(a: Array, b: Array, weight: float) -> float:
    likeness: float = 1 / (1 + weight * (a[6] - b[6]) ** 2 + (a[7] - b[7]) ** 2 + (a[8] - b[8]) ** 2)
    return likeness


@_leaf
def _compare(
    cameras: Cameras, view: int, probe: Array, pose: Array, tolerance_m: float, widest_m: float
) -> tuple[int, float, float]:
    """What one camera says of a probe; its likeness, if it is met; and the depth seen over the depth expected."""
    camera, lens = cameras.poses[view], cameras.lenses[view]
    x = _dot(pose[0], 0, probe, 0) + pose[0, 3] - camera[0, 3]
    y = _dot(pose[1], 0, probe, 0) + pose[1, 3] - camera[1, 3]
    z = _dot(pose[2], 0, probe, 0) + pose[2, 3] - camera[2, 3]
    nx, ny, nz = _dot(pose[0], 0, probe, 3), _dot(pose[1], 0, probe, 3), _dot(pose[2], 0, probe, 3)
    ahead = camera[0, 2] * x + camera[1, 2] * y + camera[2, 2] * z
    facing = -(nx * x + ny * y + nz * z)
    if ahead < 0.02 or facing < 0.15 * ahead:
        return UNSEEN, 0.0, 0.0
    u = (camera[0, 0] * x + camera[1, 0] * y + camera[2, 0] * z) / ahead * lens[0] + lens[2] + 0.5
    v = (camera[0, 1] * x + camera[1, 1] * y + camera[2, 1] * z) / ahead * lens[1] + lens[3] + 0.5
    if not (1 <= u < lens[4] - 1 and 1 <= v < lens[5] - 1):
        return UNSEEN, 0.0, 0.0
    depth = cameras.depths[view, int(v), int(u)]
    if depth <= 0:
        return UNSEEN, 0.0, 0.0
    ratio = depth / ahead
    behind = (ratio - 1) * max(facing, 0.4 * ahead) / (tolerance_m + 2 * lens[7] * depth * depth)
    if abs(behind) >= 1 and probe[ROLE] != SURFACE:
        return UNSEEN, 0.0, ratio
    sample = cameras.samples[view, int(v * lens[6]), int(u * lens[6])]
    if behind <= -1:
        under_table = sample[PLANE] > max(TABLE_M, widest_m) and sample[5] > 0.95
        return MISSING if under_table else HIDDEN, 0.0, ratio
    if behind >= 1:
        image, row, column = cameras.depths[view], int(v), int(u)
        nearest = min(
            image[row - 1, column], image[row + 1, column], image[row, column - 1], image[row, column + 1]
        )
        return GRAZED if nearest < min(ahead + tolerance_m, depth - tolerance_m) else MISSING, 0.0, ratio
    aligned = min(1.0, max(0.0, 2 * (nx * sample[3] + ny * sample[4] + nz * sample[5]) - 0.8))
    colour = _colour_likeness(probe, sample, cameras.brightness_weight)
    likeness = (1 - behind * behind) * aligned * colour
    if probe[ROLE] == EMPTY:
        return OVERRUN if likeness > 0.4 else UNSEEN, 0.0, ratio
    if behind < -0.4 and colour < 0.5:  # Something thin lies on it.
        return HIDDEN, 0.0, ratio
    if sample[PLANE] > widest_m:
        likeness = 0.0
    return UNSEEN if probe[ROLE] == OPTIONAL and likeness < 0.5 else MET, likeness, ratio


@_leaf
def _weigh(
    cameras: Cameras, probes: Array, pose: Array, tolerance_m: float, widest_m: float, pace: float
) -> float:
    """The evidence for a pose. It gives up once that falls well behind `pace` for each probe."""
    total = 0.0
    for index in range(len(probes)):
        for view in range(len(cameras.poses)):
            verdict, likeness, _ = _compare(cameras, view, probes[index], pose, tolerance_m, widest_m)
            total += _WORTH[verdict] + (1 - _WORTH[MET]) * likeness
        if pace > 0 and total < pace * (index - 4) - 1.6:
            return -1e9
    return total


@_kernel
def weigh(cameras: Cameras, probes: Array, poses: Array, tolerance_m: float, widest_m: float) -> Array:
    """The evidence for each of some poses."""
    totals = np.empty(len(poses))
    for index in range(len(poses)):
        totals[index] = _weigh(cameras, probes, poses[index], tolerance_m, widest_m, 0.0)
    return totals


@_kernel
def observe(cameras: Cameras, probes: Array, pose: Array, tolerance_m: float, widest_m: float) -> Array:
    """For each view and probe: the verdict, the likeness, and the depth seen over the depth expected."""
    out = np.empty((3, len(cameras.poses), len(probes)), np.float32)
    for view in range(len(cameras.poses)):
        for index in range(len(probes)):
            verdict, likeness, ratio = _compare(cameras, view, probes[index], pose, tolerance_m, widest_m)
            out[0, view, index], out[1, view, index], out[2, view, index] = verdict, likeness, ratio
    return out


@_kernel
def misfit(cameras: Cameras, probes: Array, pose: Array, tolerance_m: float, widest_m: float) -> Array:
    """The normal equations of point-to-plane ICP, in the item's frame. A row is a turn, a shift and the error."""
    sums, row = np.zeros((7, 7)), np.empty(7)
    for view in range(len(cameras.poses)):
        eye = np.zeros(3)
        for axis in range(3):
            for k in range(3):
                eye[axis] += pose[k, axis] * (cameras.poses[view, k, 3] - pose[k, 3])
        for index in range(len(probes)):
            probe = probes[index]
            _, likeness, ratio = _compare(cameras, view, probe, pose, tolerance_m, widest_m)
            if likeness <= SIGHTED:
                continue
            x, y, z, nx, ny, nz = probe[0], probe[1], probe[2], probe[3], probe[4], probe[5]
            row[0], row[1], row[2] = y * nz - z * ny, z * nx - x * nz, x * ny - y * nx
            row[3], row[4], row[5] = nx, ny, nz
            row[6] = (ratio - 1) * (_dot(probe, 0, probe, 3) - _dot(eye, 0, probe, 3))
            weight = 1 / (1 + (3 * row[6] / tolerance_m) ** 2)
            for i in range(7):
                for j in range(7):
                    sums[i, j] += weight * row[i] * row[j]
    return sums


@_leaf
def _try(
    cameras: Cameras,
    seed: Array,
    anchor: Array,
    pose: Array,
    probes: Array,
    tolerance_m: float,
    widest_m: float,
    best: Array,
    best_total: float,
) -> float:
    """Shift a pose to put the anchor on the seed, and keep it in `best` if it is better. Gives the best evidence."""
    for axis in range(3):
        pose[axis, 3] = seed[axis] - _dot(pose[axis], 0, anchor, 0)
    total = _weigh(cameras, probes, pose, tolerance_m, widest_m, max(0.05, 0.8 * best_total / len(probes)))
    if total <= best_total:
        return best_total
    for k in range(16):
        best[k // 4, k % 4] = pose[k // 4, k % 4]
    return total


@_kernel
def propose(
    cameras: Cameras,
    seeds: Array,
    anchors: Array,
    probes: Array,
    is_round: bool,
    tolerance_m: float,
    widest_m: float,
    poses: Array,
) -> Array:
    """For each seed, a sample of the scene, fill in the best upright pose that puts a like anchor on it."""
    totals, pose = np.zeros(len(seeds)), np.zeros((4, 4), np.float32)
    pose[2, 2] = pose[3, 3] = 1
    for index in range(len(seeds)):
        seed = seeds[index]
        level = math.sqrt(seed[3] ** 2 + seed[4] ** 2)
        for number in range(len(anchors)):
            anchor = anchors[number]
            own_level = math.sqrt(anchor[3] ** 2 + anchor[4] ** 2)
            if level * own_level + seed[5] * anchor[5] < 0.965:
                continue
            if _colour_likeness(seed, anchor, cameras.brightness_weight) < 0.4:
                continue
            yaw = math.atan2(
                anchor[3] * seed[4] - anchor[4] * seed[3], anchor[3] * seed[3] + anchor[4] * seed[4]
            )
            steep = min(level, own_level) < 0.3
            # A level face has many seeds and many anchors, so each pair need try only a share of the yaws.
            first = (index + number) % _SHARE if steep else 0
            for turn in range(first, _SWEEP if steep and not is_round else 1, _SHARE):
                angle = (0.0 if steep and is_round else yaw) + turn * 2 * math.pi / _SWEEP
                cos, sin = math.cos(angle), math.sin(angle)
                pose[0, 0], pose[0, 1], pose[1, 0], pose[1, 1] = cos, -sin, sin, cos
                totals[index] = _try(
                    cameras, seed, anchor, pose, probes, tolerance_m, widest_m, poses[index], totals[index]
                )
    return totals


@_kernel
def _axes_round(samples: Array) -> Array:
    """For each sample, the rotation whose third column is its normal."""
    axes = np.empty((len(samples), 3, 3), np.float32)
    for index in range(len(samples)):
        x, y, z = samples[index, 3], samples[index, 4], samples[index, 5]
        sign = math.copysign(1, z)
        a, out = -1 / (sign + z), axes[index]
        out[0, 0], out[1, 0], out[2, 0] = 1 + sign * x * x * a, sign * x * y * a, -sign * x
        out[0, 1], out[1, 1], out[2, 1] = x * y * a, sign + y * y * a, -y
        out[0, 2], out[1, 2], out[2, 2] = x, y, z
    return axes


@_kernel
def propose_tipped(
    cameras: Cameras,
    seeds: Array,
    anchors: Array,
    probes: Array,
    tolerance_m: float,
    widest_m: float,
    poses: Array,
) -> Array:
    """As `propose`, for poses any way up: the two normals agree, and the item spins round them."""
    totals, pose = np.zeros(len(seeds)), np.zeros((4, 4), np.float32)
    pose[3, 3] = 1
    seed_axes, anchor_axes = _axes_round(seeds), _axes_round(anchors)
    for index in range(len(seeds)):
        seed, axes = seeds[index], seed_axes[index]
        for number in range(len(anchors)):
            anchor, own = anchors[number], anchor_axes[number]
            if _colour_likeness(seed, anchor, cameras.brightness_weight) < 0.6:
                continue
            for turn in range(_SPINS):
                # The golden ratio gives each pair other spins than its neighbours have.
                angle = (turn + 0.618034 * (index + number)) * 2 * math.pi / _SPINS
                cos, sin = math.cos(angle), math.sin(angle)
                for i in range(3):
                    x, y = cos * axes[i, 0] + sin * axes[i, 1], cos * axes[i, 1] - sin * axes[i, 0]
                    for j in range(3):
                        pose[i, j] = x * own[j, 0] + y * own[j, 1] + axes[i, 2] * own[j, 2]
                totals[index] = _try(
                    cameras, seed, anchor, pose, probes, tolerance_m, widest_m, poses[index], totals[index]
                )
    return totals
