import json
import threading
from pathlib import Path

import numpy as np
import pytest

from gap.errors import BadInput
from gap.jobs import ContextBinding, Graph, JobFactory, JobManager, JobResult, JobSpec, Message
from gap_context_gate import traces
from tests.gap_context_gate.helpers import JOB, POSE
from tests.graphs import WAIT_S, call, ref, tools_of, workflow


def graph_of(function, **options):
    step = call("t.step", frame=ref("in.frame"), pose=ref("in.pose"))
    return Graph(workflow({"step": step}), tools=tools_of(step=function), **options)


def outputs(graph, frames, pose=1):
    events = []
    with (
        graph,
        JobManager(JobFactory([JobSpec("s", graph, "frame", [POSE])]), on_event=events.append) as manager,
    ):
        manager.schedule("s", "/cam")
        manager.process([Message("/pose", 0, pose), *(Message("/cam", 1, frame) for frame in frames)])
    return [each.outputs.get("step") for each in events if isinstance(each, JobResult)]


def test_a_graph_runs_for_each_frame_and_outlives_a_failure():
    assert outputs(graph_of(lambda frame, pose: {"q": pose / frame}), [1, 0, 2]) == [
        {"q": 1},
        None,
        {"q": 0.5},
    ]
    assert list(Path().iterdir()) == []


def test_a_node_that_changes_its_inputs_changes_nothing_for_later_frames():
    def spoil(frame, pose):
        pose["xs"][0]["x"] += 1
        frame += 1
        return {"sum": pose["xs"][0]["x"] + int(frame[0])}

    assert outputs(graph_of(spoil), [np.zeros(1)] * 2, {"xs": [{"x": 0}]}) == [{"sum": 2}] * 2


def test_plain_outputs_hold_no_secret_from_the_context():
    graph = graph_of(lambda frame, pose: {"said": pose["api_key"]}, plain=True)
    assert outputs(graph, [0], {"api_key": "hunter22"}) == [{"said": "<redacted>"}]


def test_stopping_a_live_job_cancels_its_run():
    entered, cancelled = threading.Event(), threading.Event()

    def wait(ctx, frame, pose):
        with ctx.cancel_token.on_cancel(cancelled.set):
            entered.set()
            cancelled.wait(WAIT_S)

    with JobManager(JobFactory([JobSpec("s", graph_of(wait), "frame", [POSE])]), live=True) as manager:
        manager.schedule("s", "/cam")
        manager.process([Message("/pose", 0, 1), Message("/cam", 0, 1)])
        assert entered.wait(WAIT_S)
        manager.stop(JOB)
        assert cancelled.wait(WAIT_S)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({}, r"does not bind in\.pose"),
        ({"context": [ContextBinding("/pose", "posee")]}, "It binds 'posee': is that a misspelling"),
        ({"context": [ContextBinding("/pose", "pose", ["/camm"])]}, "only for the sources '/camm'"),
        ({"context": [POSE], "aux": {"roi": "/roi"}}, r"binds in\.roi, which its workflow never reads"),
        ({"context": [POSE], "dynamic_aux": {"m": "/m"}}, "cannot accumulate"),
    ],
)
def test_bindings_that_do_not_fit_the_graph_are_refused(more, message):
    factory = JobFactory([JobSpec("s", graph_of(lambda frame, pose: {}), "frame", **more)])
    with pytest.raises(BadInput, match=message):
        factory.create("s", "/cam")


def test_traces_stay_bounded_and_keep_the_failures(monkeypatch):
    for limit in ("LATEST_SUCCESSES", "FIRST_FAILURES", "LATEST_FAILURES"):
        monkeypatch.setattr(traces, limit, 2)

    def step(frame, pose):
        if frame % 2:
            raise KeyError if frame == 15 else ValueError

    outputs(graph_of(step, trace_dir="traces"), range(30))
    outputs(graph_of(step, trace_dir="traces"), range(6))
    first, second = sorted(Path("traces").iterdir())
    kept = [(path.name[:-9], int(path.name[-8:])) for path in sorted(first.iterdir())]
    assert kept == [*(("failed", n) for n in (1, 3, 15, 27, 29)), ("run", 26), ("run", 28)]
    assert (
        json.loads((first / "failed_00000015/node_data/step/resolved_inputs.json").read_text())["frame"] == 15
    )
    assert len(list(second.iterdir())) == 5
