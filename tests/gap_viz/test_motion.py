"""A motion in 3D."""

import re
from pathlib import Path

import numpy as np
import pytest

import gap
from gap_trace.viz.export import export
from gap_trace.viz.library import Library
from tests.gap_viz.helpers import section
from tests.graphs import call, workflow

expect = pytest.importorskip("playwright.sync_api").expect

UPRIGHT = {"w": 1, "x": 0, "y": 0, "z": 0}
_CENTRES = """(canvas) => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height), found = {};
  for (const [name, colour] of Object.entries(MOTION_COLOURS)) {
    let [n, x, y] = [0, 0, 0];
    const light = name === "arm" ? 0.8 : 1; // Balls are shaded.
    for (let at = 0; at < data.length / 4; at++) {
      if (!colour.every((level, channel) => Math.abs(level * light - data[4 * at + channel]) < 1)) continue;
      [n, x, y] = [n + 1, x + (at % canvas.width), y + Math.floor(at / canvas.width)];
    }
    if (n > 20) found[name] = [x / n, y / n];
  }
  return found;
}"""


def drawn(canvas):
    """For each thing that has pixels of its colour, where their middle is."""
    return {name: np.array(centre) for name, centre in canvas.evaluate(_CENTRES).items()}


def test_a_refusal_shows_the_arm_its_path_the_obstacles_and_the_place_served_and_saved(view):
    with gap.connector.sim("tabletop", seed=0) as sim:
        start = sim.get_ee_pose()["pose"]
        at = start["position"]
        post = {
            "center": at | {"y": at["y"] + 0.25},
            "extent": dict.fromkeys("xyz", 0.03),
            "orientation": UPRIGHT,
        }
        goal = start | {"position": at | {"y": at["y"] + 0.3}}
        nodes = {
            "declare": call("motion.add_obstacle", name="post", obb=post),
            "rise": call("robot.go_to_pose", pose=start | {"position": at | {"z": at["z"] + 0.03}}),
            "cross": call("robot.go_to_pose_cartesian", pose=goal),
        }
        error = gap.execute(workflow(nodes), sim, trace_dir="trace").error
    place = re.search(r"'post' at (\(.*?\))", str(error))[1]
    Path("page.html").write_text(export(Library([Path("trace")])).html, encoding="utf-8")

    page = view("trace")
    motion = section(page, "Motion")
    for _ in "served", "saved":
        expect(motion.locator("figcaption")).to_contain_text(f"is blocked by the obstacle 'post' at {place}")
        centres = drawn(motion.locator("canvas"))
        assert centres.keys() >= {"arm", "path", "seen", "solid", "grid", "refusal"}
        assert np.linalg.norm(centres["refusal"] - centres["solid"]) < 50
        page.goto(Path("page.html").absolute().as_uri())

    motion.get_by_role("slider").press("Home")
    assert drawn(motion.locator("canvas"))["arm"][0] < centres["arm"][0]
    page.get_by_role("option").filter(has_text="rise").click()
    expect(motion).to_contain_text(re.compile("in a straight line.*planned path"))
    motion.get_by_role("button", name="Enlarge").click()
    canvas = page.get_by_role("dialog").locator("canvas")
    before = drawn(canvas)
    canvas.press("ArrowLeft")
    assert "refusal" not in before
    assert drawn(canvas)["solid"][0] != before["solid"][0]
