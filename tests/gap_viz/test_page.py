"""The page in a real browser, on traces of real runs."""

import json
import re
import threading
from pathlib import Path

import numpy as np
import pytest

import gap
from gap_robot_connector import example
from tests.gap_trace.helpers import SAMPLES, counting_to, loop, one_node
from tests.gap_trace.test_diff import as_gap_writes_it
from tests.gap_viz.helpers import MARKUP, camera, heading, looping, node, returning, section, traced
from tests.graphs import (
    ABORT,
    WAIT_S,
    by,
    call,
    cli,
    router,
    script,
    subgraph,
    tools_of,
    use,
    workflow,
    write,
)

expect = pytest.importorskip("playwright.sync_api").expect


def routes(page, kind):
    return page.locator(f".edge.{kind} title")


def test_a_success_shows_its_route_and_works_by_keyboard(view, demo_runs):
    page = view(demo_runs / "good")
    expect(heading(page)).to_have_text("look")
    expect(page.locator(".top")).to_contain_text("Succeeded")
    expect(page.locator(".trail")).to_have_count(0)
    expect(node(page, "abort, not run")).to_be_attached()
    taken = set(page.locator(".edge.taken title, .edge.current title").all_text_contents())
    assert {"look → grasp", "grasp → place", "look_again → verify", "verify → done"} <= taken
    assert not {"look → verify", "grasp → look_again", "verify → abort"} & taken

    for key, name in ("ArrowRight", "move_to_view"), ("j", "observe"), ("j", "survey"), ("]", "survey"):
        page.keyboard.press(key)
        expect(heading(page)).to_contain_text(name)
    expect(page).to_have_url(re.compile("visit=look_again@0/survey@0$"))
    page.reload()
    expect(heading(page)).to_contain_text(re.compile("look_again.*survey"))
    page.keyboard.press("/")
    page.keyboard.type("grasp.lift")
    expect(page.get_by_role("option")).to_have_count(2)
    page.keyboard.press("Enter")
    expect(page.locator(".inspector .facts")).to_contain_text("robot.go_to_pose_cartesian")

    page.get_by_role("button", name="Close grasp").press("Enter")
    expect(node(page, "grasp.lift, ok")).to_have_count(0)
    page.get_by_role("button", name="Open place").click()
    node(page, "place.carry, ok").press("Enter")
    expect(page).to_have_url(re.compile("visit=place@0/carry@0$"))


def test_a_slipped_grasp_leads_to_its_checkpoint_and_to_what_differs(view, demo_runs):
    page = view(demo_runs)
    row = page.get_by_role("link").filter(has_text="Checkpoint 'held' failed")
    expect(row).to_contain_text("slipped")
    row.click()
    expect(heading(page)).to_have_text("look")
    page.locator(".trail", has_text="Went on after").get_by_role("button").click()
    expect(heading(page)).to_have_text("grasp")
    expect(section(page, "Checkpoints")).to_contain_text("“held” failed")
    expect(section(page, "Last camera frames").locator("img")).to_have_count(2)
    expect(node(page, "grasp.held, not run")).to_be_attached()
    expect(routes(page, "current")).to_have_text("grasp → look_again")

    page.keyboard.press("c")
    page.get_by_role("link", name="grasp (pass 2) in this run").click()
    expect(page.locator(".trail")).to_contain_text("Acheckpoint failed → slippedBok → held")
    page.get_by_role("option").filter(has_text="lift").click()
    expect(page).to_have_url(re.compile("visit=grasp@0/lift@0&with=grasp@1/lift@0$"))
    page.locator(".top").get_by_role("link", name="slipped").first.click()
    expect(heading(page)).to_have_text("look")
    page.keyboard.press("c")
    page.get_by_role("dialog").get_by_role("link").filter(has_text="good").click()
    expect(page.locator(".headings h2").first).to_have_text(re.compile("grasp .pass 1.*lift"))
    expect(page.locator(".trail")).to_contain_text("First difference")
    expect(page.locator(".changes .tr").nth(1)).to_contain_text("first difference")
    page.keyboard.press("n")
    expect(page.locator(".trail")).to_contain_text("Aempty -> slippedBholding -> held")
    page.keyboard.press("2")
    expect(node(page, "grasp.slipped, ok")).to_be_visible()
    expect(node(page, "grasp.held, ok")).to_be_visible()
    page.keyboard.press("3")
    expect(page.locator(".times")).to_contain_text("grasp.lift")


