"""A trace as a cassette."""

import json
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

import attrs
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image

import gap
import gap_codec as codec
from gap.errors import BadInput, PlanningFailed, ReplayMismatch, TaskCancelled
from gap.tools import tool
from gap_cassette.cassette import Cassette
from gap_trace.recording import Recording
from tests.gap_cassette.helpers import ONE_NODE, external, run
from tests.gap_trace.helpers import SAMPLES, files_in
from tests.graphs import call, ref, workflow

RANDOM = np.random.default_rng(0)
RGB, DEPTH = RANDOM.integers(0, 255, (120, 160, 3), np.uint8), RANDOM.random((120, 160), np.float32)
KEY = "sk-9fQ2xLm7Zr41TbW8"


def traced(work, graph=ONE_NODE, options=None, **functions):
    return run(work, external(**functions), graph, trace=True, trace_dir="trace", **(options or {}))


def replayed(work, graph=ONE_NODE, **options):
    return run(work, (), graph, replay="trace", **options)


def getting(ctx):
    return {"got": ctx.tool("ext.get")}


def comes_back(value):
    assert traced(getting, get=lambda: value).trace_error is None
    result = replayed(getting)
    assert result.success, result.error
    assert codec.pack(result.outputs["work"]["got"]) == codec.pack(value)


def why_not(result):
    assert isinstance(result.error, BadInput), result.error
    return str(result.error)


SHAPES = arrays.array_shapes(min_dims=0, min_side=0, max_side=6)
LEAVES = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text("aé\0\n\"'", max_size=4)
    | st.binary(max_size=4)
    | arrays.arrays(arrays.scalar_dtypes(), SHAPES)
    | arrays.scalar_dtypes().flatmap(arrays.from_dtype)
)
KEYS = st.text("ab", max_size=2) | st.integers(0, 3) | st.tuples(st.integers(0, 3))


@settings(max_examples=25)
@given(
    st.lists(
        st.recursive(
            LEAVES, lambda of: st.lists(of) | st.tuples(of, of) | st.dictionaries(KEYS, of), max_leaves=8
        ),
        min_size=5,
        max_size=5,
    )
)
def test_any_value_that_a_cassette_holds_comes_back_exactly(value):
    comes_back(value)


def test_large_arrays_of_every_kind_come_back_exactly():
    points = RANDOM.random((3, 2000)).T
    comes_back(
        {
            "cameras": [{"name": "wrist", "rgb": RGB, "depth": DEPTH[::-1]}],
            "masks": (DEPTH > 0.5, RGB[..., 0], RGB[:2, :2]),
            "cloud": {"points": points, "colors": points.astype(">f4")},
            7: [Image.fromarray(RGB), Image.fromarray(RGB).quantize(), RGB.tobytes(), 2**200, -0.0],
            "text": [np.array([["a", "bé"]]), np.array([b"\xff"]), np.str_("x"), "\ud800"],
            "records": np.zeros(3000, [("a", "f4"), ("b", "i8")]),
        }
    )


def test_a_frame_is_stored_once_and_as_it_was_when_it_arrived():
    def work(ctx):
        frame = ctx.tool("ext.get")
        ctx.tool("ext.send", frame=frame)
        before = float(frame["depth"].sum())
        frame["depth"][:] = 0
        return {"before": before}

    live = traced(work, get=lambda: {"rgb": RGB, "depth": DEPTH.copy()}, send=lambda frame: None)
    assert len({file.stat().st_ino for file in Path("trace").rglob("*.[pn][np][gy]")}) == 2
    assert replayed(work).outputs == live.outputs


def test_arguments_of_any_class_are_compared_and_errors_are_raised_again():
    @attrs.define
    class Goal:
        height: float

    def fail(goal, depth):
        raise PlanningFailed("No way.")

    def work(height, depth=DEPTH):
        return lambda ctx: ctx.tool("ext.go", goal=Goal(height), depth=depth)

    traced(work(0.1), go=fail)
    assert isinstance(replayed(work(0.1)).error.cause, PlanningFailed)
    assert "goal.height = 0.2, where trace has 0.1" in str(replayed(work(0.2)).error)
    assert isinstance(replayed(work(0.1, DEPTH + 0.01)).error, ReplayMismatch)


