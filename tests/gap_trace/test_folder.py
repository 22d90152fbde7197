"""What a trace holds."""

import contextlib
import dataclasses
import itertools
import math
import subprocess
import sys
import threading
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

import gap
from gap_core.errors import BadInput
from gap_core.events import Note, StreamRead
from gap_trace.reader import open_trace
from tests.gap_trace.helpers import counting_to, files_in, loop, nodes_of, one_node, read, traced, wait_until
from tests.graphs import (
    ABORT,
    NOOP,
    WAIT_S,
    by,
    call,
    cli,
    ref,
    router,
    script,
    subgraph,
    use,
    workflow,
    write,
)

DATA = Path("trace/node_data")


def fail():
    raise ValueError("it slipped")


def test_a_run_leaves_every_documented_key():
    result = traced(
        workflow({"a": call("t.a", x=1), "b": call("t.a", x=ref("a.x"))}), a=lambda x: {"x": x + 1}
    )
    assert (result.trace_path, result.trace_error) == (Path("trace").absolute(), None)
    dag = read("trace/dag_trace.json")
    assert (dag["format_version"], dag["outcome"]["success"]) == (2, True)
    assert dag["plugins"]["trace"] == gap.__version__
    node_keys = "id name node_type script started_at finished_at duration_ms status condition_result"
    assert dag["nodes"][0].keys() >= {
        *node_keys.split(),
        "error_message",
        "has_inputs",
        "has_output",
        "assets",
    }
    assert [(node["id"], node["status"]) for node in dag["nodes"]] == [(f"n_000{n}", "ok") for n in range(3)]
    ends = {"from": 0, "to": 1, "from_id": "n_0000", "to_id": "n_0001", "from_name": "a", "to_name": "b"}
    assert dag["edges"][0].items() >= ends.items()
    assert [event["seq"] for event in dag["events"]] == list(range(len(dag["events"])))
    assert all(e.keys() >= {"timestamp", "node_id", "node_name", "status", "detail"} for e in dag["events"])
    assert [event["event_type"] for event in dag["events"] if event["node_name"] == "b"] == [
        "node_registered",
        "node_started",
        "inputs_recorded",
        "request_recorded",
        "output_recorded",
        "node_finished",
    ]
    assert {name: read(DATA / "b" / name) for name in files_in(DATA / "b")} == {
        "resolved_inputs.json": {"x": 2},
        "request.json": {"x": 2},
        "request.meta.json": {"tool": "t.a"},
        "output.json": {"x": 3},
    }
    assert sorted(file.name for file in Path("trace").iterdir()) == [
        "dag_trace.json",
        "node_data",
        "workflow.json",
    ]


def test_the_workflow_and_its_scripts_are_copied_as_they_were_loaded():
    source = "import helper\ndef run(ctx):\n    return {}\n"
    folder = write("pick", workflow({"a": script("scripts/a.py")}), a=source, helper="")
    with gap.WorkflowExecutor(folder, trace_dir="trace") as executor:
        (folder / "scripts/a.py").write_text("edited")
        executor.execute()
    assert Path("trace/workflow.json").read_bytes() == (folder / "workflow.json").read_bytes()
    assert files_in("trace/scripts") == ["a.py", "helper.py"]
    assert open_trace("trace").script("a") == source


def test_each_visit_of_a_loop_keeps_its_calls_and_the_latest_is_on_top():
    def count(ctx):
        for _ in range(3 - ctx.visit):
            ctx.tool("t.echo", value=ctx.visit)
        return counting_to(3)(ctx)

    traced(loop(), a=count, echo=lambda value: value)
    assert [read(DATA / f"a/iters/00{n}/calls/000_echo/response.json") for n in range(3)] == [0, 1, 2]
    assert [name for name in files_in(DATA / "a") if "iters" not in name] == files_in(DATA / "a/iters/002")
    assert read(DATA / "a/output.json")["count"] == 2
    node = nodes_of()["a"]
    assert (node["status"], len(node["visits"])) == ("ok", 3)
    assert (
        node["condition_result"].items()
        >= {"actual": "stop", "expected": ["again", "stop"], "met": True}.items()
    )
    assert [visit.route.target for visit in open_trace("trace").nodes["a"].visits] == ["a", "a", "done"]


