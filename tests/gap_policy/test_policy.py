import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra import numpy as arrays
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

import gap
from gap.connector import Connector
from gap.errors import GuardLimitExceeded, TaskCancelled, ToolError
from gap.testing import make_test_observation
from gap_core.tools import tool
from gap_policy import wire
from tests.gap_policy.openpi_sample import FILE, VALUE
from tests.graphs import WAIT_S, call, run, tools_of, workflow, write

HANG_UP = object()


class PolicyServer:
    """Speaks openpi's protocol. `answer` gives a value to encode, bytes or text to send as they are, or HANG_UP."""

    def __init__(self):
        self.answer = lambda observation: {"actions": np.zeros((10, 7), np.float32), "echo": observation}
        self.requests, self.connections = [], []
        self.asked, self.released, self.left = threading.Event(), threading.Event(), threading.Semaphore(0)

    def handle(self, websocket):
        self.connections.append(websocket)
        websocket.send(wire.pack({"model": "test"}))
        with suppress(ConnectionClosed):
            for message in websocket:
                self.requests.append(observation := wire.unpack(message))
                self.asked.set()
                answer = self.answer(observation)
                if answer is HANG_UP:
                    break
                websocket.send(answer if isinstance(answer, str | bytes) else wire.pack(answer))
        self.left.release()


@pytest.fixture
def server():
    policy = PolicyServer()
    with serve(policy.handle, "127.0.0.1", 0, max_size=None, compression=None) as listening:
        policy.url = f"ws://127.0.0.1:{listening.socket.getsockname()[1]}"
        threading.Thread(target=listening.serve_forever, daemon=True).start()
        yield policy
        policy.released.set()


class Puppet(Connector):
    def __init__(self):
        self.actions = []

    @tool(name="robot.get_observation")
    def get_observation(self):
        return make_test_observation(image_hw=(12, 16))[0]

    @tool(name="sim.apply_policy_action", tags=("sim_step",))
    def apply_policy_action(self, action):
        self.actions.append(action.tolist())

    @tool(name="sim.check_success")
    def check_success(self):
        return {"task_completed": len(self.actions) >= 7}


def in_a_node(body):
    result = run(workflow({"a": call("t.body")}), body=body)
    if result.error:
        raise result.error.cause
    return result.outputs["a"]


def rollout(server, connector, options=None, **inputs):
    return run(workflow({"a": call("policy.run", url=server.url, **inputs)}), connector, options)


def test_the_encoding_is_that_of_openpi_client_byte_for_byte():
    assert wire.pack(VALUE) == FILE.read_bytes()
    decoded = wire.unpack(FILE.read_bytes())
    assert repr(decoded) == repr(VALUE) and decoded["actions"].flags.writeable


@settings(max_examples=30)
@given(
    arrays.arrays(
        arrays.floating_dtypes() | arrays.integer_dtypes(), arrays.array_shapes(min_dims=0, min_side=0)
    )
)
def test_any_array_survives_the_wire(array):
    copy = wire.unpack(wire.pack(array))
    assert (copy.dtype, copy.shape, copy.tobytes()) == (array.dtype, array.shape, array.tobytes())


def test_the_nodes_of_a_run_share_one_connection_which_closes_with_it(server):
    def ask(ctx, n):
        client = ctx.policy_executor.client_for(server.url)
        assert client is ctx.policy_executor.client_for(server.url.removeprefix("ws://"))
        assert client.get_server_metadata() == {"model": "test"}
        return [client.infer({"n": n + turn})["echo"]["n"] for turn in range(5)]

    nodes = {f"n{n}": call("t.ask", n=n * 10) for n in range(4)}
    result = run(workflow(nodes, ";".join(f"START {name} done" for name in nodes)), ask=ask)
    assert result.outputs == {f"n{n}": list(range(n * 10, n * 10 + 5)) for n in range(4)}
    assert len(server.connections) == 1 and server.left.acquire(timeout=WAIT_S)


def test_a_connection_lost_between_calls_is_made_again(server):
    def body(ctx):
        client = ctx.policy_executor.client_for(server.url)
        client.infer({"n": 1})
        server.connections[0].close()
        return client.infer({"n": 2})["echo"]

    assert in_a_node(body) == {"n": 2} and len(server.connections) == 2


def test_it_reconnects_only_once(server):
    def body(ctx):
        client = ctx.policy_executor.client_for(server.url)
        client.infer({})
        server.answer = lambda observation: HANG_UP
        client.infer({})

    with pytest.raises(ToolError, match="closed the connection"):
        in_a_node(body)
    assert len(server.connections) == 2


