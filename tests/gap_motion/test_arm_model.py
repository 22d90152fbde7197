import copy
import itertools
import subprocess
import sys

import mujoco
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import ConvexHull
from scipy.spatial.distance import cdist

from gap_motion import HELD, Box, Checker, Held, read_arm, read_chain


def outside(points, spheres):
    """How far each point is outside all the spheres."""
    return (cdist(points, spheres[:, :3]) - spheres[:, 3]).min(axis=1)


def on_hull(points, rng, count=600):
    """Random points on the faces of a convex hull, many of them near edges, and its corners."""
    hull = ConvexHull(points)
    faces = points[hull.simplices[rng.integers(len(hull.simplices), size=count)]]
    return np.vstack([np.einsum("nk,nkj->nj", rng.dirichlet([0.4] * 3, count), faces), points[hull.vertices]])


def surface(model, data, geom, rng):
    kind, size = mujoco.mjtGeom(model.geom_type[geom]).name[7:], model.geom_size[geom]
    ball = rng.normal(size=(300, 3))
    ball /= np.linalg.norm(ball, axis=1, keepdims=True)
    ends = np.sign(ball) * [0, 0, size[1]]
    if kind == "MESH":
        mesh = model.geom_dataid[geom]
        points = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    else:
        points = {
            "SPHERE": ball * size[0],
            "ELLIPSOID": ball * size,
            "CAPSULE": ball * size[0] + ends,
            "CYLINDER": ball * [1, 1, 0] / np.hypot(*ball.T[:2])[:, None] * size[0] + ends,
            "BOX": np.sign(ball) * size,
        }[kind]
    return on_hull(points, rng) @ data.geom_xmat[geom].reshape(3, 3).T + data.geom_xpos[geom]


def solids(model, link):
    return np.flatnonzero((model.geom_bodyid == model.body(link).id) & (model.geom_contype > 0))


def test_the_fingertips_are_where_mujoco_puts_them(robot):
    rows = robot.random(20)
    for joints, pose in zip(rows, robot.chain.fingertips(rows), strict=True):
        site = robot.posed(joints).site(robot.site)
        assert pose[:3, 3] == pytest.approx(site.xpos, abs=1e-9)
        assert pose[:3, :3].ravel() == pytest.approx(site.xmat, abs=1e-9)


@pytest.mark.parametrize("opening", [0, 0.43, 1])
def test_the_spheres_cover_every_solid_at_any_opening(robot, opening):
    model, rng = copy.copy(robot.model), np.random.default_rng(0)
    joints = robot.random(1)[0]
    data = robot.posed(joints)
    if gripper := robot.gripper:
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
        data.ctrl[: len(joints)] = joints
        for each in (*np.linspace(1, opening, 50), *[opening] * 25):
            data.actuator(gripper.actuator).ctrl = np.interp(each, (0, 1), gripper.controls)
            mujoco.mj_step(model, data, 10)
        closed, opened = gripper.positions
        opening = (data.joint(gripper.joint).qpos[0] - closed) / (opened - closed)
    for link, spheres in robot.arm.spheres(data.qpos[robot.addresses], opening).items():
        # The Robotiq gripper has sprung links, which its opening does not fix exactly.
        play_m = 1e-6 if link not in robot.arm.fingers else 1.5e-3 if "gripper/" in link else 1e-4
        for geom in solids(model, link):
            assert outside(surface(model, data, geom, rng), spheres).max() < play_m, link


def test_the_spheres_of_the_fingers_leave_all_but_5_mm_of_the_opening(panda):
    pose = panda.chain.fingertips([panda.home])[0]
    for opening in (0.25, 1):
        room_m = 0.08 * opening
        for width_m, fits in ((room_m - 0.005, True), (room_m + 0.001, False)):
            checker = Checker(panda.arm, [Box(pose, (0.03, width_m, 0.04))], opening=opening)
            assert checker.path_free([panda.home]) == fits


def test_several_openings_are_all_checked_at_once(panda):
    between = [Box(panda.chain.fingertips([panda.home])[0], (0.03, 0.05, 0.03))]
    assert Checker(panda.arm, between, opening=[1, 0.9]).hit(panda.home) is None
    assert Checker(panda.arm, between, opening=[1, 0.5]).hit(panda.home).link in panda.arm.fingers