def test_a_caught_error_keeps_its_traceback_and_its_call_and_recovery_follows():
    graph = workflow(
        {"grasp": use("sg"), "abort": {**ABORT, "recovery": [{"tool": "t.open", "inputs": {"wide": True}}]}},
        "START grasp",
        {"grasp": by("exit", ok="done", failed="abort")},
        subgraphs={"sg": subgraph({"close": call("t.close")}, on_error="failed")},
    )
    traced(graph, close=lambda ctx: ctx.tool("t.fail"), fail=fail, open=lambda wide: "open")
    statuses = {name: node["status"] for name, node in nodes_of().items()}
    assert statuses == {
        "grasp": "ok",
        "abort": "ok",
        "done": "skipped",
        "sg.close": "error",
        "sg.ok": "skipped",
    }
    assert nodes_of()["sg.close"]["error_message"] == "ValueError: it slipped"
    assert read(DATA / "sg.close/calls/000_fail/error.json")["message"] == "it slipped"
    assert read(DATA / "abort.recovery/calls/000_open/request.json") == {"wide": True}

    trace = open_trace("trace")
    failed = trace.first_failure
    assert (failed.address, failed.caught, trace.visit(failed.parent).node) == (
        "grasp@0/close@0",
        True,
        "grasp",
    )
    assert 'raise ValueError("it slipped")' in failed.error.traceback
    assert trace.details(failed).calls[0].error.type == "ValueError"
    [recovery] = trace.details(trace.visit("abort@0")).calls
    assert (recovery.recovery, recovery.response.data) == (True, "open")
    assert (trace.outcome.success, trace.outcome.exit_status) == (False, "failure")


@pytest.mark.parametrize("error", [ValueError("no"), KeyboardInterrupt(), SystemExit(3)])
def test_the_trace_is_finished_however_the_run_ends(error):
    def crash():
        raise error

    with pytest.raises(KeyboardInterrupt) if type(error) is KeyboardInterrupt else contextlib.nullcontext():
        traced(one_node(), a=crash)
    assert {name: node["status"] for name, node in nodes_of().items()} == {"a": "error", "done": "pending"}
    assert not open_trace("trace").first_failure.caught


def test_a_node_that_ignores_a_stop_is_not_left_running(monkeypatch):
    monkeypatch.setenv("GAP_PARALLEL_CANCEL_GRACE_S", "0.01")
    stuck, let_go = threading.Event(), threading.Event()
    graph = workflow({"a": call("t.a"), "b": call("t.b")}, "START a done; START b done")
    traced(graph, a=lambda: (stuck.set(), let_go.wait(WAIT_S)), b=lambda: (stuck.wait(WAIT_S), fail()))
    let_go.set()
    assert "still running" in nodes_of()["a"]["error_message"]


def test_each_send_copy_has_its_own_folder():
    fan = "def run(ctx):\n    return {'route': [{'to': 'score', 'inputs': {'x': x}} for x in range(3)]}"
    nodes = {"fan": {**router("scripts/fan.py"), "sends": ["score"]}, "score": call("t.score", x=0)}
    result = traced(write("pick", workflow(nodes, "START fan; score done"), fan=fan), score=lambda x: x * 2)
    assert result.error is None
    assert [read(DATA / f"score#{x}/output.json") for x in range(3)] == [0, 2, 4]
    assert {node["status"] for node in nodes_of().values()} == {"ok"}
    trace = open_trace("trace")
    assert trace.visit(trace.nodes["score#2"].visits[0].parent).node == "fan"


@pytest.mark.parametrize(("every", "kept"), [("", [0, 1, 2, 3, 4]), ("2", [0, 2, 4]), ("0", [])])
def test_stream_reads_are_sampled(monkeypatch, every, kept):
    def watch(ctx):
        for seq in range(5):
            ctx.run.emit(StreamRead(ctx, "camera", seq, {"seq": seq}, 12.5))

    monkeypatch.setenv("GAP_TRACE_STREAM_SAMPLE_N", every)
    traced(one_node(), a=watch)
    for seq in kept:
        assert read(DATA / f"a/stream_reads/00{seq}_camera/meta.json") == {
            "stream": "camera",
            "sampled_at": 12.5,
        }
    trace = open_trace("trace")
    assert [each.value.data["seq"] for each in trace.details(trace.visits[0]).stream_reads] == kept


