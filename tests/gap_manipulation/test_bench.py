"""The skills in a cell with two like batteries, a thin grey bracket, a tray, and a tester with a dial."""

from pathlib import Path

import numpy as np
import pytest

import gap
from gap_catalogue.catalogue import Catalogue
from tests.gap_manipulation.test_skills import skill
from tests.graphs import workflow

BENCH = Path(__file__).with_name("bench")
DIAL = {"item": "tester", "part": "dial"}


@pytest.fixture
def sim():
    with gap.connector.sim(str(BENCH / "scene.json"), seed=2) as sim:
        yield sim


def run(sim, **nodes):
    return gap.execute(workflow(nodes), sim, catalogue=str(BENCH / "catalogue"), trace=False)


def test_a_thin_part_is_not_taken_for_a_piece_of_the_table(sim):
    (found,) = Catalogue(BENCH / "catalogue").find("bracket", sim.get_observation()["cameras"])
    assert found["score"] > 0.7
    place = [found["pose"]["position"][axis] for axis in "xy"]
    assert np.allclose(place, sim.world().body("bracket").position[:2], atol=0.003)


def test_a_piece_of_the_arm_is_not_taken_for_an_item(sim):
    x, y, _ = sim.world().body("bracket").position
    another = {"item": "bracket", "other_than": [{"x": x, "y": y, "z": 0}]}
    assert "ended at 'not_found'" in str(run(sim, pick=skill("pick", item=another)).error)


def test_moving_a_battery_twice_moves_both(sim):
    pack = skill("move", item="battery", target="tray", relation="in")
    assert run(sim, first=pack, second=pack).error is None
    assert all(sim.world().body(name).is_in("tray") for name in ("battery_a", "battery_b"))


def test_an_offset_cannot_take_in_outside(sim):
    result = run(sim, move=skill("move", item="battery", target="tray", relation="in", offset=[0.25, 0]))
    assert "no room in the tray" in str(result.error)


def test_a_battery_stands_on_the_testers_top_and_not_on_its_dial(sim):
    result = run(sim, move=skill("move", item={"item": "battery", "side": "left"}, target="tester"))
    assert result.error is None
    assert sim.world().body("battery_a").bottom_z == pytest.approx(0.05, abs=0.002)


def test_a_small_turn_is_made(sim):
    assert run(sim, turn=skill("turn", item=DIAL, angle_rad=0.2)).error is None
    assert sim.world().body("dial").joints["dial"] == pytest.approx(0.2, abs=0.06)


@pytest.mark.parametrize(
    "then",
    [skill("turn", item=DIAL, angle_rad=1), skill("push", item="tray", target="tray", offset=[0.1, 0])],
)
def test_no_skill_drops_what_the_hand_holds(sim, then):
    assert "Place that first" in str(run(sim, pick=skill("pick", item="bracket"), then=then).error)
    assert sim.world().held_body().name == "bracket"
