import itertools
import threading
import time

import numpy as np
import pytest

import gap
from gap.errors import BadInput, StreamUnavailable
from gap.tools import tool
from gap_core.context import CancelToken
from gap_core.events import NodeStarted, StreamRead
from tests.graphs import call, ref, subgraph, tools_of, workflow
from tests.listener import Listener

HANDLE = ref("in.observation_stream")
WATCH = workflow({"watch": call("t.watch", stream=HANDLE)})


class Camera(gap.connector.Connector):
    """Each poll gives its own number, unless `fails(number)`."""

    def __init__(self, fails=lambda number: False):
        self.polls, self._fails = 0, fails

    def observer(self):
        return self._observe

    def _observe(self):
        self.polls += 1
        if self._fails(self.polls):
            raise OSError("no frame")
        return {"cameras": [{"number": self.polls}]}


def run(watch, camera, graph=WATCH, **options):
    return gap.execute(graph, camera, tools=[tool("t.watch")(watch)], **{"trace": False, **options})


def number(observation):
    return observation["cameras"][0]["number"]


@pytest.fixture
def pauses(monkeypatch):
    """Lets the poller's first `count` pauses take no time, and returns how long each was meant to be."""

    def measure(count, camera, graph=WATCH, **options):
        asked, enough, real_wait = [], threading.Event(), CancelToken.wait

        def wait(token, timeout_s=None):
            if len(asked) > count:
                enough.set()
                return real_wait(token)
            asked.append(timeout_s)
            return token.is_set()

        with monkeypatch.context() as patch:
            patch.setattr(CancelToken, "wait", wait)
            assert run(lambda stream: enough.wait(10), camera, graph, **options).success
        return asked[1:]

    return measure


def test_the_rate_comes_from_the_workflow_then_the_environment_then_the_option(pauses, monkeypatch):
    def period_s(*args, **options):
        return pytest.approx(max(pauses(20, Camera(), *args, **options)), rel=0.05)

    assert period_s() == 0.1
    assert period_s(observation_hz=0.5) == 2
    monkeypatch.setenv("GAP_OBSERVATION_STREAM_HZ", "0.25")
    assert period_s(observation_hz=0.5) == 4
    assert period_s({**WATCH, "meta": {"observation_stream_hz": "0.125"}}, observation_hz=0.5) == 8


def test_failed_polls_back_off_and_a_good_one_starts_that_afresh(pauses, caplog):
    asked = pauses(9, Camera(fails=lambda number: number != 7))
    assert asked[:6] + asked[7:] == [0.1, 0.2, 0.4, 0.8, 1.0, 1.0, 0.1, 0.2]
    assert caplog.text.count("a poll failed: OSError: no frame") == 2


@pytest.mark.parametrize("rate", ["fast", 0, -1, "nan", True])
def test_a_bad_rate_is_refused_wherever_it_is_set(rate, monkeypatch):
    camera = Camera()
    errors = [run(lambda stream: 0, camera, {**WATCH, "meta": {"observation_stream_hz": rate}}).error]
    errors.append(run(lambda stream: 0, camera, observation_hz=rate).error)
    monkeypatch.setenv("GAP_OBSERVATION_STREAM_HZ", str(rate))
    errors.append(run(lambda stream: 0, camera).error)
    for error, setting in zip(
        errors, ["$.meta.observation", "observation_hz", "GAP_OBSERVATION"], strict=True
    ):
        assert isinstance(error, BadInput)
        assert setting in str(error)
    assert camera.polls == 0


def test_reads_follow_the_polls_and_are_traced_by_node_and_number():
    def watch(stream):
        seen = [number(stream.latest())]
        while seen[-1] < 3:
            seen.append(number(stream.latest()))
            time.sleep(0.001)
        return seen

    listener, began_at = Listener(), time.time()
    seen = run(watch, Camera(), observation_hz=500, plugins=[listener]).outputs["watch"]
    reads = listener.of(StreamRead)
    assert seen == sorted(seen)
    assert [(e.ctx.node_id, e.stream, e.seq, number(e.value)) for e in reads] == [
        ("watch", "observation_stream", seq, value) for seq, value in enumerate(seen)
    ]
    assert all(began_at <= event.sampled_at <= time.time() for event in reads)