@pytest.mark.parametrize("every", ["often", "-1", "1.5"])
def test_a_bad_sampling_rate_is_refused(monkeypatch, every):
    monkeypatch.setenv("GAP_TRACE_STREAM_SAMPLE_N", every)
    error = traced(one_node(), a=lambda: 0).error
    assert isinstance(error, BadInput)
    assert "GAP_TRACE_STREAM_SAMPLE_N" in str(error)


def test_notes_belong_to_a_visit_or_to_the_run():
    def note(ctx):
        ctx.run.emit(Note(ctx, "checkpoint", {"passed": np.True_}))
        ctx.run.emit(Note(None, "server_output", {"text": 'a\t,"value":b'}))

    traced(one_node(), a=note)
    trace = open_trace("trace")
    assert [(each.kind, each.data) for each in trace.visits[0].notes] == [("checkpoint", {"passed": True})]
    assert trace.notes[0].data == {"text": 'a\t,"value":b'}


def test_values_are_strict_json_with_large_arrays_summarised():
    cycle = []
    cycle.append(cycle)
    point = dataclasses.make_dataclass("Point", ["x"])(np.float32(0.5))
    odd = [
        math.nan,
        -math.inf,
        b"abc",
        np.arange(2),
        np.zeros(100, "u1"),
        10**5000,
        point,
        {2, 1},
        cycle,
        "\udc80",
    ]
    assert traced(one_node(), a=lambda: {1: odd}).trace_error is None
    assert read(DATA / "a/output.json") == {
        "1": [
            *(
                "nan",
                "-inf",
                "<bytes len=3>",
                [0, 1],
                "<ndarray shape=(100,) dtype=uint8>",
                "<int bits=16610>",
            ),
            *({"x": 0.5, "__class__": "Point"}, [1, 2], ["<nested too deep>"], "\udc80"),
        ]
    }


def test_a_value_that_cannot_be_read_is_reported_and_the_rest_is_kept():
    class Broken(list):
        def __iter__(self):
            raise RuntimeError("not now")

    result = traced(one_node(), a=Broken)
    assert result.success
    assert "not now" in result.trace_error
    assert read(DATA / "a/output.json").startswith("<not recorded")
    assert nodes_of()["done"]["status"] == "ok"


def test_arrays_become_assets_under_their_documented_names():
    random = np.random.default_rng(0)
    rgb, depth = random.integers(0, 256, (12, 16, 3), "u1"), random.random((12, 16), "f4")
    camera = {"name": "agentview", "rgb": rgb[:, :, ::-1], "depth": depth, "intrinsics": np.eye(3)}
    cloud = {"points": random.random((5, 3)), "colors": random.random((5, 3))}
    output = {"cameras": [camera], "masks": [depth > 0.5], "cloud": cloud, "labels": np.arange(200)}
    traced(one_node(), a=lambda: output)
    assets = DATA / "a/assets"
    assert nodes_of()["a"]["assets"] == [
        "output_cameras_agentview_rgb_rgb.png",
        "output_cameras_agentview_depth_depth.npy",
        "output_masks_0_mask.png",
        "output_cloud_cloud.npz",
        "output_labels_array.npy",
    ]
    assert np.array_equal(Image.open(assets / "output_cameras_agentview_rgb_rgb.png"), rgb[:, :, ::-1])
    assert np.array_equal(Image.open(assets / "output_masks_0_mask.png"), (depth > 0.5) * 255)
    assert np.array_equal(np.load(assets / "output_cameras_agentview_depth_depth.npy"), depth)
    with np.load(assets / "output_cloud_cloud.npz") as saved:
        assert np.array_equal(saved["positions"], cloud["points"])
        assert np.array_equal(saved["colors"], cloud["colors"])


@settings(max_examples=20)
@given(
    arrays("u1", array_shapes(min_dims=2, max_dims=2, max_side=9).map(lambda shape: (*shape, 3)))
    | arrays(
        st.sampled_from(["u1", ">f4", "f8", "i2", "i2,f4", "M8[s]"]),
        st.sampled_from([(10, 11), (5, 5, 5), (101,)]),
    )
)
def test_any_array_comes_back_as_it_was(array):
    traced(one_node(), a=lambda: array)
    trace = open_trace("trace")
    [asset] = trace.details(trace.visits[0]).output.assets
    loaded = asset.load()
    assert (loaded.shape, loaded.dtype, loaded.tobytes()) == (array.shape, array.dtype, array.tobytes())


