"""A tool that may move an arm ignores nothing that it is given."""

import pytest

import gap
from gap_core.tools import tool
from gap_core.types import make_pose
from tests.arms import LoggingArm
from tests.graphs import DONE, call, ref, run, workflow

POSE = make_pose([0.4, 0, 0.3], [1, 0, 0, 0])
UNKNOWN = [
    ({"speed": 0.1}, "'speed'"),
    ({"pose": {**POSE, "frame": "camera"}}, "'frame'"),
    ({"pose": {**POSE, "position": {**POSE["position"], "unit": "mm"}}}, "'unit'"),
]


@pytest.mark.parametrize(("arguments", "named"), UNKNOWN)
@pytest.mark.parametrize("in_recovery", [False, True])
def test_validation_refuses_what_is_written_in_the_workflow(arguments, named, in_recovery):
    end = {**DONE, "recovery": [{"tool": "robot.nudge", "inputs": arguments}]}
    graph = workflow({"done": end} if in_recovery else {"a": call("robot.nudge", **arguments)})
    (finding,) = gap.validate(graph, LoggingArm()).errors
    assert finding.code == "unknown-parameter" and named in finding.message


@pytest.mark.parametrize(("arguments", "named"), [*UNKNOWN, ({"arm_id": 1}, "only the arm 0")])
def test_a_scripts_call_is_refused_before_it_acts(arguments, named):
    arm = LoggingArm()
    result = run(workflow({"a": call("t.go")}), arm, go=lambda ctx: ctx.tool("robot.nudge", **arguments))
    assert named in str(result.error) and arm.log == ["stop"]


def test_a_pose_that_a_reference_brings_is_checked_too():
    arm, graph = LoggingArm(), workflow({"a": call("robot.nudge", pose=ref("in.pose"))})
    result = gap.execute(graph, arm, {"pose": {**POSE, "frame": "camera"}}, trace=False)
    assert "'frame'" in str(result.error) and arm.log == ["stop"]


def test_every_robot_tool_takes_the_first_arms_id():
    arm, graph = LoggingArm(), workflow({"a": call("robot.nudge", arm_id=0), "b": call("t.go")})
    assert run(graph, arm, go=lambda ctx: ctx.tool("robot.nudge", pose=POSE, arm_id=0)).success
    assert arm.log == ["nudge", "nudge"]


@pytest.mark.parametrize(("tags", "passes"), [((), True), (("sim_step",), False)])
def test_any_tool_that_is_tagged_as_a_motion_is_as_strict(tags, passes):
    belt = tool(name="belt.advance", tags=tags)(lambda: None)
    assert (
        gap.execute(workflow({"a": call("belt.advance", far=1)}), tools=[belt], trace=False).success == passes
    )