def test_a_connectors_state_is_stored_when_it_has_changed_even_in_place():
    class Dial(gap.connector.Connector):
        def __init__(self):
            self.state = {"turns": np.zeros(1)}

        def snapshot(self):
            return self.state

        @tool(name="robot.turn")
        def turn(self, by: int) -> None:
            self.state["turns"] += by

    graph = workflow({name: call("robot.turn", by=by) for name, by in {"a": 0, "b": 2, "c": 0}.items()})
    assert gap.execute(graph, Dial(), trace_dir="trace").success
    with closing(Recording("trace")) as recording:
        states = [(each.address, *recording.state(each)["turns"]) for each in recording.records if each.state]
    assert states == [("", 0), ("b@0", 2)]


def test_the_runs_inputs_need_not_be_given_again():
    graph = workflow({"a": call("ext.echo", value=ref("in.size"))})
    traced(None, graph, {"inputs": {"size": (1, DEPTH)}}, echo=lambda value: {"first": value[0]})
    assert replayed(None, graph).outputs == {"a": {"first": 1}}
    assert isinstance(replayed(None, graph, inputs={"size": (2, DEPTH)}).error, ReplayMismatch)


def test_a_replay_puts_its_own_credential_where_a_result_repeated_one(monkeypatch):
    monkeypatch.setenv("SERVICE_API_KEY", KEY)
    traced(getting, get=lambda: {"url": f"https://example.com/{KEY}", "names": np.array([KEY])})
    assert not [name for name in files_in("trace") if KEY.encode() in Path("trace", name).read_bytes()]
    monkeypatch.setenv("SERVICE_API_KEY", other := KEY.replace("9", "3"))
    assert replayed(getting).outputs["work"]["got"]["url"] == f"https://example.com/{other}"


def test_a_trace_that_is_too_old_thinned_or_lacks_a_value_says_why():
    assert "too old" in why_not(run(getting, replay=SAMPLES / "version-1"))

    assert traced(getting, get=lambda: {"seen": [Counter("aab")]}).success
    assert (
        "ext.get at work@0 could not be stored: value['seen'][0]: its type is collections.Counter"
        in why_not(replayed(getting))
    )

    def looking(ctx):
        return {"count": len([ctx.tool("ext.get") for _ in range(30)])}

    traced(looking, options={"trace_budget_gb": 2e-4}, get=lambda: RANDOM.random((100, 100)))
    assert "ext.get at work@0 were thinned" in why_not(replayed(looking))

    shutil.rmtree("trace/node_data/external_calls")
    assert "records.jsonl is missing" in why_not(replayed(looking))


def test_damaged_records_are_refused_without_a_traceback():
    traced(getting, get=lambda: (1, DEPTH))
    file = Path("trace/node_data/external_calls/records.jsonl")
    text = file.read_text()
    for old, new in [
        ('"tuple"', '"eval"'),
        ('"kind":"call"', '"kind":5,"x":1'),
        ("000_", "../"),
        ('"json"', '"j"'),
    ]:
        file.write_text(text.replace(old, new))
        assert "trace" in why_not(replayed(getting))


def test_a_killed_run_replays_as_far_as_it_came():
    graph = workflow({"a": call("ext.get"), "b": call("ext.die")})
    program = f"""
import os, gap
from gap_core.tools import tool
tools = [tool("ext.get", external=True)(lambda: {{"n": (1, 2)}}), tool("ext.die", external=True)(lambda: os.kill(os.getpid(), 9))]
gap.execute({json.dumps(graph)}, tools=tools, trace_dir="trace")
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == -9
    result = gap.execute(graph, replay="trace", trace=False)
    assert result.outputs == {"a": {"n": (1, 2)}}
    assert isinstance(result.error, TaskCancelled) and "killed here" in str(result.error)


def test_the_sample_of_this_format_opens_as_a_cassette():
    with Cassette(SAMPLES / "replayable-2") as cassette:
        (only,) = cassette
    assert only.arguments == {"by": 2} and only.result["size"] == (1, 2) and only.result["mask"].dtype == bool
