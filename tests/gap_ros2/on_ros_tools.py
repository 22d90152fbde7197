"""The `ros2.*` tools and `--from ros2:` against real rclpy. test_ros2.py runs this file under with-ros."""

import json
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from gap.errors import NodeTimeout, ToolError
from gap.jobs import ContextBinding, TransformBinding, open_source
from gap.types import make_pose
from gap_ros2 import goals
from gap_trace.reader import open_trace
from tests.gap_context_gate.helpers import Probe, Rig
from tests.gap_ros2.lab import ABORT, DEAF, REJECT, SLOW_TO_ACCEPT, UNTIL_CANCELLED
from tests.gap_ros2.processes import Program, without_ros
from tests.graphs import WAIT_S, call, cli, ref, run, subgraph, use, workflow, write


@pytest.fixture(scope="module")
def shared_lab():
    with Program("lab", "/") as lab:
        lab.expect("ready")
        yield lab


@pytest.fixture(autouse=True)
def lab(shared_lab):
    shared_lab.so_far()
    return shared_lab


def ros(tool, /, **inputs):
    result = run(workflow({"it": call(f"ros2.{tool}", **inputs)}))
    if result.error:
        raise result.error.cause
    return result.outputs["it"]


def test_a_service_is_called_with_or_without_its_type():
    for more in ({}, {"type": "std_srvs/SetBool"}, {"type": "std_srvs/srv/SetBool"}):
        answer = ros("call_service", service="switch", request={"data": True}, timeout_s=WAIT_S, **more)
        assert answer == {"success": True, "message": "é"}


def test_a_slow_service_does_not_hold_up_another():
    nodes = {
        "first": {"type": "race", "branches": ["slow", "quick"]},
        "slow": call("ros2.call_service", service="/hang"),
    }
    nodes["quick"] = call("t.quick")
    result = run(
        workflow(nodes, "START first done"),
        quick=lambda ctx: [ctx.tool("ros2.call_service", service="/echo") for _ in range(5)],
    )
    assert result.outputs["first"]["winner"] == "quick"


def test_calls_of_one_service_from_many_threads_each_get_their_own_response():
    def echoes(number):
        requests = [{"int32_values": [number, index, 0]} for index in range(10)]
        answers = [ros("call_service", service="/echo", request=each, timeout_s=WAIT_S) for each in requests]
        return [each["int32_values"].tolist() for each in answers]

    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(echoes, range(4)))
    assert found == [[[number, index, 0] for index in range(10)] for number in range(4)]


def test_every_kind_of_field_goes_there_and_back():
    request = {
        "bool_values": [True, False, True],
        "byte_values": b"\x00\x01\xff",
        "float32_values": [1, 2.5, np.float64(3)],
        "int64_values": np.array([-(2**63), 0, 1]),
        "uint64_values": [2**64 - 1, 0, 1],
        "string_values": ["a", "", "ç"],
        "basic_types_values": [{"byte_value": 7}, {"float64_value": 2}, {}],
    }
    answer = ros("call_service", service="/echo", request=request)
    assert (
        answer["byte_values"].tolist() == [0, 1, 255] and answer["basic_types_values"][0]["byte_value"] == 7
    )
    for name in ("bool_values", "float32_values", "int64_values", "uint64_values", "string_values"):
        assert list(answer[name]) == list(request[name])
    np.testing.assert_equal(ros("call_service", service="/echo", request=answer), answer)


