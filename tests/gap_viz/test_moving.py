"""Finding one's way around the page: by keyboard, in a narrow window, and in a list of runs."""

import re
import shutil
import threading

import pytest

import gap
from gap_trace.reader import open_trace
from tests.gap_viz.helpers import heading, looping, node, returning, traced
from tests.graphs import WAIT_S, call, tools_of, workflow

expect = pytest.importorskip("playwright.sync_api").expect

_STRAYS = """(selector) => [...document.querySelectorAll(selector)].flatMap((element, at, all) => {
  const box = element.getBoundingClientRect();
  const meets = (other) => box.left < other.right - 1 && other.left < box.right - 1 && box.top < other.bottom - 1 && other.top < box.bottom - 1;
  const isOutside = box.right > innerWidth + 1 || box.bottom > innerHeight + 1;
  return isOutside || all.slice(0, at).some((other) => meets(other.getBoundingClientRect())) ? [element.textContent] : [];
})"""


@pytest.mark.parametrize("runs", [["slipped"], ["slipped", "good"]])
def test_in_a_narrow_window_nothing_overlaps_or_runs_off_the_page(view, demo_runs, runs):
    page = view(*(demo_runs / name for name in runs))
    expect(heading(page).first).to_be_visible()
    for width in 640, 900:
        page.set_viewport_size({"width": width, "height": 768})
        assert (
            page.evaluate(_STRAYS, ".top :is(h1, .pill, button, .side > .faint), .trail, .steps, .inspector")
            == []
        )


def test_the_keyboard_keeps_its_focus_and_can_go_back(view, demo_runs):
    page = view(demo_runs / "slipped", at="#visit=grasp@0")
    page.get_by_role("button", name="Its next visit").focus()
    for number in 2, 3, 3:
        page.keyboard.press("Enter")
        expect(page.locator(".stepper")).to_contain_text(f"visit {number} of 3")
        expect(page.get_by_role("button", name="Its next visit")).to_be_focused()

    page.goto(page.url.partition("#")[0] + "#visit=grasp@0/slipped@0")
    expect(heading(page)).to_contain_text("slipped")
    for key, address in ("j", "look_again@0"), ("k", "grasp@0/slipped@0"):
        page.keyboard.press(key)
        expect(page).to_have_url(re.compile(f"visit={address}$"))

    node(page, "abort, not run").focus()
    for key in "Shift+Tab", "Tab":
        page.keyboard.press(key)
    focused, room = (page.locator(each).bounding_box() for each in (":focus", ".viewport"))
    assert room["y"] <= focused["y"] <= room["y"] + room["height"] - focused["height"]


def test_the_timeline_scrolls_to_the_selection(view):
    names = [f"n{number}" for number in range(12)]
    together = threading.Barrier(len(names), timeout=WAIT_S)
    graph = workflow(
        {name: call("t.meet") for name in names}, "; ".join(f"START {name} done" for name in names)
    )
    result = gap.execute(
        graph, tools=tools_of(meet=lambda: together.wait()), trace_dir="trace", max_node_workers=12
    )
    last = [visit for visit in open_trace(result.trace_path).visits if visit.node != "done"][-1]
    page = view("trace", at=f"#visit={last.address}")
    expect(heading(page)).to_have_text(last.node)
    expect(page.locator(".scroller")).not_to_have_js_property("scrollTop", 0)


def test_the_list_of_runs_is_counted_filtered_sorted_current_and_as_it_was_after_back(view):
    returning({}, "runs/fine_0")
    for number in range(1, 40):
        shutil.copytree("runs/fine_0", f"runs/fine_{number}")
    traced(workflow({"a": call("t.a")}), "runs/bad", a=lambda: 1 / 0)
    page = view("runs")
    names = page.locator("a.tr .name")
    expect(page.locator(".filters button")).to_have_text(["All 41", "Succeeded 40", "Failed 1"])
    looping(2, "runs/looped")
    expect(names.first).to_have_text("looped")
    page.get_by_role("button", name="Failed 1").click()
    expect(page.locator("a.tr")).to_have_text([re.compile("bad.*a: ZeroDivisionError")])
    page.get_by_role("button", name="All 42").click()
    page.get_by_role("searchbox").fill("fine")
    for first in "fine_0", "fine_39":
        page.get_by_role("button", name="Trace").click()
        expect(names.first).to_have_text(first)

    page.get_by_role("link", name="fine_4").click()
    expect(heading(page)).to_have_text("a")
    page.go_back()
    expect(page.get_by_role("link", name="fine_4")).to_be_focused()
    expect(page.get_by_role("link", name="fine_4")).to_be_in_viewport()
    expect(names).to_have_count(40)