def test_a_late_answer_is_never_taken_for_the_next(server):
    server.answer = lambda observation: server.released.wait(WAIT_S) and observation

    def body(ctx):
        ctx.policy_executor.client_for(server.url).get_server_metadata()
        with pytest.raises(ToolError, match="did not answer in time"):
            ctx.policy_executor.client_for(server.url, timeout_s=0.05).infer({"n": 1})
        server.released.set()
        return ctx.policy_executor.client_for(server.url, timeout_s=WAIT_S).infer({"n": 2})

    assert in_a_node(body) == {"n": 2}


@pytest.mark.parametrize("stuck_in", ["the model", "the handshake"])
def test_cancelling_wakes_a_call_that_waits(server, stuck_in):
    server.answer = lambda observation: server.released.wait(WAIT_S)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        url = server.url if stuck_in == "the model" else f"127.0.0.1:{mute.getsockname()[1]}"
        tools = tools_of(ask=lambda ctx: ctx.policy_executor.client_for(url).infer({}))
        executor, held = gap.WorkflowExecutor(workflow({"a": call("t.ask")}), tools=tools, trace=False), []

        def cancel():
            held.append(server.asked.wait(WAIT_S) if url == server.url else mute.accept()[0])
            executor.cancel()

        threading.Thread(target=cancel).start()
        with executor, pytest.raises(TaskCancelled):
            executor.execute()
        assert not server.released.is_set()
        if url != server.url:
            held[0].close()


def marked(dtype, shape):
    return wire.pack({"actions": {b"__ndarray__": True, b"data": bytes(8), b"dtype": dtype, b"shape": shape}})


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ("Traceback ...\nKeyError: 'state'", "KeyError: 'state'"),
        (b"\xc1", "does not speak"),
        (marked("|O", [1]), "dtype object is not allowed"),
        (marked("<f8", [10**12]), "does not speak"),
        ({"other": 1}, "no array of numbers"),
        ({"actions": np.zeros((0, 7))}, "shape (0, 7)"),
        ({"actions": np.zeros((1, 2, 7))}, "shape (1, 2, 7)"),
        ({"actions": np.array([[0.0] * 7, [np.nan] * 7])}, "NaN"),
    ],
)
def test_a_bad_answer_moves_nothing(server, answer, said):
    server.answer, puppet = lambda observation: answer, Puppet()
    error = rollout(server, puppet).error
    assert isinstance(error.cause, ToolError) and said in str(error) and puppet.actions == []


def test_an_absent_server_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"ws://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(ToolError, match=f"The server at {url} (cannot be reached|did not answer)"):
            in_a_node(lambda ctx: ctx.policy_executor.client_for(url, timeout_s=2).infer({}))


@pytest.mark.parametrize("url", ["http://localhost:1", "ws://", "ws://localhost:port", None])
def test_a_bad_address_is_refused(url):
    with pytest.raises(ToolError, match="Write ws://HOST:PORT"):
        in_a_node(lambda ctx: ctx.policy_executor.client_for(url))


