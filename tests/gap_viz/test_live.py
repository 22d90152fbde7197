"""The page on a run that is still going, and on how that ends."""

import re
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from queue import Queue

import pytest

from tests.gap_viz.helpers import heading, node, section, traced
from tests.graphs import WAIT_S, by, call, script, subgraph, use, workflow, write

expect = pytest.importorskip("playwright.sync_api").expect

WAIT = """
import sys

def run(ctx):
    print("ready", file=sys.stderr, flush=True)
    return {"line": input()}
"""


@contextmanager
def waiting_run():
    """It recovers from an error, and then each of two nodes waits for a line."""
    nodes = {"try": use("sg"), "first": script("scripts/wait.py"), "second": script("scripts/wait.py")}
    attempt = subgraph({"grip": script("scripts/grip.py")}, on_error="failed")
    routes = {"try": by("exit", ok="first", failed="first")}
    graph = workflow(nodes, "START try; first second done", routes, subgraphs={"sg": attempt})
    write("flow", graph, wait=WAIT, grip="def run(ctx):\n    raise ValueError('no grip')\n")
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(["gap", "run", "flow", "--trace-dir", "trace"], **pipes) as run:
        try:
            assert "ready\n" in run.stderr
            yield run
        finally:
            run.kill()


def test_a_hung_nodes_time_grows_and_after_kill_9_the_page_stays_where_it_died(view):
    with waiting_run() as run:
        page = view("trace")
        expect(node(page, "first, running")).to_be_attached()
        print("go on", file=run.stdin, flush=True)
        expect(heading(page)).to_have_text("second")
        for place in ".top .facts > :first-child", ".inspector .facts", "[aria-selected=true] .time":
            expect(page.locator(place)).not_to_have_text(page.locator(place).text_content())
    expect(page.locator(".top")).to_contain_text("Killedat least")
    expect(page.locator(".trail")).to_contain_text("Ended bysecondIt was running when the process died.")
    expect(heading(page)).to_have_text("second")
    page = view("trace")
    expect(node(page, "second, killed")).to_be_attached()
    node(page, "first, ok").click()
    expect(section(page, "Output")).to_contain_text('"go on"')


def test_ctrl_c_is_a_stop_and_no_fault_of_the_line_that_it_fell_on(view):
    with waiting_run() as run:
        run.send_signal(signal.SIGINT)
        run.wait(WAIT_S)
    page = view("trace")
    expect(page.locator(".top .pill")).to_have_text("Stopped by SIGINT")
    expect(heading(page)).to_have_text("first")
    expect(page.locator(".callout")).to_contain_text("Stopped by SIGINTIt was at scripts/wait.py")
    expect(page.locator(".inspector .marked, .inspector .bad, .top .bad, .trail.bad")).to_have_count(0)


def test_what_is_open_stays_open_and_counts_stay_true_as_a_run_goes_on(view):
    orders, began = Queue(), threading.Event()

    def work(ctx):
        began.set()
        while isinstance(order := orders.get(timeout=WAIT_S), int):
            for number in range(order):
                ctx.tool("t.echo", deep={"deeper": {"deepest": {"lost": [[number]]}}})
        return {"go": order}

    graph = workflow({"work": call("t.work")}, "START work", {"work": by("go", again="work", stop="done")})
    with ThreadPoolExecutor() as pool:
        run = pool.submit(traced, graph, work=work, echo=lambda deep: {})
        try:
            assert began.wait(WAIT_S)
            orders.put(22)
            page = view("trace", at="#visit=work@0")
            calls = section(page, "Tool calls")
            expect(calls).to_contain_text("1 left")
            calls.locator(".item > summary").last.click()
            calls.locator("summary", has=page.get_by_text("deepest", exact=True)).last.click()
            orders.put(2)
            expect(calls).to_contain_text("2 left")
            expect(calls.locator(".item[open] .key", has_text="lost")).to_be_visible()
            for total in 2, 3:
                orders.put("again")
                expect(page.locator(".stepper")).to_contain_text(f"visit 1 of {total}+")
        finally:
            orders.put("stop")
        assert run.result().success
    expect(page.locator(".stepper")).to_have_text(re.compile("visit 1 of 3[^+]"))
