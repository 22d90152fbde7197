"""The skills, in real physics, from the cameras alone."""

from pathlib import Path

import numpy as np
import pytest

import gap
import gap_manipulation
from tests.graphs import call, ref, workflow

EXAMPLES = Path(gap_manipulation.__file__).with_name("examples")


def skill(name, **inputs):
    return {"type": "workflow", "use": f"manipulation/{name}", "inputs": inputs}


def run(sim, **nodes):
    return gap.execute(workflow(nodes), sim, catalogue=str(EXAMPLES / "stack/catalogue"), trace=False)


@pytest.mark.parametrize(("example", "scene"), [("stack", "stack"), ("stow", "ur5e-stow")])
def test_an_example_does_its_task(example, scene):
    with gap.connector.sim(scene, seed=4) as sim:
        result = gap.execute(EXAMPLES / example, sim, trace=False)
        assert (result.error, sim.check_success()["problems"]) == (None, [])


def test_a_cube_is_pushed_to_a_place_beside_another():
    with gap.connector.sim("stack", seed=2) as sim:
        red, blue = (np.array(sim.world().body(name).position) for name in ("red_cube", "blue_cube"))
        offset = 0.08 * (red - blue)[:2] / np.linalg.norm(red - blue)
        result = run(sim, push=skill("push", item="red cube", target="blue cube", offset=offset.tolist()))
        assert result.error is None
        assert np.allclose(sim.world().body("red_cube").position[:2], blue[:2] + offset, atol=0.02)


def test_an_object_that_was_never_taught_is_picked_from_its_cloud_and_not_dropped_for_the_next():
    with gap.connector.sim("tabletop", seed=3) as sim:
        seen, before = sim.get_obstacles()["seen"]["points"], sim.world()
        first, second = (
            seen[np.linalg.norm(seen[:, :2] - before.body(name).position[:2], axis=1) < 0.05].tolist()
            for name in ("object_0", "object_1")
        )
        assert run(sim, pick=skill("pick", item=first)).error is None
        assert sim.world().held_body().name == "object_0"
        assert sim.world().body("object_0").z > before.body("object_0").z + 0.03

        result = run(sim, plan=call("manipulation.plan_pick", item=second))
        assert "Place that first" in str(result.error)
        assert sim.world().held_body().name == "object_0"


def test_an_absent_item_is_looked_for_and_then_is_an_exit():
    graph = workflow({"pick": skill("pick", item={"item": "red cube", "on": "blue cube"})})
    graph["edges"] = [["START", "pick"]]
    graph["nodes"]["absent"] = {"type": "end", "status": "failure"}
    graph["conditional_edges"] = {
        "pick": {"router_field": "exit", "mapping": {"picked": "done", "not_found": "absent"}}
    }
    with gap.connector.sim("stack", seed=1) as sim:
        result = gap.execute(graph, sim, catalogue=str(EXAMPLES / "stack/catalogue"), trace=False)
    assert result.outputs["pick"]["_exit"] == "not_found"
    assert "do not see the red cube on the blue cube" in str(result.caught_errors[-1])


def test_a_cube_that_is_not_where_it_should_be_fails_the_check():
    with gap.connector.sim("stack", seed=1) as sim:
        where = {"held": ref("pick.held"), "target": "blue cube"}
        aside = {"position": {"x": 0.6, "y": 0.2, "z": 0.05}, "rotation": {"w": 1, "x": 0, "y": 0, "z": 0}}
        result = run(
            sim,
            pick=call("manipulation.plan_pick", item="red cube"),
            check=call("manipulation.check_placed", rest=aside, **where),
        )
    assert "cm from its place on the blue cube" in str(result.error)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (skill("move", item="red cub", target="blue cube"), "Did you mean 'red cube'?"),
        (skill("move", item={"item": "red cube", "nextto": "blue cube"}, target="blue cube"), "'next_to'?"),
        (skill("move", item="red cube", target={"item": "blue cube", "part": "lid"}), "has no part 'lid'"),
        (skill("move", item="red cube", target="blue cube", relation="under"), 'Give "on" or "in".'),
        (skill("move", item="red cube", target="blue cube", offset=[10, 0]), "Give [x, y] in metres"),
        (skill("move", item="red cube", target="red cube"), "cannot be put on itself"),
        (skill("move", item="red cube", target="blue cube", relation="in"), "no room in the blue cube"),
        (skill("pick", item={"item": "red cube", "side": "Left"}), "Did you mean 'left'?"),
        (skill("pick", item=3), "does not say which item is meant"),
        (skill("open", item="red cube"), "Teach a part that slides or turns."),
    ],
)
def test_a_mistake_is_named_before_the_arm_moves(node, message):
    with gap.connector.sim("stack", seed=1) as sim:
        joints = sim.arm.joints()
        assert message in str(run(sim, it=node).error)
        assert np.array_equal(sim.arm.joints(), joints)
