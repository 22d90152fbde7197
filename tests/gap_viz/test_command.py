"""`gap viz` at the terminal."""

import json
import re
import signal
import socket
import subprocess
import urllib.request
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gap
from gap_core.errors import BadInput
from gap_trace.viz import export
from gap_trace.viz.library import Library
from gap_trace.viz.printing import as_mermaid, as_text
from gap_trace.viz.views.outline import outline_of_document
from tests.gap_viz.helpers import MARKUP, looping, returning
from tests.graphs import ABORT, by, call, cli, script, subgraph, use, workflow, write

PICK = workflow(
    {"pick": use("grasp"), "abort": ABORT},
    "START pick",
    {"pick": by("exit", ok="done", failed="abort")},
    subgraphs={"grasp": subgraph({"close": call("robot.close_gripper")}, on_error="failed")},
)


def answers_in(html):
    stored = json.loads(re.search(r'id="answers">(.*?)</script>', html)[1])
    return {question.partition("/")[2]: stored["texts"][at] for question, at in stored["questions"].items()}


def test_it_serves_the_traces_under_this_folder_until_ctrl_c():
    returning({}, "outputs/run_1")
    with subprocess.Popen(["gap", "viz", "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            url = re.fullmatch(r"Open (http://127.0.0.1:\d+/) .*\n", server.stdout.readline())[1]
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                f"{url}api/home"
            ) as response:
                assert [run["label"] for run in json.load(response)["runs"]] == ["outputs/run_1"]
        finally:
            server.send_signal(signal.SIGINT)
    assert server.returncode == 0


def test_a_taken_port_is_one_message_that_says_what_to_do():
    returning({})
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = cli("viz", "trace", "--port", taken.getsockname()[1])
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "is taken" in done.stderr
    assert "--port 0" in done.stderr


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        ([], "holds no trace"),
        (["missing"], "no file or folder missing"),
        (["x" * 5000], "There is no"),
        ("abc", "too many"),
        ("..", "is not a trace"),
    ],
)
def test_what_cannot_be_shown_is_refused(paths, message):
    with pytest.raises(BadInput, match=message):
        Library([Path(path) for path in paths])


def test_html_does_not_overwrite_what_is_not_a_page():
    write("flow", PICK)
    assert cli("viz", "flow", "--html", "flow/workflow.json").returncode == 2
    assert json.loads(Path("flow/workflow.json").read_text()) == PICK


def test_a_graph_is_printed_as_text():
    assert cli("viz", write("flow", PICK), "--format", "text").stdout.splitlines() == [
        "START",
        "  -> pick",
        "pick (subgraph grasp)",
        "  ok -> done",
        "  failed -> abort",
        "abort (end failure)",
        "done (end success)",
        "",
        "subgraph grasp (on error: failed)",
        "  START",
        "    -> close",
        "  close (tool robot.close_gripper)",
        "    -> ok",
        "  ok (noop)",
        "    -> END",
    ]


def test_a_traces_graph_is_printed_as_mermaid():
    looping(1)
    assert cli("viz", "trace", "--format", "mermaid").stdout.splitlines() == [
        "flowchart TD",
        '  n0["a"]',
        '  n1(["done"])',
        '  n2(["START"])',
        "  n2 --> n0",
        '  n0 -.->|"again"| n0',
        '  n0 -.->|"stop"| n1',
    ]


def test_markup_stays_text_in_the_terminal():
    outline = outline_of_document({"nodes": {MARKUP + "\nend": {"type": "noop"}}})
    assert as_text(outline) == MARKUP.replace("\x1b", "\\x1b") + "\\nend (noop)"
    assert re.fullmatch(r'flowchart TD\n  n0\("[\w /#;]+"\)', as_mermaid(outline))


_KEYS = st.sampled_from(
    ["nodes", "edges", "conditional_edges", "subgraphs", "mapping", "type", "ref", "sends", "a", ""]
)
_JSON = st.recursive(
    st.none() | st.integers() | _KEYS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_KEYS, inner),
)


@settings(max_examples=60)
@given(_JSON)
def test_any_json_has_an_outline_whose_arrows_join_its_boxes(document):
    outline = outline_of_document(document)
    assert as_mermaid(outline).startswith("flowchart TD")
    for scope in outline.scopes.values():
        assert {
            name for arrow in scope.arrows.values() for name in (arrow.source, arrow.target)
        } <= scope.boxes.keys()


@pytest.mark.parametrize("where", ["own folder", "elsewhere", "not run"])
def test_a_saved_page_holds_no_secret(where):
    secret = "sk-0123456789abcdef"
    source = f"KEY = '{secret}'\n\ndef run(ctx, api_key):\n    return {{}}\n"
    flow = write("flow", workflow({"a": script("scripts/a.py", api_key=secret)}), a=source)
    trace = flow if where != "elsewhere" else Path("trace")
    assert where == "not run" or gap.execute(flow, trace_dir=trace).success
    page = export.export(Library([trace]))
    assert secret not in page.html
    assert page.scripts_left_out == ("KEY" not in answers_in(page.html)["node/0"]) == (where == "own folder")


def test_a_saved_page_that_is_full_keeps_what_is_nearest_the_failure(monkeypatch):
    monkeypatch.setattr(export, "MAX_BYTES", 60_000)

    def output(visit):
        if visit == 40:
            raise ValueError("the fortieth")
        return {"rgb": np.random.default_rng(visit).integers(0, 256, (64, 64, 3), np.uint8)}

    looping(50, output=output)
    page = export.export(Library([Path("trace")]))
    answers = answers_in(page.html)
    assert {"visit/40", "visit/39", "picture/39/output/0"} <= answers.keys()
    assert "visit/0" not in answers
    assert page.values_left_out > 0
