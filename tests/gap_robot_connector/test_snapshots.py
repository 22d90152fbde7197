import pytest

import gap_codec as codec
from gap.errors import BadInput
from gap_robot_connector.connector import RobotConnector
from gap_robot_connector.sim.connector import SimConnector
from tests.gap_robot_connector.helpers import down, pick_up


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
