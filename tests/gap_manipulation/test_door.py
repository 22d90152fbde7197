"""A cupboard's hinged door is taught, opened and closed."""

import json
from pathlib import Path

import numpy as np
import pytest

import gap
from gap_catalogue.catalogue import Catalogue
from gap_catalogue.frames import look_round
from gap_catalogue.teaching import Block, Click, Turns, teach_item, teach_part
from gap_core.types import pose_to_matrix
from tests.gap_manipulation.test_bench import BENCH
from tests.gap_manipulation.test_skills import skill
from tests.graphs import workflow

# The door faces -y, and has its hinge on the side that is far from the arm.
CELL = """<mujoco><compiler angle="radian"/><worldbody>
  <site name="mount"/>
  <camera name="above" pos="0.5 -0.5 0.8" xyaxes="1 0 0 0 0.6 0.8" fovy="55"/>
  <body name="bench"><geom type="box" pos="0.3 0 -0.02" size="0.7 0.7 0.02" rgba="0.6 0.55 0.45 1"/></body>
  <body name="cupboard" pos="0.5 0.3 0.11">
    <geom type="box" size="0.12 0.07 0.11" rgba="0.8 0.4 0.1 1"/>
    <body name="door" pos="0.12 -0.082 0.005">
      <joint name="door" axis="0 0 1" range="0 1.2" frictionloss="0.1" damping="0.1" armature="0.001"/>
      <geom type="box" pos="-0.12 0 0" size="0.12 0.008 0.1" rgba="0.2 0.4 0.8 1" density="300"/>
      <geom type="box" pos="-0.19 -0.03 0" size="0.007 0.025 0.007" rgba="0.1 0.1 0.1 1"/>
      <geom type="box" pos="-0.19 -0.06 0.03" size="0.008 0.008 0.06" rgba="0.1 0.1 0.1 1"/>
    </body>
  </body>
</worldbody></mujoco>"""


def teach(sim, catalogue):
    first = sim.get_observation()["cameras"]
    top = np.linalg.solve(pose_to_matrix(first[0]["pose"]), (0.5, 0.3, 0.22, 1))
    x, y, z = first[0]["intrinsics"] @ top[:3]
    views = first + look_round(sim, (0.5, 0.22, 0.15), distance_m=0.3, bearings_deg=(180, 225, 270, 315))
    sim.go_home()
    item = teach_item(views, [Click(0, round(x / z), round(y / z))])
    catalogue.save("cupboard", item)
    to_item = np.linalg.inv(pose_to_matrix(catalogue.find("cupboard", first)[0]["pose"]))

    def in_front_of(y):
        corners = (to_item @ np.array([(0.3, 0, 0, 1), (0.7, y, 0, 1)]).T)[:2]
        return [Block(*map(tuple, np.sort(corners)))]

    hinge = Turns((0, 0, 1), 1.2, through=tuple((to_item @ (0.62, 0.218, 0, 1))[:3]))
    item = teach_part(item, "door", in_front_of(0.227), moves=hinge)
    catalogue.save("cupboard", teach_part(item, "handle", in_front_of(0.172), on="door"))


def test_a_door_is_opened_by_its_handle_and_pushed_shut():
    scene = json.loads((BENCH / "scene.json").read_text())
    Path("scene.json").write_text(json.dumps({key: scene[key] for key in scene.keys() - {"vary", "task"}}))
    Path("cell.xml").write_text(CELL)
    with gap.connector.sim("scene.json") as sim:
        teach(sim, Catalogue("catalogue", create=True))
        for name, part, angle_rad in ("open", "handle", 1.2), ("close", "door", 0):
            graph = workflow({"it": skill(name, item={"item": "cupboard", "part": part})})
            assert gap.execute(graph, sim, trace=False).error is None
            assert sim.world().body("door").joints["door"] == pytest.approx(angle_rad, abs=0.12)
