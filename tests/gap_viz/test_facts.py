"""What the page states of values, frames, passes, findings and differences is so."""

import os
import re
import shutil
import time
from pathlib import Path

import numpy as np
import pytest

import gap
from gap_trace.viz.export import export
from gap_trace.viz.library import Library
from tests.gap_viz.helpers import camera, node, returning, section, traced
from tests.graphs import ABORT, by, call, ref, router, script, subgraph, use, workflow, write

expect = pytest.importorskip("playwright.sync_api").expect


def rows(page):
    return page.get_by_role("option")


def test_a_frame_is_as_old_as_its_taking_however_it_is_handed_on(view, monkeypatch):
    clock, skipped = time.time, []
    monkeypatch.setattr(time, "time", lambda: clock() + sum(skipped))
    nodes = {
        "old": call("t.see", level=10),
        "new": call("t.see", level=20),
        "wait": call("t.wait"),
        "pass_new": call("t.echo", frame=ref("new")),
        "pass_old": call("t.echo", frame=ref("old")),
        "fail": call("t.fail"),
    }
    tools = {"see": lambda level: camera("eye", level), "echo": lambda frame: frame, "fail": lambda: 1 / 0}
    traced(workflow(nodes), **tools, wait=lambda: skipped.append(600))
    monkeypatch.setattr(time, "time", clock)
    frames = section(view("trace"), "Last camera frames")
    expect(frames).to_contain_text(re.compile(r"Taken by new, 10 min \d+ s before this began"))
    expect(frames.locator("img")).to_have_count(1)


def test_a_number_shows_its_own_digits_and_a_mark_where_they_are_cut(view):
    returning(
        {
            "stamp": 1798891315.25,
            "near": 0.99996,
            "pose": [0.99999999, 2 / 3, 1.23456789e-9],
            "long": -(2**70) - 1,
        }
    )
    output = section(view("trace"), "Output")
    expect(output).to_contain_text("stamp1798891315.25near0.99996pose[0.9999…, 0.6666…, 1.234…e-9]")
    expect(output).to_contain_text(str(-(2**70) - 1))
    output.get_by_text("0.6666…").click()
    expect(output).to_contain_text(str(2 / 3))


def test_images_of_any_type_are_pictures_and_a_trajectory_is_numbers(view):
    ramp = np.arange(24 * 32).reshape(24, 32)
    images = {
        "millimetres": (ramp + 1000).astype(np.uint16),
        "rgba": np.dstack([ramp % 256] * 4).astype(np.uint8),
        "floats": np.dstack([ramp / ramp.max()] * 3),
        "planes": np.stack([ramp / ramp.max()] * 3),
    }
    returning({**images, "joints": np.arange(400, dtype=np.float32).reshape(50, 8) + 0.1})
    page = view("trace")
    for name in images:
        expect(page.get_by_alt_text(name)).to_be_visible()
    expect(page.locator(".scale")).to_have_text("10081759")
    page.get_by_role("button", name="joints").click()
    expect(page.get_by_role("dialog").locator("tr").last).to_have_text(re.compile(r"^49392\.1.*399\.1$"))
    page.keyboard.press("Escape")
    page.get_by_role("button", name="millimetres").click()
    page.get_by_role("button", name="Numbers").click()
    expect(page.get_by_role("dialog").locator("td").last).to_have_text("1767")


def test_a_node_that_fails_as_its_inputs_are_read_shows_them(view):
    move = call("t.move", speed=0.25, pose=ref("aim.pose.rotation"), item=ref("aim.item"))
    aim = {"pose": {"position": [1, 2]}, "item": "cup"}
    traced(workflow({"aim": call("t.aim"), "move": move}), aim=lambda: aim, move=lambda speed, pose, item: 0)
    inputs = section(view("trace"), "Inputs")
    expect(inputs).to_contain_text("speed0.25")
    expect(inputs).to_contain_text(
        "pose ← aim.pose.rotation leads only as far as aim.pose, from aimposition[1, 2]"
    )
    expect(inputs).to_contain_text('item ← aim.item from aim"cup"')


def test_a_pass_is_the_loops_whatever_the_node_missed(view):
    nodes = {
        "pick": call("t.pick"),
        "rare": call("t.rare"),
        "fan": {**router("scripts/fan.py"), "sends": ["work"]},
        "work": call("t.none"),
        "more": call("t.more"),
    }
    routes = {
        "pick": by("go", rare="rare", usual="fan"),
        "rare": by("go", again="rare", on="fan"),
        "more": by("go", again="pick", stop="done"),
    }
    fan = "def run(ctx):\n    return {'route': [{'to': 'work', 'inputs': {}}] * 2}\n"
    traced(
        write("flow", workflow(nodes, "START pick; work more", routes), fan=fan),
        pick=lambda ctx: {"go": "rare" if ctx.visit == 2 else "usual"},
        rare=lambda ctx: {"go": "on" if ctx.visit else "again"},
        more=lambda ctx: {"go": "stop" if ctx.visit == 2 else "again"},
        none=lambda: 0,
    )
    page = view("trace", at="#visit=fan@1/work%231@0")
    expect(page.locator(".heading .pass")).to_have_text("pass 2")
    expect(rows(page).filter(has_text="work#1")).to_contain_text("pass 2")
    expect(rows(page).filter(has_text="rare").locator(".pass")).to_have_text(
        ["pass 3", "pass 3.1", "pass 3.2"]
    )
    expect(rows(page).last).to_have_text(re.compile(r"^done\d"))
    page.get_by_role("searchbox").fill("work#0")
    expect(rows(page).locator(".name")).to_have_text(
        [re.compile(rf"fan \(pass {n}\) . work#0") for n in "123"]
    )


