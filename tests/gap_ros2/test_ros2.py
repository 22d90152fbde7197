"""gap-ros2 where there is no ROS, and the files that need a real one."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gap
from gap.errors import BadInput, GraphValidationError, ReplayMismatch
from gap.jobs import open_source
from gap_core.connector import Connector
from tests.gap_ros2.processes import cell_file
from tests.graphs import call, ref, workflow

HERE = Path(__file__).parent


@pytest.mark.ros
@pytest.mark.timeout(900)
@pytest.mark.parametrize("file", sorted(each.name for each in HERE.glob("on_ros_*.py")))
def test_against_real_rclpy(file):
    if not (shutil.which("unshare") and shutil.which("ip") and shutil.which("c++")):
        pytest.skip("It needs a C++ compiler, and Linux's unshare and ip.")
    if subprocess.run(["unshare", "--map-root-user", "--net", "true"], capture_output=True).returncode:
        pytest.skip("No network namespace can be made here.")
    tests = [sys.executable, "-m", "pytest", HERE / file, "-q", "--tb=short", "-pno:cacheprovider"]
    done = subprocess.run([HERE / "with-ros", *tests], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-3000:]


@pytest.fixture(autouse=True)
def _no_rclpy(monkeypatch):
    """Even on a machine that has ROS, these tests join no graph."""
    monkeypatch.setitem(sys.modules, "rclpy", None)


@pytest.mark.parametrize(
    "node",
    [
        call("ros2.call_service", service="/a"),
        call("ros2.run_action", action="/a"),
        call("ros2.publish", topic="/a"),
        call("ros2.read_topic", topic="/a"),
        call("ros2.get_transform", frame="a", in_frame="b"),
    ],
    ids=lambda node: node["tool"],
)
def test_a_tool_says_that_there_is_no_rclpy(node):
    assert "There is no rclpy. Source your ROS 2" in str(
        gap.execute(workflow({"it": node}), trace=False).error
    )


@pytest.mark.parametrize(
    ("tool", "name"), [("call_service", "service"), ("run_action", "action"), ("publish", "topic")]
)
def test_a_tool_that_acts_is_not_called_in_a_simulated_run(tool, name):
    class Simulator(Connector):
        simulated = True

    result = gap.execute(workflow({"it": call(f"ros2.{tool}", **{name: "/a"})}), Simulator(), trace=False)
    assert isinstance(result.error, BadInput) and "--allow-real-tools" in str(result.error)


def test_the_source_says_that_there_is_no_rclpy_and_takes_no_address():
    with pytest.raises(BadInput, match="There is no rclpy"):
        open_source("ros2:")
    with pytest.raises(BadInput, match="ROS_DOMAIN_ID"):
        open_source("ros2:7")


def test_an_rclpy_for_another_python_is_told_apart_from_none(monkeypatch):
    Path("rclpy").mkdir()
    Path("rclpy/__init__.py").write_text("import rclpy._rclpy_pybind11")
    monkeypatch.delitem(sys.modules, "rclpy")
    monkeypatch.syspath_prepend(Path.cwd())
    with pytest.raises(BadInput, match="the Python that it was built for"):
        open_source("ros2:")


def test_a_misspelt_keyword_is_refused_rather_than_sending_a_default_message():
    result = gap.execute(
        workflow({"it": call("ros2.run_action", action="/a", payload={"order": 3})}), trace=False
    )
    assert isinstance(result.error, GraphValidationError) and "payload" in str(result.error)


def counting(action="/count"):
    count = call("ros2.run_action", action=action, goal={"order": ref("read.message.data")})
    return workflow({"read": call("ros2.read_topic", topic="/gain"), "count": count})


def test_a_workflow_that_uses_ros_replays_with_none():
    """The sample was recorded with real rclpy, against lab.py."""
    sample = HERE / "samples/counting.mcap"
    replayed = gap.execute(counting(), replay=sample, trace=False)
    assert replayed.outputs["count"]["sequence"].tolist() == [0, 1, 2]
    assert isinstance(gap.execute(counting("/other"), replay=sample, trace=False).error, ReplayMismatch)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({}, "There is no rclpy"),
        ({"version": 2}, "reads only version 1"),
        ({"trajectory_action": None}, "'trajectory_action' is missing"),
        ({"joint_states": "joint states"}, "joint_states: .* not a ROS name"),
        ({"model": "arm.urdf"}, "there is no model 'arm.urdf'"),
        ({"home": [0] * 6}, "cell.json: home has 6 positions"),
        ({"ros_names": {"panda_jiont1": "a"}}, "Did you mean 'panda_joint1'"),
        ({"ros_names": {"panda_joint1": "panda_joint2"}}, "two joints the same name"),
        ({"tip_speed_m_s": 5}, "from 0.005 to 1"),
        ({"max_force_n": 5}, "max_force_n"),
    ],
)
def test_a_cell_file_is_checked_before_ros_is_needed(changes, message):
    with pytest.raises(BadInput, match=message):
        gap.connector.real("ros2", cell=cell_file(**changes))


def test_a_camera_that_is_placed_in_millimetres_is_refused():
    cameras = json.loads(Path(cell_file()).read_text())["cameras"]
    cameras[1]["pose"]["position"] = {"x": 30, "y": 0, "z": 40}
    with pytest.raises(BadInput, match=r"cameras.* pose is 50 m away\. Give metres"):
        gap.connector.real("ros2", cell=cell_file(cameras=cameras))


def test_the_arm_has_no_default_cell():
    with pytest.raises(BadInput, match="--cell FILE"):
        gap.connector.real("ros2")


def test_the_manuals_cell_file_lacks_only_its_model():
    manual = (HERE.parents[1] / "docs/real-arms.md").read_text()
    Path("cell.json").write_text(manual.partition('title="ur5e.json"')[2].partition("```")[0])
    with pytest.raises(BadInput, match=r"there is no model 'ur5e_2f85\.urdf'"):
        gap.connector.real("ros2", cell="cell.json")
