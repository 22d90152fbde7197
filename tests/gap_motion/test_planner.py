import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gap_motion import Blocked, Box, Checker, Cloud, Held, NoPath, plan, shorten

TURN = np.eye(7)[0]
WALL = Box((0.5, 0, 0.3), (0.5, 0.02, 0.7), "wall")


def length(path):
    return np.linalg.norm(np.diff(path, axis=0), axis=1).sum()


@pytest.fixture(scope="module")
def walled(panda):
    return Checker(panda.arm, [WALL], margin_m=0.005), panda.home - TURN, panda.home + TURN


@pytest.fixture(scope="module")
def trapped(odd):
    """Two posts that the arm cannot swing past."""
    posts = [Box((0.11 + 0.1 * side, -0.2, 0.4), (0.1, 0.01, 3)) for side in (-1.6, 1.6)]
    return Checker(odd.arm, posts), [0.2, 1.2, 0, 0, 0], [0.2, -2, 0, 0, 0]


def test_paths_through_clutter_are_free_at_any_step_and_within_the_limits(robot):
    rng, detours = np.random.default_rng(0), 0
    held = Held.around(Box((0, 0, 0.03), (0.03, 0.03, 0.06)))
    for _ in range(6):
        places = rng.uniform(0.4, 0.7, (5, 3)) * rng.choice([-1, 1], (5, 3))
        obstacles = [
            *(Box(each, (0.2, 0.2, 0.2)) for each in places[1:]),
            Cloud(rng.normal(places[0], 0.04, (500, 3))),
        ]
        checker = Checker(robot.arm, obstacles, held=held, margin_m=0.005)
        finer = Checker(robot.arm, obstacles, held=held, margin_m=0.005, step_m=0.0007)
        rows = np.clip(
            robot.home + rng.uniform(-2, 2, (12, len(robot.home))), robot.chain.lower, robot.chain.upper
        )
        start, *goals = rows[checker.free(rows)]
        for goal in goals[:3]:
            path = plan(checker, start, goal, timeout_s=60)
            assert np.array_equal(path[[0, -1]], [start, goal]) and finer.path_free(path)
            assert (robot.chain.lower <= path).all() and (path <= robot.chain.upper).all()
            detours += len(path) > 2
    assert detours >= 2


def test_a_free_straight_way_is_the_path(panda):
    ends = [panda.home, panda.home + TURN]
    assert np.array_equal(plan(Checker(panda.arm), *ends), ends)


def test_a_seed_gives_the_same_path_on_any_thread(walled):
    with ThreadPoolExecutor(3) as pool:
        first, other, again = pool.map(lambda seed: plan(*walled, seed=seed), [1, 2, 1])
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_goals_that_are_not_free_are_left_out(walled, panda):
    checker, start, goal = walled
    for spare_m in (0, 0.001):
        assert np.array_equal(plan(checker, start, [panda.home, goal], spare_m=spare_m)[-1], goal)


@pytest.mark.parametrize("spare_m", [0, 0.001])
def test_a_start_or_goal_in_collision_is_named(walled, panda, spare_m):
    checker, start, goal = walled
    with pytest.raises(Blocked, match=r"At the start, \w+ hits wall at"):
        plan(checker, panda.home, goal, spare_m=spare_m)
    with pytest.raises(Blocked, match="At the goal") as raised:
        plan(checker, start, panda.home, spare_m=spare_m)
    assert raised.value.hit.other == "wall"


def test_a_path_leaves_one_contact_and_arrives_at_another(walled, panda):
    checker, start, goal = walled
    start, goal = (Checker(panda.arm, [WALL]).hit([each, panda.home]).joints for each in (start, goal))
    relaxed = checker.relaxed_at(start).relaxed_at(goal)
    assert relaxed.path_free(plan(relaxed, start, goal, timeout_s=60))


def test_a_path_from_the_very_edge_of_a_margin_passes_the_checker(panda):
    rng, planned = np.random.default_rng(0), 0
    checker = Checker(panda.arm, [Cloud(rng.normal((0.45, 0, 0.4), 0.05, (30, 3)))], margin_m=0.012)
    for inside in panda.home + rng.uniform(-0.3, 0.3, (150, 7)):
        if not checker.path_free([inside]):
            start = panda.home - TURN
            for _ in range(13):
                middle = (start + inside) / 2
                start, inside = (middle, inside) if checker.path_free([middle]) else (start, middle)
            goals = start + rng.normal(0, 0.1, (20, 7))
            for goal in goals[checker.free(goals)]:
                assert checker.path_free(plan(checker, start, goal, timeout_s=60))
                planned += 1
    assert planned > 100


def test_a_goal_with_no_path_ends_at_the_timeout(trapped):
    with pytest.raises(NoPath, match=r"No path was found in 0\.05 s"):
        plan(*trapped, timeout_s=0.05)


def test_another_thread_can_cancel_a_search(trapped):
    searching, cancelled = threading.Event(), threading.Event()

    def poll():
        searching.set()
        if cancelled.is_set():
            raise InterruptedError

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(plan, *trapped, timeout_s=100, poll=poll)
        assert searching.wait(60)
        cancelled.set()
        assert isinstance(future.exception(), InterruptedError)


def test_shortening_keeps_a_path_free_and_its_ends_in_place(walled):
    checker, start, goal = walled
    away = np.array([0, -0.7, 0, 1.2, 0, 1, 1])
    long = np.array([start, start + away, goal + away, goal])
    assert checker.path_free(long)
    short = shorten(checker, long)
    assert np.array_equal(short[[0, -1]], [start, goal]) and checker.path_free(short)
    assert length(short) < 0.7 * length(long)
