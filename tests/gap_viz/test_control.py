"""Attempts, timeouts, monitors, races, nested workflows and breakpoints on the page."""

import re
import shlex
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import gap
from gap.errors import PlanningFailed, ValidationFailed
from tests.gap_viz.helpers import heading, node, returning, section
from tests.graphs import ABORT, WAIT_S, by, call, cli, ref, script, subgraph, tools_of, use, workflow, write

expect = pytest.importorskip("playwright.sync_api").expect

FEEL = "def run(ctx):\n    return {'grip': 'empty'}\n"


def write_controlled(folder):
    """It gets past a retry, a race, a timeout and a monitor, and fails two scopes down in a used workflow."""
    grasp = subgraph(
        {"feel": script("scripts/feel.py")},
        "START feel",
        {"feel": by("grip", held="ok", empty="slipped")},
        exits=("ok", "slipped"),
    )
    routes = {"grasp": by("exit", ok="done", slipped="abort")}
    pick = workflow({"grasp": use("sg"), "abort": ABORT}, "START grasp", routes, subgraphs={"sg": grasp})
    write(folder / "pick", pick, feel=FEEL)
    nodes = {
        "plan": {**call("t.plan"), "retry": {"attempts": 3}},
        "first": {"type": "race", "branches": ["button", "wander"]},
        "button": call("t.button"),
        "wander": call("t.hang"),
        "slow": use("timed"),
        "carry": use("watched"),
        "pick": {"type": "workflow", "use": "../pick"},
    }
    subgraphs = {
        "timed": subgraph({"reach": {**call("t.hang"), "timeout_s": 0.05}}, on_error="failed"),
        "watched": subgraph({"move": {**call("t.hang"), "monitors": [call("t.check")]}}, on_error="failed"),
    }
    routes = {"slow": by("exit", ok="carry", failed="carry"), "carry": by("exit", ok="pick", failed="pick")}
    return write(
        folder / "task", workflow(nodes, "START plan first slow; pick done", routes, subgraphs=subgraphs)
    )


def run_controlled(folder):
    plans, checks, began = [], [], threading.Event()

    def plan(ctx):
        plans.append(ctx.tool("t.button", waits=False))
        if len(plans) < 3:
            raise PlanningFailed(f"No way number {len(plans)}.")

    def hang(ctx):
        began.set()
        ctx.cancel_token.wait(WAIT_S)

    def check():
        checks.append(None)
        if len(checks) == 3:
            raise ValidationFailed("The cup has slipped.")

    tools = tools_of(
        plan=plan, hang=hang, check=check, button=lambda waits=True: waits and began.wait(WAIT_S)
    )
    return gap.execute(write_controlled(folder), tools=tools, trace_dir=folder / "trace").trace_path


@pytest.fixture(scope="module")
def controlled(tmp_path_factory):
    return run_controlled(tmp_path_factory.mktemp("controlled"))


def test_a_run_opens_on_what_ended_it_deep_in_a_used_workflow(view, controlled):
    page = view(controlled)
    expect(page.locator(".trail")).to_contain_text(re.compile("Ended bypick . grasp . feelIt gave 'empty'"))
    expect(page.locator(".callout")).to_contain_text(re.compile("The run went on to pick . grasp .*abort"))
    expect(node(page, "pick.sg.feel, led to failure")).to_be_in_viewport()
    section(page, "Source").locator("summary").click()
    expect(section(page, "Source")).to_contain_text("'grip': 'empty'")