def test_a_crash_opens_on_the_line_that_raised_and_caught_errors_are_listed(view):
    nodes = {"try": use("sg"), "crash": script("scripts/crash.py", n=0)}
    attempt = subgraph({"grip": script("scripts/grip.py")}, on_error="failed")
    graph = workflow(
        nodes,
        "START try; crash done",
        {"try": by("exit", ok="done", failed="crash")},
        subgraphs={"sg": attempt},
    )
    sources = {
        "grip": "def run(ctx):\n    raise ValueError('no grip')\n",
        "crash": "open('imported', 'w').close()\n\ndef run(ctx, n):\n    return {'x': 1 / n}\n",
    }
    assert not gap.execute(write("flow", graph, **sources), trace_dir="trace").success
    Path("imported").unlink()

    page = view("trace")
    expect(page.locator(".trail")).to_contain_text("Ended bycrashZeroDivisionError")
    page.keyboard.press("p")
    expect(page.locator(".callout")).to_contain_text("Caught by try, which left by “failed”.")
    expect(node(page, "sg.grip, error, caught")).to_be_attached()
    page.keyboard.press("n")
    expect(page.locator(".callout .marked")).to_have_text("    return {'x': 1 / n}")
    page.get_by_text("Traceback", exact=True).click()
    expect(page.locator(".traceback")).to_contain_text("ZeroDivisionError: division by zero")
    section(page, "Source").locator("summary").click()
    expect(section(page, "Source")).to_contain_text("def run(ctx, n):")
    page.goto(page.url.partition("#")[0] + "#visit=nowhere@0")
    expect(page.locator(".inspector")).to_contain_text("This run has no nowhere@0")
    assert not Path("imported").exists()


def test_send_copies_have_their_own_lanes_and_the_quick_one_waits(view):
    graph = workflow(
        {"fan": {**router("scripts/fan.py"), "sends": ["work"]}, "work": call("t.work")},
        "START fan; work done",
    )
    fan = "def run(ctx):\n    return {'route': [{'to': 'work', 'inputs': {'n': n}} for n in (0, 1)]}\n"
    both = threading.Barrier(2, timeout=WAIT_S)

    def work(n):
        both.wait()
        threading.Event().wait(0.3 * n)  # It only has to be slow.

    assert traced(write("flow", graph, fan=fan), work=work).success
    page = view("trace", at="#visit=fan@0/work%230@0")
    expect(page.locator(".inspector .facts")).to_contain_text(re.compile("then waited .* for work#1"))
    expect(node(page, "work, ok")).to_contain_text("2")
    expect(routes(page, "send.taken")).to_have_text("fan → work")
    canvas, tips = page.locator(".timeline canvas"), {}
    box = canvas.bounding_box()
    for y in range(30, int(box["height"]), 9):
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + y)
        if page.locator(".tip").is_visible():
            tips[page.locator(".tip").text_content()] = y
    assert any(re.fullmatch("Waited .* for work#1", tip) for tip in tips), tips
    canvas.click(
        position={
            "x": box["width"] / 2,
            "y": next(y for tip, y in tips.items() if re.match("fan.*work#1", tip)),
        }
    )
    expect(heading(page)).to_contain_text("work#1")


def test_a_stream_shows_its_reads(view):
    with gap.connector.sim("conveyor", seed=1) as sim:
        gap.execute(example("track-and-reach"), sim, trace_dir="trace")
    page = view("trace", at="#visit=track@0")
    section(page, "Stream reads").locator(".item summary").last.click()
    section(page, "Stream reads").locator("figure").first.scroll_into_view_if_needed()
    expect(section(page, "Stream reads").get_by_alt_text("cameras.scene.rgb")).to_be_visible()