@pytest.mark.parametrize("column", [0, 1])
def test_an_array_is_encoded_once_until_a_node_changes_any_pixel_of_it(column):
    def paint(frame):
        frame["rgb"][0, column] = 255
        frame["seen"].append("paint")
        return frame

    nodes = {"see": call("t.see")}
    for before, name in itertools.pairwise(["see", "b", "c", "d", "e", "paint"]):
        nodes[name] = call("t.paint" if name == "paint" else "t.keep", frame=ref(before))
    frame = {"rgb": np.zeros((20, 20, 3), "u1"), "seen": []}
    traced(workflow(nodes), see=lambda: frame, keep=lambda frame: frame, paint=paint)
    pictures = list(DATA.rglob("*.png"))
    assert (len(pictures), len({file.stat().st_ino for file in pictures})) == (16, 2)
    assert [file for file in pictures if np.any(Image.open(file))] == [
        DATA / "paint/assets/output_rgb_rgb.png"
    ]
    assert read(DATA / "paint/resolved_inputs.json")["frame"]["seen"] == []


def test_a_camera_that_reuses_its_buffer_has_every_frame_kept():
    buffer = np.zeros((480, 640, 3), "u1")
    traced(loop(), a=counting_to(24, rgb=lambda count: buffer.fill(count % 20) or buffer))
    trace = open_trace("trace")
    frames = [trace.details(visit).output.assets[0].load() for visit in trace.nodes["a"].visits]
    assert [(frame.min(), frame.max()) for frame in frames] == [(n % 20, n % 20) for n in range(24)]


def test_every_name_gets_its_own_folder_inside_the_trace():
    names = [
        "../x",
        "a/b",
        "a_b",
        "CON",
        "Grasp",
        "grasp",
        "x" * 300,
        "x" * 301,
        "\xe9",
        "e\u0301",
        "..",
        "a\0b",
    ]
    keys = dict.fromkeys(names, np.ones((2, 2), bool))
    graph = workflow({name: call("t.a", x=index) for index, name in enumerate(names)})
    result = traced(graph, "deep/trace", a=lambda x: {"x": x, **keys})
    assert (result.error, result.trace_error) == (None, None)
    assert all(name.startswith("deep/trace/") for name in files_in("."))
    folders = [folder.name for folder in Path("deep/trace/node_data").iterdir()]
    assert (
        len({unicodedata.normalize("NFC", name).casefold() for name in folders} - {"con"}) == len(names) + 1
    )
    trace = open_trace("deep/trace")
    outputs = [trace.details(trace.nodes[name].visits[0]).output for name in names]
    assert [output.data["x"] for output in outputs] == list(range(len(names)))
    assert len({str(asset.file).casefold() for asset in outputs[0].assets if asset.file}) == len(names)


def test_no_secret_reaches_the_trace_however_late_it_is_learnt():
    source = """
        def run(ctx, api_key, key):
            ctx.tool("t.login", password="in-the-script", access_token=key)
            raise ValueError(f"{api_key} was refused")
    """
    nodes = {
        "token": call("t.fetch"),
        "a": script("scripts/a.py", api_key="in-the-graph", key=ref("token.text")),
    }
    folder = write("pick", workflow(nodes), a=source)
    traced(
        folder,
        fetch=lambda: {"text": 'was "fetched"'},
        login=lambda password, access_token: f"Hello, {password}",
    )
    for name in files_in("trace"):
        text = Path("trace", name).read_text()
        assert not [secret for secret in ("in-the-script", "in-the-graph", "fetched") if secret in text], name
    trace = open_trace("trace")
    assert trace.first_failure.error.message == "<redacted> was refused"
    assert trace.workflow["nodes"]["token"]["tool"] == "t.fetch"