def test_there_is_no_value_until_a_poll_succeeds():
    result = run(lambda stream: stream.latest(timeout=0.01), Camera(fails=lambda number: True))
    assert isinstance(result.error.cause, StreamUnavailable)
    assert "within 0.01 s" in str(result.error)


def test_after_that_failed_polls_leave_the_last_observation_with_a_growing_age():
    failed = threading.Event()

    def watch(stream):
        first = stream.latest_with_age()
        assert failed.wait(10)
        time.sleep(0.001)
        return first, stream.latest_with_age(0)

    camera = Camera(fails=lambda number: number > 1 and not failed.set())
    (first, age_s), (later, later_age_s) = run(watch, camera, observation_hz=500).outputs["watch"]
    assert number(first) == number(later) == 1
    assert 0 <= age_s < later_age_s


def test_a_reference_refuses_an_observation_that_is_long_overdue(monkeypatch):
    failed, monotonic = threading.Event(), time.monotonic

    def let_a_minute_pass():
        assert failed.wait(10)
        monkeypatch.setattr(time, "monotonic", lambda: monotonic() + 60)

    nodes = {"wait": call("t.wait"), "use": call("t.use", value=ref("in.observation_stream.cameras"))}
    camera = Camera(fails=lambda number: number > 1 and not failed.set())
    tools = tools_of(wait=let_a_minute_pass, use=lambda value: value)
    error = gap.execute(workflow(nodes), camera, tools=tools, trace=False, observation_hz=500).error
    assert isinstance(error.cause, StreamUnavailable) and "s old" in str(error)


def test_a_longer_path_reads_from_the_newest_observation():
    node = call("t.watch", value=ref("in.observation_stream.cameras[0].number"))
    result = run(lambda value: value, Camera(), workflow({"watch": node}), observation_hz=0.01)
    assert result.outputs["watch"] == 1


@pytest.mark.parametrize(
    ("name", "declared", "at_site"),
    [
        ("observation_stream", {}, {}),
        ("observation_stream", {"observation_stream": "ObservationStream"}, {}),
        ("eyes", {"eyes": "ObservationStream"}, {}),
        ("eyes", {"eyes": "Any"}, {"eyes": HANDLE}),
    ],
)
def test_a_node_in_a_subgraph_gets_a_handle_of_its_own(name, declared, at_site):
    inner = subgraph({"watch": call("t.watch", stream=ref(f"in.{name}"))}, "START watch ok", inputs=declared)
    site = {"type": "subgraph", "ref": "sg", "inputs": at_site}
    graph, listener = workflow({"sg": site}, "START sg done", subgraphs={"sg": inner}), Listener()
    assert run(lambda stream: stream.latest(), Camera(), graph, plugins=[listener]).error is None
    assert [event.ctx.node_id for event in listener.of(StreamRead)] == ["sg.watch"]


def test_nothing_is_polled_for_a_graph_that_does_not_use_the_stream():
    camera, graph = Camera(), workflow({"watch": call("t.watch")})
    assert run(lambda: time.sleep(0.02), camera, graph).success
    assert camera.polls == 0


@pytest.mark.parametrize("divisor", [1, 0])
def test_the_run_waits_for_the_poll_in_progress_however_it_ends(divisor):
    polling, ended, log = threading.Event(), threading.Event(), []

    def slow(number):
        polling.set()
        ended.wait(10)
        time.sleep(0.02)
        log.append(number)

    def watch(ctx, stream):
        polling.wait(10)
        ended.set()
        return 1 / divisor

    assert run(watch, Camera(fails=slow), observation_hz=0.01).success == bool(divisor)
    assert log == [1]


