import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from gap_motion import HELD, Allowance, Ball, Box, Capsule, Checker, Cloud, Cylinder, Held

UP = np.array([0, -0.1, 0, 0.2, 0, -0.3, 0])
"""From the Panda's home, this raises the hand."""


def moving_spheres(arm, joints):
    spheres = arm.spheres(joints)
    return np.vstack([spheres[link.name] for link in arm.links if link.frame])


def distances(solid, points):
    local = np.abs((points - solid.pose[:3, 3]) @ solid.pose[:3, :3])
    if isinstance(solid, Box):
        return np.linalg.norm(np.maximum(local - solid.size_m / 2, 0), axis=1)
    around, along = np.hypot(*local.T[:2]), np.maximum(local[:, 2] - getattr(solid, "length_m", 0) / 2, 0)
    if isinstance(solid, Cylinder):
        return np.hypot(np.maximum(around - solid.radius_m, 0), along)
    return np.hypot(around, along) - solid.radius_m


def floor_under_fingers(robot, gap_m):
    spheres = np.vstack([robot.arm.spheres(robot.home)[name] for name in robot.arm.fingers])
    x, y, _ = robot.chain.fingertips([robot.home])[0, :3, 3]
    return Box((x, y, (spheres[:, 2] - spheres[:, 3]).min() - gap_m - 0.05), (0.2, 0.2, 0.1), "shelf")


@pytest.mark.parametrize("kind", [Box, Cylinder, Capsule, Ball])
def test_a_solid_is_hit_exactly_when_a_sphere_is_within_the_margin(robot, kind):
    rng, alone = np.random.default_rng(1), Checker(robot.arm)
    rows = robot.random(12)
    for joints in rows[alone.free(rows)]:
        pose, size = np.eye(4), rng.uniform(0.01, 0.2, 3)
        pose[:3, :3], pose[:3, 3] = Rotation.random(random_state=rng).as_matrix(), rng.uniform(-0.7, 0.7, 3)
        solid = kind(pose, *{Box: [size], Ball: size[:1]}.get(kind, size[:2]))
        spheres = moving_spheres(robot.arm, joints)
        gap_m = (distances(solid, spheres[:, :3]) - spheres[:, 3]).min()
        if gap_m > 0:
            assert Checker(robot.arm, [solid], margin_m=gap_m - 1e-4).hit(joints) is None
            hit = Checker(robot.arm, [solid], margin_m=gap_m + 1e-4).hit(joints)
            assert hit.distance_m == pytest.approx(gap_m, abs=1e-5)
            assert distances(solid, hit.position[None])[0] == pytest.approx(0, abs=2e-3)


@settings(max_examples=25)
@given(st.integers(0, 1 << 30), st.integers(1, 3000), st.sampled_from([0.001, 0.01, 0.05]))
def test_no_point_of_a_cloud_is_missed_and_none_grows_by_more_than_a_cell(panda, seed, count, cell_m):
    rng = np.random.default_rng(seed)
    points = rng.normal(rng.uniform(-1, 1, 3), rng.uniform(0.001, 0.1, 3), (count, 3))
    spheres = moving_spheres(panda.arm, panda.home)
    gap_m = (cdist(points, spheres[:, :3]) - spheres[:, 3]).min() - 0.003
    clouds = [Cloud(points + 50), Cloud(points, "seen", radius_m=0.003, cell_m=cell_m)]
    if gap_m > 0:
        assert Checker(panda.arm, clouds, margin_m=gap_m + 1e-4).hit(panda.home).other == "seen"
        assert Checker(panda.arm, clouds, margin_m=gap_m - 1.74 * cell_m).hit(panda.home) is None


@pytest.mark.parametrize("points", [[], np.full((100, 3), np.nan), [[np.inf, 0, 0], [1e300, 0, 0]]])
def test_a_cloud_without_a_usable_point_is_no_obstacle(panda, points):
    cloud = Cloud(points)
    assert cloud.points.shape == (0, 3)
    assert Checker(panda.arm, [cloud], margin_m=5).hit(panda.home) is None


