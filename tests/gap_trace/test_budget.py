"""A trace stays within its budget, and leaves the end of the disk free."""

import os
from pathlib import Path

import numpy as np
import pytest

import gap
from gap_core.errors import BadInput
from gap_core.events import Note
from gap_trace.reader import open_trace
from gap_trace.writer import disk
from tests.gap_trace.helpers import counting_to, loop, one_node, traced
from tests.graphs import by, call, ref, subgraph, tools_of, use, workflow

FRAME_BYTES = 100_000
BUDGET_BYTES = 50 * FRAME_BYTES
BUDGET = {"trace_budget_gb": BUDGET_BYTES / 1e9}


def frame(count):
    return np.full((125, 100), count + 0.5)


def asset_bytes(folder="trace"):
    files = (file.stat() for file in Path(folder).rglob("*.npy"))
    return sum({file.st_ino: file.st_size for file in files}.values())


def kept(values):
    assert all(bool(value.assets[0].file) != value.assets[0].thinned for value in values)
    return [number for number, value in enumerate(values) if value.assets[0].file]


def outputs(trace, node):
    return [trace.details(visit).output for visit in trace.nodes[node].visits]


def test_past_its_budget_a_trace_loses_its_oldest_pictures_and_says_so(caplog):
    assert traced(loop(), options=BUDGET, a=counting_to(90, depth=frame)).trace_error is None
    trace = open_trace("trace")
    values = outputs(trace, "a")
    assert 0.9 * BUDGET_BYTES < asset_bytes() <= BUDGET_BYTES
    assert kept(values) == list(range(len(trace.thinned), 90))
    assert [value.data["count"] for value in values] == list(range(90))
    with pytest.raises(BadInput, match="it was thinned"):
        values[0].assets[0].load()
    assert ["--trace-budget-gb" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize("depth", [1, 2])
def test_child_runs_share_their_parents_budget_and_the_oldest_pictures_go(depth, caplog):
    folders = []

    def start(count, depth):
        tools = tools_of(a=lambda: start(count, depth - 1) if depth > 1 else frame(count))
        folders.append(gap.execute(one_node(), tools=tools).trace_path)

    def start_all():
        for count in range(20):
            start(count, depth)

    budget = {"trace_budget_gb": 10 * FRAME_BYTES / 1e9}
    assert traced(one_node(), options=budget, a=start_all).trace_error is None
    assert 8 * FRAME_BYTES < asset_bytes() <= 10 * FRAME_BYTES
    assert kept([outputs(open_trace(folder), "a")[0] for folder in folders[::depth]]) == list(range(11, 20))
    assert len(caplog.messages) == 1


def test_a_small_trace_is_neither_thinned_nor_warned_of(caplog):
    traced(loop(), a=counting_to(5, depth=frame))
    assert (kept(outputs(open_trace("trace"), "a")), caplog.messages) == ([0, 1, 2, 3, 4], [])


def test_one_long_visit_is_thinned_as_it_runs_but_keeps_its_inputs_for_when_it_fails():
    def servo(ctx, target):
        for count in range(90):
            ctx.tool("t.look", count=count)
        raise ValueError("it slipped")

    graph = workflow({"aim": call("t.look", count=-1), "servo": call("t.servo", target=ref("aim"))})
    traced(graph, options=BUDGET, servo=servo, look=frame)
    trace = open_trace("trace")
    details = trace.details(trace.first_failure)
    frames = kept([each.response for each in details.calls])
    assert asset_bytes() <= BUDGET_BYTES
    assert (frames[0] > 30, frames[-1], details.inputs.assets[0].load()[0, 0]) == (True, 89, -0.5)


@pytest.mark.parametrize("trouble", ["an error", "a checkpoint"])
def test_the_pictures_around_an_early_failure_stay(trouble):
    def check(ctx, count):
        if count == 10 and trouble == "an error":
            raise ValueError("it slipped")
        ctx.run.emit(Note(ctx, "checkpoint", {"name": "held", "passed": count != 10}))

    graph = workflow(
        {"a": call("t.a"), "check": use("sg", count=ref("a.count"))},
        "START a",
        {"a": by("go", again="check", stop="done"), "check": by("exit", ok="a", failed="a")},
        subgraphs={
            "sg": subgraph(
                {"c": call("t.check", count=ref("in.count"))}, inputs={"count": "int"}, on_error="failed"
            )
        },
    )
    assert traced(graph, options=BUDGET, a=counting_to(90, depth=frame), check=check).success
    frames = kept(outputs(open_trace("trace"), "a"))
    assert [number for number in frames if number < 40] == [8, 9, 10, 11, 12]
    assert asset_bytes() <= BUDGET_BYTES


def test_a_picture_that_is_still_in_use_outlives_newer_ones():
    traced(loop(), options=BUDGET, a=counting_to(90, background=lambda count: frame(-1), depth=frame))
    trace = open_trace("trace")
    assert [bool(asset.file) for asset in outputs(trace, "a")[0].assets] == [True, False]


@pytest.mark.parametrize("budget", [-1, "lots", float("nan")])
def test_a_bad_budget_is_refused(budget):
    error = traced(one_node(), options={"trace_budget_gb": budget}, a=lambda: 0).error
    assert isinstance(error, BadInput)
    assert "trace_budget_gb" in str(error)


def free_bytes(folder):
    status = os.statvfs(folder)
    return status.f_bavail * status.f_frsize


def test_a_run_is_refused_if_only_the_last_gigabyte_is_free(monkeypatch):
    def nearly_full(path):
        return os.statvfs_result((4096, 4096, 10**8, 2**18, 2**18, 0, 0, 0, 0, 255))

    monkeypatch.setattr(os, "statvfs", nearly_full)
    assert "the last 1,024 MiB" in str(traced(one_node(), a=lambda: 0).error)


@pytest.mark.root
def test_near_the_end_of_the_disk_old_pictures_make_room_for_new(mount_disk, monkeypatch):
    monkeypatch.setattr(disk, "RESERVE_BYTES", 4 * 2**20)
    folder = mount_disk(mebibytes=10)
    assert traced(loop(), folder, a=counting_to(90, depth=frame)).trace_error is None
    assert free_bytes(folder) >= disk.RESERVE_BYTES
    frames = kept(outputs(open_trace(folder), "a"))
    assert (frames[0] > 0, frames[-1]) == (True, 89)


@pytest.mark.root
def test_values_that_would_take_the_end_of_the_disk_are_dropped_and_the_run_goes_on(mount_disk):
    folder = mount_disk(mebibytes=4)
    result = traced(loop(), folder, a=counting_to(90, text=lambda count: f"{count} " * 20_000))
    assert (result.success, "its disk is full" in result.trace_error) == (True, True)
    assert free_bytes(folder) > 1.9 * 2**20
    trace = open_trace(folder)
    assert (trace.state, trace.details(trace.visits[0]).output.data["count"]) == ("finished", 0)