@pytest.mark.parametrize(
    ("tool", "inputs", "message"),
    [
        (
            "call_service",
            {"service": "/swich", "timeout_s": 0.2},
            "No server .* '/swich' .* Did you mean '/switch'",
        ),
        (
            "call_service",
            {"service": "/switch", "type": "std_srvs/Trigger"},
            "has the type 'std_srvs/srv/SetBool'",
        ),
        ("call_service", {"service": "/switch", "type": "std_srvs/SetBol"}, "Did you mean 'SetBool'"),
        ("call_service", {"service": "/switch", "type": "absent/Thing"}, "source its workspace"),
        ("call_service", {"service": "/switch", "request": {"date": True}}, "'date', .* Did you mean 'data'"),
        ("call_service", {"service": "/switch", "request": {"data": "false"}}, "request.data is 'false'"),
        (
            "call_service",
            {"service": "/echo", "request": {"int8_values": [0, 0, 300]}},
            r"values\[2\] .* -128 to 127",
        ),
        ("call_service", {"service": "/echo", "request": {"int8_values": [0]}}, "has 1 items. Give 3"),
        ("call_service", {"service": "/echo", "request": {"string_values": [1, 2, 3]}}, "Give text"),
        ("call_service", {"service": "/a b"}, "not a ROS name"),
        ("call_service", {"service": "/hang", "timeout_s": 0.5}, "did not answer within 0.5 s"),
        ("run_action", {"action": "/cont", "wait_s": 0.2}, "No server .* Did you mean '/count'"),
        ("run_action", {"action": "/count", "goal": {"order": 1.5}}, "goal.order is 1.5"),
        ("run_action", {"action": "/count", "goal": {"order": REJECT}}, "was rejected"),
        (
            "run_action",
            {"action": "/count", "goal": {"order": ABORT}},
            "was aborted, with the result .*sequence",
        ),
        ("publish", {"topic": "/targe", "timeout_s": 0.2}, "nothing was sent. Did you mean '/target'"),
        (
            "publish",
            {"topic": "/target", "type": "std_msgs/String"},
            "has the type 'geometry_msgs/msg/PoseStamped'",
        ),
        ("publish", {"topic": "/mode"}, "Give latched=true"),
        ("read_topic", {"topic": "/dept", "timeout_s": 0.2}, "no publisher .* Did you mean '/depth'"),
        ("read_topic", {"topic": "/silent", "timeout_s": 0.5}, "has a publisher, but no message"),
        (
            "read_topic",
            {"topic": "/depth", "type": "std_msgs/String"},
            "has the type 'sensor_msgs/msg/Image'",
        ),
        ("get_transform", {"frame": "optcal", "in_frame": "base", "timeout_s": 1}, "Did you mean 'optical'"),
    ],
)
def test_the_error_says_what_is_wrong(lab, tool, inputs, message):
    with pytest.raises(ToolError, match=message):
        ros(tool, **inputs)
    assert "switched" not in lab.so_far()


def test_a_published_pose_reaches_its_subscriber_though_the_process_ends_at_once(lab):
    message = {"header": {"frame_id": "base"}, "pose": make_pose((0, 0, 0), (0, 0, 0, 1))}
    say = call("ros2.publish", topic="/mode", message={"data": "auto"}, latched=True)
    graph = workflow({"say": say, "aim": call("ros2.publish", topic="/target", message=message)})
    done = cli("run", write("graph", graph))
    assert (done.returncode, done.stderr.count("rclpy")) == (0, 0)
    assert {lab.events.get(timeout=WAIT_S).popitem() for _ in range(2)} == {("data", "auto"), ("z", 1)}


def test_a_topic_is_read_whatever_its_qos():
    assert ros("read_topic", topic="/gain") == {"message": {"data": 3}, "stamp": None}
    first, second = (ros("read_topic", topic="/depth", raw=raw) for raw in (False, True))
    assert first["message"].tolist() == [[1.5]] and second["message"]["encoding"] == "16UC1"
    assert second["stamp"] > first["stamp"]


def test_a_transform_is_fresh_or_at_an_images_stamp():
    first, second = (ros("get_transform", frame="optical", in_frame="base") for _ in range(2))
    stamp = ros("read_topic", topic="/depth")["stamp"]
    for each in (first, second, ros("get_transform", frame="optical", in_frame="base", stamp=stamp)):
        assert each["pose"]["position"]["x"] == pytest.approx(each["stamp"] - 1.7e9 + 0.5, abs=1e-5)
    assert first["stamp"] < second["stamp"] and each["stamp"] == stamp
    assert ros("get_transform", frame="optical", in_frame="hand")["stamp"] is None


def test_feedback_reaches_the_trace_and_the_run_replays_with_no_ros():
    nodes = {
        "count": call("ros2.run_action", action="/count", goal={"order": 4}),
        "switch": call("ros2.call_service", service="/switch", request={"data": True}),
        "look": call("ros2.read_topic", topic="/depth"),
        "where": call("ros2.get_transform", frame="optical", in_frame="base"),
    }
    graph = write("graph", workflow(nodes))
    recorded = json.loads(cli("run", graph, "--record", "run.mcap", "--json").stdout)
    notes = open_trace(recorded["trace_path"]).visits[0].notes
    assert [note.data["feedback"]["sequence"] for note in notes][-2:] == [[0, 1], [0, 1, 2]]
    assert "no rclpy" in cli("run", graph, env=without_ros()).stderr
    replayed = json.loads(cli("run", graph, "--replay", "run.mcap", "--json", env=without_ros()).stdout)
    assert replayed["success"] and replayed["outputs"] == recorded["outputs"]
    assert recorded["outputs"]["count"] == {"sequence": [0, 1, 2, 3]}