def test_arrays_are_pictures_and_a_mask_lies_over_its_own_camera(view):
    cameras, mask = [camera("left", 40), camera("right", 200)], np.zeros((24, 32), bool)
    mask[:12] = True
    cloud = {"points": np.random.default_rng(0).random((500, 3))}
    found = {"hit": {"mask": mask, "depth": cameras[1]["depth"]}, "cloud": cloud, "stamp_ns": 2**60 + 1}
    traced(
        workflow({"see": call("t.see"), "find": call("t.find")}),
        see=lambda: {"cameras": cameras},
        find=lambda: found,
    )
    page = view("trace", at="#visit=find@0")
    output = section(page, "Output")
    expect(output.locator("[data-kind=mask]")).to_contain_text("384 set (50.0%), over cameras.right.rgb")
    expect(output.locator("[data-kind=mask] img")).to_have_count(2)
    expect(output.locator("[data-kind=depth] .scale")).to_contain_text("2")
    expect(output).to_contain_text(str(2**60 + 1))
    output.locator("canvas").click()
    canvas = page.get_by_role("dialog").locator("canvas")
    expect(canvas).to_be_focused()
    before = canvas.evaluate("canvas => canvas.toDataURL()")
    page.keyboard.press("ArrowRight")
    assert canvas.evaluate("canvas => canvas.toDataURL()") != before


def test_a_graph_that_does_not_load_is_drawn_with_its_findings(view):
    graph = workflow({"a": {"type": "scrypt"}, "b": {"type": "noop"}, "abort": ABORT}, "START a b ghost")
    page = view(write("flow", graph))
    expect(page.locator(".top")).to_contain_text("Not valid")
    expect(node(page, "ghost, error")).to_contain_text("not declared")
    node(page, "a, error").click()
    expect(page.locator(".callout")).to_have_text([re.compile(r"Did you mean 'script'\?")])
    write("flow", workflow({"a": {"type": "noop"}}))
    page.keyboard.press("Escape")
    expect(page.locator(".inspector")).to_contain_text("Validation found nothing wrong.")


def test_a_large_graph_is_drawn_near_the_selection(view):
    gap.execute(
        workflow({f"n{index}": {"type": "noop"} for index in range(400)}),
        trace_dir="trace",
        node_visit_cap=999,
    )
    page = view("trace", at="#visit=n300@0")
    expect(node(page, "n300, ok")).to_be_in_viewport()
    expect(page.locator(".remark")).to_contain_text("only the nodes near the selection")
    assert page.get_by_role("option").count() < 60
    drawing, tools = (page.locator(f".graph .{part}").bounding_box() for part in ("viewport", "tools"))
    assert drawing["y"] + drawing["height"] <= tools["y"]


def test_a_trace_that_gap_wrote_opens_and_diffs(view):
    for name in "ab":
        as_gap_writes_it(SAMPLES / "version-1", name)
    Path("b/node_data/look/output.json").write_text('{"go": NaN}')
    Path("a/workflow.json").unlink()
    page = view("a", at="#visit=look@1")
    expect(section(page, "Output")).to_contain_text('"stop"')
    expect(page.locator("[data-kind=mask] img")).to_be_visible()
    expect(node(page, "look, ok")).to_be_attached()
    page = view("a", "b")
    expect(page.locator(".trail")).to_contain_text('output.go A"stop"B"nan"')


def test_a_comparison_says_what_it_could_not_compare(view):
    for name in "ab":
        traced(one_node(), name, a=lambda: {"x": 1})
    Path("b/node_data/a/output.json").unlink()
    page = view("a", "b")
    expect(page.locator(".trail")).to_have_text("No difference was found, but 1 value could not be compared.")
    expect(page.locator(".changes")).to_contain_text("outputNot compared: a trace lacks it")


def test_a_visit_links_to_the_run_that_it_started(view):
    inner = {**workflow({"deep": call("t.deep")}), "meta": {"name": "inner"}}
    traced(one_node(), "trace", a=lambda: gap.execute(inner, tools=tools_of(deep=lambda: 0)).success)
    page = view("trace", at="#visit=a@0")
    section(page, "Runs that it started").get_by_role("link", name="inner").click()
    expect(node(page, "deep, ok")).to_be_attached()