def test_an_observation_that_cannot_be_sent_says_so(server):
    with pytest.raises(ToolError, match="a set cannot be sent"):
        in_a_node(lambda ctx: ctx.policy_executor.client_for(server.url).infer({"a": {1}}))


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_loopback_is_never_sent_through_a_proxy(server, monkeypatch, host):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        for name in ("ws_proxy", "http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        url = server.url.replace("127.0.0.1", host)
        assert in_a_node(lambda ctx: ctx.policy_executor.client_for(url, timeout_s=5).infer({}))["echo"] == {}


def test_the_key_goes_in_the_header_and_nowhere_else(server):
    server.answer = lambda observation: "bad key sesame-123"
    result = rollout(server, Puppet(), {"record": "a.mpk", "keep_failed": True}, api_key="sesame-123")
    assert server.connections[0].request.headers["Authorization"] == "Api-Key sesame-123"
    assert "bad key" in str(result.error) and "sesame" not in str(result.error)
    assert b"sesame" not in Path("a.failed.mpk").read_bytes()


@pytest.mark.parametrize(
    ("url", "api_key"),
    [
        ("ws://gpu.invalid:8000", "sesame-123"),
        ("me:sesame-123@gpu.invalid:8000", None),
        ("ws://gpu.invalid/?token=sesame-123", None),
    ],
)
def test_a_key_is_never_sent_unencrypted_to_another_machine(url, api_key):
    with pytest.raises(ToolError, match="Use wss://"):
        in_a_node(lambda ctx: ctx.policy_executor.client_for(url, api_key=api_key))  # This opens nothing.


def test_a_secret_in_the_url_is_hidden_as_written_and_decoded(server):
    server.answer = lambda observation: "bad token open sesame"
    with pytest.raises(ToolError, match="bad token <redacted>") as caught:
        in_a_node(lambda ctx: ctx.policy_executor.client_for(f"{server.url}/?token=open%20sesame").infer({}))
    assert "sesame" not in str(caught.value)


def test_a_rollout_replans_and_ends_at_its_step_limit(server):
    server.answer = lambda observation: {"actions": np.arange(10)[:, None] * np.ones(7)}
    result = rollout(server, puppet := Puppet(), prompt="go", max_steps=7, replan_every=3)
    assert result.outputs["a"] == {"stopped_by": "step_limit", "steps": 7, "inferences": 3}
    assert [action[0] for action in puppet.actions] == [0, 1, 2, 0, 1, 2, 0]
    request = server.requests[0]
    assert request["prompt"] == "go" and request["observation/image"].shape == (12, 16, 3)
    assert request["observation/state"] == pytest.approx([0.3, 0, 0.5, np.pi, 0, 0, 0.04, -0.04])


def test_a_rollout_ends_when_its_stop_tool_says_so(server):
    result = rollout(server, Puppet(), stop_tool="sim.check_success", max_steps=7)
    assert result.outputs["a"] == {"stopped_by": "stop_tool", "steps": 7, "inferences": 2}


OPEN, CLOSED = [-1, -1], [1, 1]


@pytest.mark.parametrize(
    ("windows", "stopped_by"),
    [
        ([OPEN] * 3 + [CLOSED] * 3 + [OPEN] * 3, "gripper_cycle"),
        ([CLOSED] * 3 + [[1, -1], CLOSED, OPEN, OPEN, CLOSED] + [OPEN] * 3, "gripper_cycle"),
        ([[-1, 1]] * 3 + [OPEN] * 3, "step_limit"),
        ([CLOSED, CLOSED, OPEN, CLOSED] + [OPEN] * 3, "step_limit"),
        ([[0.4, 0.4]] * 3 + [OPEN] * 3, "step_limit"),
        ([CLOSED] * 3 + [[-0.4, -0.4]] * 3, "step_limit"),
    ],
    ids=["a cycle", "flickers open", "flickers closed", "a missed grasp", "half closed", "half open"],
)
def test_a_gripper_cycle_is_three_windows_closed_and_then_three_open(server, windows, stopped_by):
    remaining, steps = iter(windows), 2 * len(windows)
    server.answer = lambda observation: {"actions": [[0] * 6 + [grip] for grip in next(remaining)]}
    result = rollout(server, Puppet(), gripper_cycle_termination=True, max_steps=steps)
    assert result.outputs["a"] == {"stopped_by": stopped_by, "steps": steps, "inferences": len(windows)}


@pytest.mark.parametrize(
    "inputs",
    [{"max_steps": -1}, {"replan_every": 0}, {"stop_tool": "sim.check_success", "stop_field": "done"}],
)
def test_bad_settings_move_nothing(server, inputs):
    error = rollout(server, puppet := Puppet(), **inputs).error
    assert isinstance(error.cause, ToolError) and [*inputs][-1] in str(error) and puppet.actions == []


def test_a_guard_counts_each_action(server, monkeypatch):
    monkeypatch.setenv("GAP_MAX_SIM_STEPS", "3")
    assert isinstance(rollout(server, puppet := Puppet()).error, GuardLimitExceeded)
    assert len(puppet.actions) == 3


def test_a_policy_steers_the_simulated_arm_and_replays_with_no_websocket(server):
    def advance_4_cm(observation):
        assert observation["observation/wrist_image"].ndim == observation["observation/image"].ndim == 3
        wanted_x = server.requests[0]["observation/state"][0] + 0.04
        return {
            "actions": [
                [np.clip((wanted_x - observation["observation/state"][0]) / 0.02, -1, 1), *[0] * 5, -1]
            ]
            * 2
        }

    server.answer = advance_4_cm
    nodes = {"a": call("policy.run", url=server.url, max_steps=8), "b": call("robot.get_ee_pose")}
    folder = write("task", workflow(nodes))
    with gap.connector.sim("tabletop") as sim:
        result = gap.execute(folder, sim, trace=False, record="run.mpk")
    start_x = server.requests[0]["observation/state"][0]
    assert result.outputs["b"]["pose"]["position"]["x"] - start_x == pytest.approx(0.04, abs=0.003)
    replay = (
        "import gap, sys; result = gap.execute('task', replay='run.mpk', trace=False);"
        "assert result.outputs['a']['steps'] == 8, result; assert 'websockets' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", replay], check=True)
    assert len(server.connections) == 1