def test_runs_are_in_the_order_of_their_starts_whatever_their_folders_dates(view):
    for name in "first", "second":
        returning({}, f"runs/{name}")
    os.utime("runs/first", (2e9, 2e9))
    expect(view("runs").locator("a.tr .name")).to_have_text(["second", "first"])
    assert "first" not in re.search('id="answers">(.*?)</script>', export(Library([Path("runs")])).html)[
        1
    ].replace("first_", "")


TYPED = """
from typing import TypedDict
from lib.limits import MOST

class Found(TypedDict):
    count: int

def run(ctx, n=0) -> Found:
    return {"count": MOST}
"""


def test_a_workflow_that_has_run_is_checked_in_full_and_again_when_any_of_its_code_changes(view):
    def save(field, bound):
        inner = subgraph({"b": script("scripts/a.py")}, outputs={"count": ref(bound)})
        nodes = {"a": script("scripts/a.py"), "use": script("scripts/a.py", n=ref(field)), "sub": use("sg")}
        return write("flow", workflow(nodes, subgraphs={"sg": inner}), a=TYPED)

    limits, checks = Path("flow/scripts/lib/limits.py"), Path("flow/checkpoints/sg.py")
    limits.parent.mkdir(parents=True)
    limits.write_text("MOST = 3")
    assert gap.execute(save("a.count", "b.count")).trace_path == Path("flow").absolute()
    save("a.cuont", "c.count")
    page = view("flow/workflow.json")
    expect(node(page, "use, error")).to_be_attached()
    node(page, "sub, error").click()
    expect(page.locator(".callout")).to_have_text([re.compile("The output 'count' binds to 'c'")])
    save("a.count", "b.count")
    checks.parent.mkdir()
    for file, fixed in (limits, "MOST = 4"), (checks, "CHECKPOINTS = []"):
        expect(page.locator(".top")).to_contain_text("Valid0 errors")
        file.write_text("(")
        expect(page.locator(".top")).to_contain_text("Not valid")
        file.write_text(fixed)
    expect(page.locator(".top")).to_contain_text("Valid0 errors")


def test_the_copy_of_a_workflow_in_a_trace_is_not_called_valid(view):
    returning({})
    expect(view("trace/workflow.json").locator(".top")).to_contain_text("Only its structure was checked")


def test_a_comparison_never_calls_the_same_what_it_could_not_read(view):
    for name, count in ("a", 1), ("b", 2):
        traced(workflow({"one": call("t.a"), "two": call("t.a")}), name, a=lambda count=count: {"x": count})
    shutil.copy("b/dag_trace.json", "a/other.json")
    expect(view("a", "a/other.json").locator(".trail.warn")).to_contain_text("6 values could not be compared")

    Path("b/node_data/one/output.json").unlink()  # Equal files are one file.
    Path("b/node_data/one/output.json").write_text("{")
    page = view("a", "b")
    expect(page.locator(".trail")).to_contain_text("twooutput.x A1B21 not compared")
    expect(rows(page).locator(".time")).to_have_text(["?", "≠", ""])
    rows(page).first.click()
    expect(page.locator(".changes")).to_contain_text("outputNot compared")
    expect(section(page, "Output")).to_contain_text(re.compile("x1.*output.json is not JSON"))


def test_compare_offers_earlier_traces_opens_on_the_first_difference_and_marks_each(view):
    inner = subgraph({"reach": call("t.reach"), "close": call("t.close")}, on_error="failed")
    nodes = {"see": call("t.see"), "same": call("t.close"), "grasp": use("sg"), "abort": ABORT}
    graph = workflow(
        nodes,
        "START see same grasp",
        {"grasp": by("exit", ok="done", failed="abort")},
        subgraphs={"sg": inner},
    )
    for shift, reach in (0, lambda: 1 / 0), (1, lambda: 0):
        seen = {"slight": 1 + shift / 1000, **dict.fromkeys("abcdefgh", shift)}
        traced(graph, see=lambda seen=seen: seen, reach=reach, close=lambda shift=shift: {"shift": shift})
    page = view("trace", at="#visit=done@0")
    page.get_by_role("button", name="Compare…").click()
    page.get_by_role("dialog").get_by_role("link", name="earlier_traces").click()
    expect(page.locator(".changes .tr").nth(1)).to_have_text("output.slight first difference1.0011-0.001")
    expect(rows(page).locator(".name")).to_have_text(
        ["see", "same", "grasp", "reach", "close", "ok", "done", "abort"]
    )
    expect(rows(page).locator(".time")).to_have_text([*"≠≠≠≠", *["A only"] * 3, "B only"])