@pytest.mark.parametrize("password", ["node", "status", "error", "name", "grasp", "1234", "mask", "acted"])
def test_a_password_that_is_a_common_word_leaves_the_trace_readable(password):
    graph = workflow({"grasp": call("t.grasp"), "login": call("t.login", password=password)})
    traced(
        graph,
        grasp=lambda: [password, 1234, np.eye(2, dtype=bool)],
        login=lambda password: {"password": password},
    )
    trace = open_trace("trace")
    output = trace.details(trace.visit("grasp@0")).output
    assert (output.data[:2], output.assets[0].load().shape) == ([password, 1234], (2, 2))
    login = trace.details(trace.visit("login@0"))
    assert login.inputs.data == login.output.data == {"password": "<redacted>"}


def test_a_small_traced_run_imports_no_array_or_image_library():
    write("pick", workflow({"a": script("scripts/a.py")}), a="def run(ctx):\n    return {'x': 1}")
    command = [sys.executable, "-X", "importtime", "-m", "gap_core", "run", "pick"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "gap_trace.recorder.sink" in imported
    assert not imported & {"numpy", "PIL", "xxhash"}
    [folder] = Path("outputs").glob("run_*")
    assert f"Trace: {folder}" in done.stdout


def test_a_secret_in_a_large_array_of_text_is_in_no_file():
    traced(one_node(), a=lambda: {"access_token": "hunter2", "lines": np.array([b"key hunter2"] * 200)})
    assert not [name for name in files_in("trace") if b"hunter2" in Path("trace", name).read_bytes()]


def test_bytes_are_kept_but_for_a_secret_that_is_learnt_later():
    def login():
        wait_until((DATA / "a/assets/output_bytes.bin").exists)
        return {"password": "hunter2-9f8e7d"}

    traced(workflow({"a": call("t.a"), "b": call("t.b")}), a=lambda: b"\xff key hunter2-9f8e7d", b=login)
    trace = open_trace("trace")
    assert trace.details(trace.visits[0]).output.assets[0].load() == b"\xff key <redacted>"


def test_an_object_that_wraps_a_secret_is_not_opened():
    class SecretStr:
        def __init__(self):
            self._value = "hunter2"

    traced(one_node(), a=SecretStr)
    assert read(DATA / "a/output.json") == "<not recorded: SecretStr>"


def test_records_with_a_text_field_get_no_asset_for_a_secret_to_stay_in():
    records = np.array([(1, b"hunter2")] * 200, "i4,S8")
    nodes = {"a": call("t.a"), "b": call("t.b")}
    traced(workflow(nodes), a=lambda: records, b=lambda: {"access_token": "hunter2"})
    assert not [name for name in files_in("trace") if b"hunter2" in Path("trace", name).read_bytes()]


def test_an_array_that_changes_between_two_copies_of_a_node_is_kept_both_times():
    image = np.zeros((20, 20), "u1")

    def twice(ctx):
        for level in 1, 2:
            image.fill(level)
            ctx.run_copy("echo", {"x": image}, level)

    nodes = {"a": call("t.twice"), "echo": call("t.echo", x=0)}
    assert traced(workflow(nodes), twice=twice, echo=lambda x: x).success
    assert [np.max(Image.open(DATA / f"echo#{n}/assets/input_x_mask.png")) for n in (1, 2)] == [1, 2]


def test_a_name_that_the_locale_cannot_spell_gets_a_folder_that_it_can(monkeypatch):
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    assert cli("run", write("pick", workflow({"\xe9cart": NOOP})), "--trace-dir", "trace").returncode == 0
    trace = open_trace("trace")
    assert (trace.outcome.trace_error, trace.details(trace.visit("\xe9cart@0")).inputs.data) == (None, {})


def test_a_notes_large_arrays_are_assets_and_equal_ones_are_stored_once():
    points = np.arange(300, dtype=np.float32).reshape(100, 3)

    def note_twice(ctx):
        for count in range(2):
            ctx.run.emit(Note(ctx, "cloud", {"count": count, "seen": {"points": points}}))

    trace = open_trace(traced(one_node(), a=note_twice).trace_path)
    first, second = map(trace.note_value, trace.visits[0].notes)
    assert (first.data["count"], second.data["count"], second.assets[0].at) == (0, 1, ("seen",))
    assert (second.assets[0].load()["positions"] == points).all()
    assert first.assets[0].file.samefile(second.assets[0].file)