def test_attempts_a_race_a_timeout_and_a_monitor_say_what_happened(view, controlled):
    page = view(controlled, at="#visit=plan@0")
    expect(section(page, "Attempts").locator(".message")).to_have_text(
        ["PlanningFailed: No way number 1.", "PlanningFailed: No way number 2.", "It succeeded."]
    )
    expect(section(page, "Tool calls").locator(".pass")).to_have_text([f"attempt {n}" for n in "12233"])
    expect(node(page, "plan, ok after a retry")).to_contain_text("up to 3 attempts")
    expect(page.get_by_role("option").filter(has_text="first")).to_contain_text("won by button")
    expect(node(page, "wander, cancelled")).to_be_attached()
    page.keyboard.press("n")
    expect(page.locator(".trail")).to_contain_text(re.compile("Went on afterslow . reachNodeTimeout"))
    expect(page.locator(".inspector .facts")).to_contain_text("0.05 s limit")
    page.keyboard.press("n")
    expect(heading(page)).to_contain_text("move.monitors[0]#2")
    expect(page.locator(".callout")).to_contain_text("The cup has slipped.")
    expect(page.locator(".edge.monitor.taken title")).to_have_text("move → move.monitors[0]")


def test_a_finding_in_a_used_workflow_marks_its_node_until_it_is_fixed(view):
    task = write("task", workflow({"pick": {"type": "workflow", "use": "../pick"}}))
    write("pick", workflow({"feel": script("scripts/feel.py")}), feel="(")
    page = view(task)
    expect(node(page, "pick, error")).to_be_attached()
    page.keyboard.press("n")
    expect(heading(page)).to_have_text("pick.feel")
    Path("pick/scripts/feel.py").write_text(FEEL)
    expect(page.locator(".top")).to_contain_text("Valid0 errors")


def test_a_pause_shows_while_it_lasts_and_then_what_was_changed_at_it(view):
    paused, released = threading.Event(), threading.Event()

    def on_break(pause):
        paused.set()
        released.wait(WAIT_S)
        pause.inputs["speed"] = 0.1

    graph = workflow({"aim": call("t.aim"), "move": call("t.move", speed=ref("aim.speed"))})
    options = {"tools": tools_of(aim=lambda: {"speed": 0.5}, move=lambda speed: 0), "trace_dir": "trace"}
    with ThreadPoolExecutor() as pool:
        pool.submit(gap.execute, graph, breakpoints=["move"], on_break=on_break, **options)
        try:
            assert paused.wait(WAIT_S)
            page = view("trace", at="#visit=move@0")
            expect(page.locator(".top .pill")).to_have_text("Paused")
            expect(node(page, "move, paused")).to_be_attached()
            expect(section(page, "Inputs")).to_contain_text("speed0.5")
        finally:
            released.set()
    expect(page.locator(".callout")).to_contain_text(re.compile("Paused for .* and then continued.*speed0.1"))


def test_the_commands_that_are_offered_resume_and_replay_from_the_selected_visit(view):
    nodes = {name: script(f"scripts/{name}.py") for name in ("one", "two", "three")}
    write("my flow", workflow(nodes), one=FEEL, two=FEEL, three="def run(ctx):\n    return 1 / 0\n")
    gap.execute("my flow", trace_dir="my trace")
    write("my flow", workflow(nodes), one=FEEL, two=FEEL, three=FEEL)
    page = view("my trace")
    commands = page.get_by_role("dialog").locator(".command code")
    page.get_by_role("button", name="Run from here…").click()
    expect(commands.first).to_have_text("gap resume 'my trace'")
    for key in "Escape", "k":
        page.keyboard.press(key)
    expect(heading(page)).to_have_text("two")
    page.keyboard.press("r")
    replay = "gap run 'my flow' --replay 'my trace'"
    expect(commands).to_have_text(["gap resume 'my trace' --from two@0", replay, f"{replay} --break two@0"])
    resumed = cli(*shlex.split(commands.first.text_content())[1:])
    assert (resumed.returncode, "Resuming my trace at two@0." in resumed.stderr) == (0, True)


def test_a_run_that_only_its_program_can_resume_says_so(view):
    returning({})
    page = view("trace", at="#visit=a@0")
    page.get_by_role("button", name="Run from here…").click()
    expect(page.locator(".ways")).to_have_text(
        "To go on from a@0, give its program resume='trace', resume_from='a@0'"
    )