@pytest.mark.parametrize("connector", [None, gap.connector.Connector()])
def test_the_stream_needs_a_connector_with_an_observer(connector):
    error = run(lambda stream: 0, connector).error
    assert [(f.code, f.path) for f in error.issues] == [("no-observations", "$.nodes.watch.inputs.stream")]


def test_validation_needs_neither_a_connector_nor_an_input():
    check = gap.validate(WATCH, structure_only=True)
    assert (check.findings, check.needed_inputs) == ([], {})


def test_the_inputs_name_is_reserved():
    assert "is reserved" in str(run(lambda stream: 0, Camera(), inputs={"observation_stream": 1}).error)


def test_a_replay_gives_the_recorded_reads_with_no_producer_and_no_connector(tmp_path):
    starts = itertools.count()

    def feed(ctx, stream):
        ctx.publish({"depth": np.full(2, next(starts)), "from": number(stream.latest())})

    def watch(stream, fed):
        return fed["depth"].tolist(), fed["from"], [stream.latest_with_age() for _ in range(3)]

    nodes = {
        "feed": {**call("t.feed", stream=HANDLE), "streaming": True},
        "watch": call("t.watch", stream=HANDLE, fed=ref("feed")),
    }
    graph, listener = workflow(nodes, "START feed; START watch done"), Listener()
    options = {"tools": [tool("t.feed", streaming=True)(feed), tool("t.watch")(watch)], "trace": False}
    recorded = gap.execute(graph, Camera(), record=tmp_path / "run.mpk", **options)
    replayed = gap.execute(graph, replay=tmp_path / "run.mpk", plugins=[listener], **options)
    assert (recorded.error, replayed.error) == (None, None)
    assert replayed.outputs == recorded.outputs
    assert next(starts) == 1
    assert sorted(event.ctx.node_id for event in listener.of(NodeStarted)) == ["done", "feed", "watch"]
    assert [event.seq for event in listener.of(StreamRead)] == [0, 1, 2, 3]


def test_the_simulator_can_be_polled_while_it_moves():
    def watch(ctx, stream):
        heights, arrived = set(), threading.Event()

        def look():
            while not arrived.wait(0.002):
                heights.add(stream.latest(10)["arms"][0]["ee_pose"]["position"]["z"])

        looker = threading.Thread(target=look)
        looker.start()
        for z in itertools.islice(itertools.cycle([0.2, 0.4]), 200):
            pose = {"position": {"x": 0.45, "y": 0.0, "z": z}, "rotation": {"w": 0, "x": 1, "y": 0, "z": 0}}
            ctx.tool("robot.go_to_pose", pose=pose)
            if len(heights) >= 4:
                break
        arrived.set()
        looker.join()
        return heights

    with gap.connector.sim("tabletop", seed=0) as sim:
        result = run(watch, sim, observation_hz=100)
    assert result.error is None
    assert len(result.outputs["watch"]) >= 4


@pytest.mark.parametrize(("every", "kept"), [(None, 6), ("3", 2), ("0", 0)])
def test_the_trace_folder_keeps_every_nth_read(every, kept, tmp_path, monkeypatch):
    if every:
        monkeypatch.setenv("GAP_TRACE_STREAM_SAMPLE_N", every)
    result = run(lambda stream: [stream.latest() for _ in range(6)], Camera(), trace=True, trace_dir=tmp_path)
    assert result.success
    assert len(list(tmp_path.glob("node_data/watch/stream_reads/*_observation_stream/value.json"))) == kept


def test_latest_refuses_an_overdue_observation_too_unless_any_age_is_allowed(monkeypatch):
    failed, monotonic = threading.Event(), time.monotonic

    def watch(stream):
        assert failed.wait(10)
        monkeypatch.setattr(time, "monotonic", lambda: monotonic() + 60)
        with pytest.raises(StreamUnavailable, match="s old"):
            stream.latest()
        return number(stream.latest(max_age_s=None))

    camera = Camera(fails=lambda number: number > 1 and not failed.set())
    assert run(watch, camera, observation_hz=500).outputs == {"watch": 1}
