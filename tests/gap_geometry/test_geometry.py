import json
import math
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from gap_core.errors import PerceptionFailed, ToolError
from gap_core.types import pose_to_matrix
from gap_geometry import tools as geometry
from gap_geometry.plugin import gap_tools

pytestmark = pytest.mark.filterwarnings("error")
quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 2**32)

K = np.array([[100.0, 0, 2], [0, 50, 1], [0, 0, 1]])
DOWN = {"w": 0, "x": 1, "y": 0, "z": 0}
OVERHEAD = {"position": {"x": 0.5, "y": 0, "z": 3}, "rotation": DOWN}
DEPTH = np.full((3, 4), 2, np.float32)


def xyz(vector):
    return [vector[key] for key in "xyz"]


def box(extent, yaw_deg=0, roll_deg=0, center=(0.4, 0.1, 0.5)):
    quaternion = Rotation.from_euler("xz", [roll_deg, yaw_deg], degrees=True).as_quat()
    return {
        "center": dict(zip("xyz", center, strict=True)),
        "extent": dict(zip("xyz", extent, strict=True)),
        "orientation": dict(zip("xyzw", quaternion, strict=True)),
    }


def frame_of(obb):
    return pose_to_matrix({"position": obb["center"], "rotation": obb["orientation"]})


def fit(points):
    return geometry.compute_obb({"points": points})["obb"]


def filtered(points, **options):
    return geometry.filter_noise({"points": points}, **options)["points"]["points"]


def turn_deg(pose):
    matrix = pose_to_matrix(pose)
    assert matrix[:3, 2] == pytest.approx([0, 0, -1])
    return math.degrees(math.atan2(matrix[1, 0], matrix[0, 0]))


def test_the_pack_offers_typed_and_tagged_tools():
    (pack,) = gap_tools()
    tools = {each.name.removeprefix("geometry."): each for each in pack.load()}
    assert len(tools) == 13
    assert all(each.summary and each.signature.returns.kind == "record" for each in tools.values())
    assert all(p.shape.kind != "any" for each in tools.values() for p in each.signature.parameters.values())
    assert (tools["compute_obb"].tags, tools["compute_drop_position"].tags) == (
        ("perception",),
        ("planning",),
    )
    assert tools["compute_obb"].signature.returns.part("obb").name == "OrientedBoundingBox"