def test_a_thinned_picture_says_so(view):
    count = counting_to(3, depth=lambda count: np.full((20, 20), count + 0.5))
    gap.execute(loop(), tools=tools_of(a=count), trace_dir="trace", trace_budget_gb=1e-5)
    page = view("trace", at="#visit=a@0")
    expect(page.locator(".top")).to_contain_text("Pictures thinned")
    expect(section(page, "Output")).to_contain_text("it was thinned")


def test_in_a_trace_that_gap_wrote_a_closed_subgraph_shows_its_failure_and_an_abort_its_recovery(view):
    nodes = {"see": call("t.see"), "grasp": use("sg"), "abort": ABORT}
    inner = subgraph({"close": call("t.close")})
    write("old", workflow(nodes, "START see grasp abort", subgraphs={"sg": inner}))
    statuses = {"see": "ok", "grasp": "pending", "sg.close": "error", "abort": "pending"}
    ran = {"see": {"started_at": 1, "finished_at": 2}, "sg.close": {"started_at": 3, "finished_at": 4}}
    entries = [{"name": name, "status": status, **ran.get(name, {})} for name, status in statuses.items()]
    Path("old/dag_trace.json").write_text(json.dumps({"nodes": entries, "edges": [], "events": []}))
    recovery = Path("old/node_data/abort.recovery/calls/000_go_home")
    recovery.mkdir(parents=True)
    (recovery / "request.meta.json").write_text('{"tool": "robot.go_home"}')
    page = view("old", at="#visit=abort@0")
    expect(page.locator(".inspector")).to_contain_text("robot.go_home")
    expect(node(page, "grasp, error")).to_be_attached()
    assert "see → grasp" in routes(page, "taken").all_text_contents()


def test_markup_stays_text_served_and_saved(view):
    def fail(**inputs):
        raise ValueError(MARKUP)

    graph = workflow(
        {MARKUP: call("t.fail", **{MARKUP: MARKUP, "__proto__": {"x": 1}})}, meta={"name": MARKUP}
    )
    traced(graph | {"edges": [["START", MARKUP], [MARKUP, "done"]]}, fail=fail)
    assert cli("viz", "trace", "--html", "page.html").returncode == 0
    page = view("trace")
    for _ in "served", "saved":
        for part in (
            ".top h1",
            ".trail .name",
            ".steps .name",
            ".inspector h2",
            ".message",
            ".tree .key",
            ".node title",
        ):
            expect(page.locator(part).first).to_contain_text(MARKUP)
        expect(page.locator("img, b")).to_have_count(0)
        page.goto(Path("page.html").absolute().as_uri())


def test_a_saved_page_needs_no_trace_and_no_server(page):
    for name, level in ("bad", 10), ("good", 90):
        looping(3, name, lambda visit, level=level: {"eye": camera("eye", level if visit == 2 else 50)})
    assert cli("viz", "bad", "good", "--html", "out/report.html").returncode == 0
    for name in "bad", "good":
        Path(name).rename(f"moved-{name}")
    requests = []
    page.on("request", lambda request: request.url.startswith("blob:") or requests.append(request.url))
    page.goto(Path("out/report.html").absolute().as_uri())
    expect(page.locator(".changes")).to_contain_text(
        "output.eye.rgb first difference2,304 of 2,304 elements differ"
    )
    expect(page.get_by_alt_text("eye.rgb")).to_have_count(2)
    page.locator(".top").get_by_role("link", name="good").click()
    expect(section(page, "Output")).to_contain_text('"again"')
    assert len(requests) == 1


def test_the_page_follows_the_systems_theme_and_says_when_a_trace_is_damaged(view):
    returning({}, "runs/fine")
    Path("runs/broken").mkdir()
    Path("runs/broken/dag_trace.json").write_text(json.dumps({"nodes": 3}))
    page = view("runs")
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(16, 19, 25)")
    page.get_by_role("link").filter(has_text="Unreadable").click()
    expect(page.locator(".notice")).to_contain_text("is damaged, or is not a trace")