@settings(max_examples=12)
@given(st.integers(0, 1 << 30), st.integers(4, 60), st.floats(0.02, 1))
def test_a_held_object_is_covered_whole_and_closely(seed, count, flatness):
    rng = np.random.default_rng(seed)
    points = rng.uniform(-0.04, 0.04, (count, 3)) * [1, 1, flatness]
    spheres = Held.around(points, 0.004).spheres
    assert outside(on_hull(points, rng), spheres).max() < 1e-9
    planes = ConvexHull(points).equations
    assert (spheres[:, :3] @ planes[:, :3].T + planes[:, 3] + spheres[:, 3:]).max() < 0.0055


@pytest.mark.parametrize(
    "points", [[[0, 0, 0]], [[0, 0, 0], [0.1, 0, 0]], [[0, 0, 0], [0.1, 0, 0], [0, 0.1, 0]]]
)
def test_points_that_span_no_volume_can_be_held(points):
    assert outside(np.vstack([points, np.mean(points, axis=0)]), Held.around(points).spheres).max() < 0


def test_the_arm_hits_itself_wherever_mujoco_says_so_and_seldom_elsewhere(robot):
    model, checker, rows = robot.model, Checker(robot.arm), robot.random(150)
    at_home, pairs = robot.posed(robot.home), []
    for link, other in itertools.combinations(robot.arm.links, 2):
        geoms = list(itertools.product(solids(model, link.name), solids(model, other.name)))
        apart = all(mujoco.mj_geomDistance(model, at_home, *each, 0.1, None) > 0 for each in geoms)
        pairs += geoms * (abs(link.frame - other.frame) > 1 and apart)
    for joints, free in zip(rows, checker.free(rows), strict=True):
        data = robot.posed(joints)
        distance = min(mujoco.mj_geomDistance(model, data, *each, 0.03, None) for each in pairs)
        assert distance > 0 if free else distance < 0.016


def test_the_points_on_the_arm_and_its_load_are_told_from_the_rest(robot):
    held = Held.around(Box((0, 0, 0.05), (0.03, 0.03, 0.1)))
    spheres = robot.arm.spheres(robot.home, 0.5, held)
    assert HELD in spheres
    every = np.vstack(list(spheres.values()))
    points = np.repeat(every[:, :3], 5, axis=0)[1:] + np.random.default_rng(0).normal(
        0, 0.04, (5 * len(every) - 1, 3)
    )
    points[3] = np.nan
    covered = robot.arm.covers(points, robot.home, 0.5, held, margin_m=0.01)
    assert covered.tolist() == (outside(points, every) < 0.01).tolist()


def test_geoms_that_are_only_drawn_are_covered_on_request(panda):
    drawn = read_arm(panda.model, panda.chain.names, panda.site, panda.gripper, drawn=True)
    camera = [panda.posed(panda.home).geom_xpos[panda.model.body("hand").geomadr[0] + 1]]
    assert drawn.covers(camera, panda.home)[0] and not panda.arm.covers(camera, panda.home)[0]


def test_a_damaged_or_unwritable_cache_changes_nothing(odd, tmp_path, monkeypatch):
    def read_is_right():
        again = read_arm(odd.model, odd.chain.names, odd.site)
        return all(
            np.array_equal(a.spheres, b.spheres) for a, b in zip(again.links, odd.arm.links, strict=True)
        )

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert read_is_right()
    files = list(tmp_path.glob("gap/spheres/*"))
    files[0].write_bytes(files[0].read_bytes()[:-32])
    assert read_is_right()
    monkeypatch.setenv("XDG_CACHE_HOME", str(files[0]))
    assert read_is_right()


def test_joints_out_of_order_are_refused(odd):
    with pytest.raises(ValueError, match="in order from the base"):
        read_chain(odd.model, ["swing", "lift"], "tip")


def test_importing_the_package_does_not_load_numba():
    subprocess.run(
        [sys.executable, "-c", "import sys, gap_motion; assert 'numba' not in sys.modules"], check=True
    )