def test_a_path_reports_its_first_hit_with_the_link_and_the_place(panda):
    turns = np.outer([0, 0.2, 2.5], np.eye(7)[0])
    point = panda.chain.fingertips([panda.home + np.eye(7)[0]])[0, :3, 3] + [0, 0, 0.07]
    checker = Checker(panda.arm, [Cloud([point], "wire")])
    assert checker.free(panda.home + turns).all()
    hit = checker.hit(panda.home + turns)
    assert (hit.link, hit.other, hit.is_self) == ("hand", "wire", False)
    assert hit.position == pytest.approx(point, abs=1e-3)
    assert 1 < hit.at < 1.4 and checker.path_free([panda.home, hit.joints - 0.02 * np.eye(7)[0]])
    assert str(hit) == "hand hits wire at ({:.3f}, {:.3f}, {:.3f})".format(*point)


@pytest.mark.parametrize("place", [0, 15, 16, 17, 40])
def test_the_one_obstacle_in_the_way_is_found_among_many(panda, place):
    obstacles = [Ball((2, 0, each), 0.1) for each in range(40)]
    path = [panda.home + UP, panda.home]
    assert Checker(panda.arm, obstacles).path_free(path)
    obstacles.insert(place, floor_under_fingers(panda, -0.001))
    assert Checker(panda.arm, obstacles).hit(path).other == "shelf"


def test_a_held_object_hits_obstacles_and_the_arm(panda):
    shelf = floor_under_fingers(panda, 0.05)
    rod = Held.around(Cylinder((0, 0, 0.05), 0.01, 0.12))
    assert Checker(panda.arm, [shelf]).hit(panda.home) is None
    assert Checker(panda.arm, [shelf], held=rod).hit(panda.home).link == HELD
    hit = Checker(panda.arm, held=Held.around(Box((0, 0, 0), (0.9, 0.02, 0.02)))).hit(panda.home)
    assert hit.link == HELD and hit.is_self


def test_an_allowance_applies_only_to_its_links_and_obstacles(panda):
    shelf, fingers = floor_under_fingers(panda, 0.004), panda.arm.fingers

    def hit(*allowances):
        return Checker(panda.arm, [shelf], margin_m=0.01, allowances=allowances).hit(panda.home)

    assert "comes within 4.0 mm of shelf" in str(hit())
    assert hit(Allowance(fingers, margin_m=0.003)) is None
    assert hit(Allowance(fingers, ["shelf"])) is None
    assert hit(Allowance(fingers, ["table"])) and hit(Allowance(["hand"]))
    assert hit(Allowance(fingers), Allowance(fingers[:1], margin_m=0.005)).link == fingers[0]
    with pytest.raises(ValueError, match="no link 'thumb'"):
        hit(Allowance(["thumb"]))


def test_an_arm_in_contact_may_leave_but_not_press_on(panda):
    checker = Checker(panda.arm, [floor_under_fingers(panda, -0.001)], margin_m=0.01)
    relaxed = checker.relaxed_at(panda.home)
    assert checker.hit(panda.home)
    assert relaxed.path_free([panda.home, panda.home + UP])
    assert relaxed.hit([panda.home, panda.home - 0.02 * UP]).other == "shelf"
    assert relaxed.hit([panda.home, panda.home + 0.3 * np.eye(7)[0]]), "It may not slide along for ever."
    assert checker.relaxed_at(panda.home, margin_m=0).hit(panda.home)
    assert checker.relaxed_at(panda.home, links=["hand"]).hit(panda.home)


def test_an_arm_that_touches_itself_may_leave(robot):
    checker, rows = Checker(robot.arm), robot.random(300)
    for joints in rows[~checker.free(rows)][:3]:
        assert checker.hit(joints).is_self and checker.relaxed_at(joints).hit(joints) is None


@pytest.mark.parametrize(
    ("path", "text"),
    [([[0] * 6], r"shape \(1, 6\). Give \(n, 7\)"), ([[np.nan] * 7], "nan"), ([[1e12] * 7], "within")],
)
def test_joint_positions_that_make_no_sense_are_refused(panda, path, text):
    with pytest.raises(ValueError, match=text):
        Checker(panda.arm).path_free(path)