def test_libraries_load_only_when_needed():
    code = (
        "import sys, gap_geometry.plugin as p; assert 'numpy' not in sys.modules;"
        "p.gap_tools()[0].load(); assert 'scipy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_pixels_without_a_valid_depth_give_no_points():
    depth = [[0, math.nan, math.inf], [-1, None, 2], [4, -math.inf, 0]]
    points = geometry.depth_to_point_cloud(depth, K.tolist())["points"]["points"]
    assert points.dtype == np.float32
    np.testing.assert_allclose(points, [[0, 0, 2], [-0.08, 0.08, 4]], atol=1e-7)


@pytest.mark.parametrize("on", [True, 1, 255])
def test_a_mask_and_a_pixel_give_the_same_world_point(on):
    mask = np.zeros((3, 4), type(on))
    mask[2, 3] = on
    points = geometry.mask_to_world_points(mask, DEPTH, K, OVERHEAD)["points"]["points"]
    np.testing.assert_allclose(points, [[0.52, -0.04, 1]], atol=1e-7)
    point = geometry.pixel_to_world_point(3, 2, DEPTH, K, OVERHEAD)["point"]
    assert xyz(point) == pytest.approx([0.52, -0.04, 1])


def test_a_skewed_lens_is_undone_too():
    lens = np.array([[100, 7, 2], [0, 50, 1], [0, 0, 1]])
    points = geometry.depth_to_point_cloud(DEPTH, lens)["points"]["points"]
    np.testing.assert_allclose((points @ lens.T / 2)[:, 1::-1], list(np.ndindex(3, 4)), atol=1e-5)


@pytest.mark.parametrize("reading", [0, math.nan, math.inf])
def test_a_pixel_without_depth_is_a_perception_failure(reading):
    with pytest.raises(PerceptionFailed, match=r"no depth at the pixel \(0, 0\)"):
        geometry.pixel_to_world_point(0, 0, [[reading]], K, OVERHEAD)


def test_an_empty_mask_gives_an_empty_cloud_and_then_no_box():
    cloud = geometry.mask_to_world_points(np.zeros((3, 4)), DEPTH, K, OVERHEAD)["points"]
    assert geometry.filter_noise(cloud)["points"]["points"].shape == (0, 3)
    with pytest.raises(PerceptionFailed, match="has 0"):
        geometry.filter_and_compute_obb(cloud)


def block_on_a_table():
    """Seen from OVERHEAD, the table is at z = 1, and a red block on it is 5 cm high."""
    depth, rgb = np.full((30, 40), 2, np.float32), np.zeros((30, 40, 3), np.uint8)
    depth[1, 2], rgb[1, 2] = 1.95, (255, 0, 0)
    depth[5, 5:9] = 1.5, 0, math.nan, math.inf
    return {"rgb": rgb, "depth": depth, "intrinsics": K, "pose": OVERHEAD}


def test_what_stands_on_the_table_comes_from_every_camera_with_its_colours():
    camera = block_on_a_table()
    beside = {**camera, "pose": {**OVERHEAD, "position": {"x": 0.6, "y": 0, "z": 3}}}
    found = geometry.points_above_table([camera, beside], [0.01, 0.2])
    assert found["table_z"] == 1
    np.testing.assert_allclose(found["points"]["points"], [[0.5, 0, 1.05], [0.6, 0, 1.05]], atol=1e-6)
    assert found["points"]["colors"].tolist() == [[1, 0, 0]] * 2
    cropped = geometry.points_above_table([camera, beside], [0.01, 0.2], x_range=[0.55, 9])["points"]
    assert cropped["points"][:, 0] == pytest.approx([0.6])


@pytest.mark.parametrize("depth", [np.zeros((30, 40)), np.linspace(1, 2, 1200).reshape(30, 40)])
def test_with_no_level_surface_in_sight_there_is_no_table(depth):
    with pytest.raises(PerceptionFailed, match="no level table"):
        geometry.points_above_table([{**block_on_a_table(), "depth": depth}], [0.01, 0.2])


@pytest.mark.parametrize("transform", [OVERHEAD, pose_to_matrix(OVERHEAD).tolist()])
def test_a_transform_moves_points_and_keeps_colours(transform):
    cloud = {"points": np.float32([[1, 2, 3]]), "colors": [[0, 0.5, 1]]}
    moved = geometry.transform_points(cloud, transform)["points"]
    assert (moved["points"].tolist(), moved["colors"].tolist()) == ([[1.5, -2, 0]], [[0, 0.5, 1]])
    assert cloud["points"].tolist() == [[1, 2, 3]]


@settings(quick, max_examples=150)
@given(seeds, st.integers(1, 300), st.integers(1, 12), st.sampled_from([0.5, 1, 1.5, 2, 3]), st.booleans())
def test_noise_is_what_dbscan_defines(seed, count, min_samples, eps, on_lattice):
    points = np.random.default_rng(seed).normal(0, [3, 3, 1], (count, 3)).astype(np.float32)
    points = points.round() if on_lattice else points  # Duplicates, and neighbours at exactly eps.
    near = cdist(points, points) <= eps
    keep = near[:, near.sum(axis=1) >= min_samples].any(axis=1)
    expected = points[keep] if keep.any() else points
    np.testing.assert_array_equal(filtered(points, eps=eps, min_samples=min_samples), expected)


def test_colours_follow_their_points_past_noise_and_gaps():
    points = [[9, 9, 9], [0, 0, 0], [math.nan, 0, 0], [0, 0, 0.001], [3e38, 0, 0]]
    colors = [[index] * 3 for index in range(5)]
    kept = geometry.filter_noise({"points": points, "colors": colors}, min_samples=2)["points"]
    assert kept["colors"][:, 0].tolist() == [1, 3]


@pytest.mark.parametrize("spread", [0, 0.001, 0.05])
def test_a_dense_full_frame_is_filtered_in_bounded_memory(spread):
    points = np.random.default_rng(0).uniform(0, spread, (640 * 480, 3)).astype(np.float32)
    points[7] = 1
    tracemalloc.start()
    try:
        kept = filtered(points)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(kept, np.delete(points, 7, axis=0))
    assert peak_bytes < 100e6


@quick
@given(seeds, st.integers(4, 60))
def test_a_box_holds_every_point_and_no_other_yaw_is_tighter(seed, count):
    random = np.random.default_rng(seed)
    points = (random.normal(size=(count, 3)) @ random.normal(size=(3, 3)) + 5).astype(np.float32)
    obb = fit(points)
    matrix, extent = frame_of(obb), np.array(xyz(obb["extent"]))
    assert np.abs((points - matrix[:3, 3]) @ matrix[:3, :3]).max(axis=0) == pytest.approx(extent)
    turned = np.outer(points[:, :2] @ [1, 1j], np.exp(1j * np.linspace(0, np.pi / 2, 900)))
    areas = np.ptp(turned.real, axis=0) * np.ptp(turned.imag, axis=0)
    assert 4 * extent[0] * extent[1] <= areas.min() * 1.01


@pytest.mark.parametrize("yaw_deg", range(-40, 41, 10))
def test_two_faces_of_a_box_give_its_true_yaw(yaw_deg):
    corners = [[x, y, z] for x, y in [(0, 0), (0.06, 0), (0, 0.04)] for z in (0, 0.02)]
    obb = fit(Rotation.from_euler("z", yaw_deg, degrees=True).apply(corners))
    assert xyz(obb["extent"]) == pytest.approx([0.03, 0.02, 0.01], abs=1e-6)
    assert 2 * math.degrees(math.asin(obb["orientation"]["z"])) == pytest.approx(yaw_deg, abs=1e-3)


@pytest.mark.parametrize(
    ("step", "extent"), [((0, 0, 0), [0, 0, 0]), ((0, 0, 1), [0, 0, 2]), ((4, 3, 0), [10, 0, 0])]
)
def test_a_dot_or_a_line_gives_a_thin_box(step, extent):
    obb = fit(np.outer([2, 0, 4, 1, 3], step) + 1)
    assert xyz(obb["extent"]) == pytest.approx(extent, abs=1e-9)
    assert xyz(obb["center"]) == pytest.approx(2 * np.array(step) + 1)


def test_a_stray_point_does_not_stretch_a_filtered_box():
    points = np.vstack([np.mgrid[:11, :6, :3].reshape(3, -1).T * 0.002, [1, 1, 1]])
    obb = json.loads(json.dumps(geometry.filter_and_compute_obb({"points": points})["obb"]))
    assert xyz(obb["extent"]) == pytest.approx([0.01, 0.005, 0.002])


@quick
@given(st.floats(-360, 360), st.sampled_from([0, 1]))
def test_fingers_close_across_the_narrow_side_with_the_smallest_turn(yaw_deg, narrow):
    obb = box([*np.roll([0.01, 0.05], narrow), 0.03], yaw_deg)
    candidates = geometry.top_down_grasp_candidates(obb)["candidates"]
    for pose in candidates["poses"]:
        assert abs(pose_to_matrix(pose)[:3, 1] @ frame_of(obb)[:3, narrow]) == pytest.approx(1)
    assert abs(turn_deg(candidates["poses"][0])) <= 90 + 1e-9
    assert candidates["scores"] == sorted(candidates["scores"], reverse=True)


def test_a_near_cube_is_grasped_by_the_nearer_faces():
    poses = geometry.top_down_grasp_candidates(box([0.02, 0.0203, 0.02], 10))["candidates"]["poses"]
    assert [turn_deg(pose) for pose in poses] == pytest.approx([10, -80, 100, -170])


@pytest.mark.parametrize(
    ("half_height", "z_offset", "z"),
    [(0.05, 0, 0.55), (0.05, -0.04, 0.51), (0.05, 0.1, 0.65), (0.02, -0.04, 0.49), (0.002, -1, 0.5)],
)
def test_fingertips_stay_above_the_bottom(half_height, z_offset, z):
    pose = geometry.top_down_grasp_from_obb(box([0.03, 0.02, half_height]), z_offset)["pose"]
    assert xyz(pose["position"]) == pytest.approx([0.4, 0.1, z])
    assert pose["rotation"] == DOWN


def test_a_box_on_its_side_is_measured_as_it_lies():
    lying = box([0.01, 0.02, 0.1], yaw_deg=30, roll_deg=90)
    pose = geometry.top_down_grasp_from_obb(lying)["pose"]
    assert (pose["position"]["z"], turn_deg(pose)) == pytest.approx((0.52, -60))
    drop = geometry.compute_drop_position(lying, object_z_extent=0.03)["position"]
    assert xyz(drop) == pytest.approx([0.4, 0.1, 0.6])


def test_distance_ignores_height():
    assert geometry.compute_xy_distance({"x": 1, "y": 1, "z": 9}, [4, 5, 0]) == {"distance": 5}


@pytest.mark.parametrize(
    ("other", "expected"), [([0, 0, 2, 2], 1), ([1, 1, 3, 3], 1 / 7), ([3, 3, 4, 4], 0), ([1, 1, 1, 1], 0)]
)
def test_iou_is_the_shared_fraction(other, expected):
    assert geometry.iou({"x1": 0, "y1": 0, "x2": 2, "y2": 2}, other) == {"iou": expected}


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("depth_to_point_cloud", ([], K), r"depth must be an H x W .* \(0,\)"),
        ("depth_to_point_cloud", ([[1], [1, 2]], K), "depth must be an array of numbers"),
        ("depth_to_point_cloud", (np.ones((2, 2, 3)), K), r"\(2, 2, 3\)"),
        ("depth_to_point_cloud", (DEPTH.astype(np.uint16), K), "millimetres"),
        ("depth_to_point_cloud", (DEPTH, K.T), "intrinsics must be"),
        ("depth_to_point_cloud", (DEPTH, np.diag([0, 1, 1])), "intrinsics must be"),
        ("mask_to_world_points", (DEPTH.T, DEPTH, K, OVERHEAD), r"\(4, 3\), but depth has \(3, 4\)"),
        ("mask_to_world_points", (DEPTH, DEPTH, K, None), "camera_pose must be a pose"),
        ("pixel_to_world_point", (-1, 0, DEPTH, K, OVERHEAD), "outside the 4 x 3 image"),
        ("points_above_table", (block_on_a_table(), [0, 1]), "cameras must be a list"),
        ("points_above_table", ([block_on_a_table()], [1, 0]), r"heights must be \[least, most\]"),
        ("points_above_table", ([{**block_on_a_table(), "depth": DEPTH}], [0, 1]), "to match its depth"),
        ("points_above_table", ([{**block_on_a_table(), "rgb": np.ones((30, 40, 3))}], [0, 1]), "uint8"),
        ("transform_points", ({"points": []}, {**OVERHEAD, "rotation": [0, 1, 0, 0]}), "dict with w, x"),
        ("transform_points", ({"points": []}, {**OVERHEAD, "rotation": {**DOWN, "x": 0}}), "not a rotation"),
        ("filter_noise", ({"points": [[1, 2]]},), "N x 3"),
        ("filter_noise", ({"points": [[1, 2, 3]], "colors": []},), "1 points but 0 colors"),
        ("filter_noise", ({"points": []}, 0), "eps must be at least"),
        ("filter_and_compute_obb", ({"points": []}, 0.1, 2.5), "whole number"),
        ("compute_obb", (None,), "points must be a dict with points"),
        ("top_down_grasp_from_obb", (box([1, -1, 1]),), "obb.extent.y must be at least 0"),
        ("top_down_grasp_candidates", (box([1, 1, 1]), math.nan), "z_offset must be a finite number"),
        ("compute_drop_position", (box([1, 1, 1], center=(0, math.nan, 0)),), "container_obb.center.y"),
        ("compute_xy_distance", ([10**400, 0, 0], [0, 0, 0]), "point_a.x must be a finite number"),
        ("iou", ([2, 0, 1, 1], [0, 0, 1, 1]), "x1 <= x2"),
    ],
)
def test_a_bad_argument_is_named_with_its_tool(name, given, message):
    with pytest.raises(ToolError, match=rf"^geometry\.{name}: .*{message}"):
        getattr(geometry, name)(*given)