def endless(order=UNTIL_CANCELLED, action="/count", **more):
    return call("ros2.run_action", action=action, goal={"order": order}, **more)


def recovering(node):
    """If `node` fails, the next route calls /switch."""
    nodes = {"try": use("try"), "recover": call("ros2.call_service", service="/switch")}
    routes = {"try": {"router_field": "exit", "mapping": {"ok": "done", "failed": "recover"}}}
    inner = subgraph({"move": node}, on_error="failed")
    return workflow(nodes, "START try; recover done", routes, subgraphs={"try": inner})


@pytest.mark.parametrize(
    ("node", "error"), [(endless(timeout_s=1), ToolError), ({**endless(), "timeout_s": 1}, NodeTimeout)]
)
def test_a_time_limit_cancels_the_goal_and_waits_for_the_answer_before_the_next_route(lab, node, error):
    ros("run_action", action="/count")
    lab.expect("started")
    result = run(recovering(node))
    assert result.success and isinstance(result.caught_errors[0].cause, error)
    assert [lab.events.get(timeout=WAIT_S)["event"] for _ in range(3)] == ["started", "cancelled", "switched"]


@pytest.mark.parametrize(("order", "event"), [(UNTIL_CANCELLED, "started"), (SLOW_TO_ACCEPT, "asked")])
def test_a_lost_race_cancels_the_goal_even_before_it_is_accepted(lab, order, event):
    nodes = {"first": {"type": "race", "branches": ["move", "button"]}, "move": endless(order)}
    nodes |= {"button": call("t.button"), "next": call("ros2.call_service", service="/switch")}
    result = run(workflow(nodes, "START first next done"), button=lambda: lab.expect(event))
    assert result.success
    lab.expect("cancelled")
    lab.expect("switched")


def test_ctrl_c_cancels_the_goal(lab):
    with subprocess.Popen(["gap", "run", write("graph", workflow({"move": endless()}))]) as running:
        lab.expect("started")
        running.send_signal(signal.SIGINT)
    assert running.returncode == 130
    lab.expect("cancelled")


def test_no_route_runs_while_a_goal_ignores_its_cancellation(lab, monkeypatch):
    monkeypatch.setattr(goals, "CANCEL_S", 0.5)
    ros("run_action", action="/count")
    result = run(recovering(endless(DEAF, timeout_s=1)))
    assert not result.success and "may still be running" in str(result.error)
    assert "switched" not in lab.so_far()


def test_a_server_that_leaves_fails_its_goal():
    with Program("lab", "/other") as other:
        other.expect("ready")
        threading.Thread(target=lambda: (other.expect("started"), other.order("leave")), daemon=True).start()
        with pytest.raises(ToolError, match="its server has gone"):
            ros("run_action", action="/other/count", goal={"order": DEAF}, wait_s=WAIT_S)


def test_a_job_gets_best_effort_frames_latched_context_and_transforms():
    source = open_source("ros2:")

    class FiveFrames(Probe):
        def finalize(self):
            if len(self.data) == 5:
                source.close()
            return super().finalize()

    bindings = ContextBinding("/gain", "gain"), TransformBinding("optical", "base", "pose")
    rig = Rig(*bindings, unit=FiveFrames, sources=["/depth"])
    timer = threading.Timer(WAIT_S, source.close)
    timer.start()
    rig.manager.run(source)
    timer.cancel()
    outputs = rig.outputs("s:/depth")
    assert len(outputs) >= 5 and (outputs[-1]["frame"].tolist(), outputs[-1]["gain"]) == (
        [[1.5]],
        {"data": 3},
    )
    assert np.all(np.diff([each["pose"]["position"]["x"] for each in outputs]) > 0.03)


def test_the_command_warns_of_a_misspelt_topic_and_ends_cleanly_on_ctrl_c():
    write("graph", workflow({"it": call("geometry.iou", box_a=ref("in.frame"), box_b=ref("in.gain"))}))
    spec = {"workflow": "graph", "primary": "frame", "context": [{"stream": "/gian", "input": "gain"}]}
    Path("jobs.json").write_text(
        json.dumps({"specs": {"s": spec}, "jobs": [{"spec": "s", "source": "/depth"}]})
    )
    command = ["gap", "jobs", "run", "jobs.json", "--from", "ros2:", "--no-trace"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as running:
        warning = running.stderr.readline()
        running.send_signal(signal.SIGINT)
        assert "Traceback" not in running.stderr.read()
    assert running.returncode == 130 and "Nearest to '/gian' among the streams seen: '/gain'" in warning
