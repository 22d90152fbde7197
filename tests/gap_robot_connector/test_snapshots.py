from contextlib import closing

import numpy as np
import pytest

import gap
import gap_codec as codec
from gap.errors import BadInput
from gap_robot_connector.avoidance.declared import Avoid, Obstacle
from gap_robot_connector.connector import RobotConnector
from gap_robot_connector.sim.connector import SimConnector
from gap_trace.recording import Recording
from tests.gap_debug.bench import broken, resumed
from tests.gap_robot_connector.helpers import down, pick_up, position_of, put
from tests.graphs import call, workflow


def go_on(sim):
    """All that can be seen now, and after some more motions."""
    seen = [sim.world().to_data(), sim.get_observation(), sim.check_success()]
    for _ in range(5):
        sim.step()
    seen += sim.go_to_pose(down(0.45, 0.2, 0.2)), sim.open_gripper(), sim.get_observation()
    return codec.pack([*seen, sim.world().to_data(), sim.arm.episode.data.qpos, sim.snapshot()])


def test_a_restored_simulator_goes_on_to_the_last_bit_as_the_original_does(sim):
    pick_up(sim)
    sim.go_to_pose(down(0.4, 0.1, 0.3), nonblocking=True)
    sim.step()
    stored = codec.pack(sim.snapshot())
    with SimConnector("tabletop", seed=7) as other:
        other.close_gripper(settle_steps=5)
        other.restore(codec.unpack(stored))
        assert go_on(other) == go_on(sim)


def test_a_simulator_refuses_the_snapshot_of_another_scene(sim):
    with SimConnector("conveyor") as other, pytest.raises(BadInput, match="another scene"):
        other.restore(sim.snapshot())


def test_an_arm_that_cannot_be_put_back_must_be_as_it_was(sim):
    real = RobotConnector(sim.arm)
    at_first, joints = real.snapshot(), sim.arm.joints().round(3).tolist()
    real.restore(at_first)
    sim.close_gripper()
    with pytest.raises(BadInput, match="gripper is 0% open, where the recording has 100%"):
        real.restore(at_first)
    sim.go_to_pose(down(0.4, 0.1, 0.3))
    ticks = sim.arm.episode.ticks
    with pytest.raises(BadInput, match="rad off") as refusal:
        real.restore(at_first)
    assert str(joints) in str(refusal.value) and sim.arm.episode.ticks == ticks
    with pytest.raises(BadInput, match="of a real arm"):
        sim.restore(at_first)
    with pytest.raises(BadInput, match="of a simulator"):
        real.restore(sim.snapshot())


def box_at(x):
    extent, upright = dict.fromkeys("xyz", 0.01), {"w": 1, "x": 0, "y": 0, "z": 0}
    return {"center": {"x": x, "y": 0.9, "z": 0.1}, "extent": extent, "orientation": upright}


def test_a_resumed_real_arm_knows_what_it_holds_and_goes_by_the_cell_file_as_it_is_now(sim):
    x, y, z = map(float, position_of(sim, "object_0"))
    graph = workflow(
        {
            "add": call("motion.add_obstacle", name="cup", obb=box_at(0.1)),
            "remove": call("motion.remove_obstacle", name="door"),
            "reach": call("robot.go_to_pose", pose=down(x, y, z), z_approach=0.1),
            "close": call("robot.close_gripper"),
            "lift": call("robot.go_to_pose", pose=down(x, y, 0.2)),
            "before": call("motion.get_obstacles"),
            "check": call("t.check"),
            "after": call("motion.get_obstacles"),
        }
    )
    door, old, new = (Obstacle.of(name, box_at(0.2), "box") for name in ("door", "old", "new"))
    broken(graph, RobotConnector(sim.arm, Avoid((door, old))))
    ticks = sim.arm.episode.ticks
    outputs = resumed(graph, RobotConnector(sim.arm, Avoid((door, new)))).outputs
    held = outputs["after"]["held"]["points"]
    assert len(held) > 50 and np.array_equal(held, outputs["before"]["held"]["points"])
    assert outputs["after"]["obstacles"] == ["new", "cup"] and sim.arm.episode.ticks == ticks


def test_a_real_arm_that_seldom_looks_does_so_before_its_first_motion_after_a_resume(sim):
    real = RobotConnector(sim.arm, Avoid(look="when_blocked"))
    real.go_to_pose(down(0.45, 0, 0.3))
    snapshot = real.snapshot()
    put(sim, "object_1", (0.45, 0.1, 0.03))
    real.restore(snapshot)
    maps = [snapshot["surroundings"]["seen"]]
    for z in (0.32, 0.3):
        real.go_to_pose(down(0.45, 0, z))
        maps.append(real.snapshot()["surroundings"]["seen"])
    assert not np.array_equal(*maps[:2]) and np.array_equal(*maps[1:])


def test_a_call_that_changes_nothing_stores_no_state(sim):
    reads = {f"read{number}": call("robot.get_ee_pose") for number in range(3)}
    graph = workflow({"move": call("robot.go_to_pose", pose=down(0.45, 0, 0.3)), **reads})
    with closing(Recording(gap.execute(graph, sim).trace_path)) as recording:
        assert [bool(each.state and each.assets) for each in recording.calls] == [True, False, False, False]
