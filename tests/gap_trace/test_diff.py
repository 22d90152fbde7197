"""`gap trace-diff`, and the reader on stored traces."""

import dataclasses
import json
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from scipy.spatial.transform import Rotation

import gap
from gap_core.cli import cli
from gap_trace.reader import open_trace
from tests.gap_trace.helpers import SAMPLES, counting_to, loop, one_node, read, traced
from tests.graphs import ABORT, NOOP, by, call, subgraph, use, workflow, write


def trace_diff(*arguments):
    return CliRunner().invoke(cli, ["trace-diff", *map(str, arguments)], catch_exceptions=False)


def differences(a="a", b="b", *options):
    done = trace_diff(a, b, "--json", *options)
    found = [
        (d["kind"], d["address"], d["where"], d["a"], d["b"]) for d in json.loads(done.stdout)["differences"]
    ]
    assert done.exit_code == bool(found)
    return found


def two_outputs(a, b):
    traced(one_node(), "a", a=lambda: a)
    traced(one_node(), "b", a=lambda: b)


def test_equal_runs_agree_as_folders_or_as_files():
    for folder in "ab":
        traced(loop(), folder, a=counting_to(3, depth=lambda count: np.full((20, 20), np.nan)))
    done = trace_diff("a", "b/dag_trace.json")
    assert done.exit_code == 0
    assert "The runs agree" in done.stdout
    assert "Largest changes in time" in done.stdout
    shutil.copy("b/dag_trace.json", "alone.json")
    assert differences("a", "alone.json", "--no-values") == []
    assert trace_diff("a", "alone.json").exit_code == 3


def test_a_route_that_differs_is_found_though_the_final_statuses_agree():
    traced(loop(), "a", a=counting_to(3))
    traced(loop(), "b", a=counting_to(2))
    assert differences() == [
        ("value", "a@1", "output.go", "again", "stop"),
        ("route", "a@1", "", "again -> a", "stop -> done"),
        ("visit", "a@2", "", "ok", "not run"),
    ]
    assert [each[0] for each in differences("b", "a", "--no-values")] == ["route", "visit"]


def test_the_first_value_is_the_cause_inside_a_subgraph_and_not_its_effects():
    graph = workflow(
        {"look": use("sg")}, subgraphs={"sg": subgraph({"a": call("t.a")}, outputs={"x": {"$ref": "a.x"}})}
    )
    for folder, x in ("a", 1), ("b", 2):
        traced(graph, folder, a=lambda ctx: ctx.tool("t.see"), see=lambda x=x: {"x": x})
    assert differences() == [("value", "look@0/a@0", "calls.0(t.see).response.x", 1, 2)]


def test_a_failure_shows_with_its_message_as_plain_text():
    def fail():
        raise ValueError("[red]\x1b[2J")

    traced(one_node(), "a", a=lambda: 0)
    traced(one_node(), "b", a=fail)
    assert [each[0] for each in differences()] == ["status", "visit", "outcome"]
    assert "B: error (ValueError: [red]\\x1b[2J)" in trace_diff("a", "b").stdout


def test_numbers_agree_to_a_tolerance_and_keys_can_be_ignored():
    two_outputs({"x": 0.5, "at": 10**9}, {"x": 0.5 + 1e-9, "at": 10**9 + 1})
    assert [each[2] for each in differences()] == ["output.at"]
    assert differences("a", "b", "--ignore", "at") == []
    assert [each[2] for each in differences("a", "b", "--tolerance", "0")] == ["output.x"]


@pytest.mark.parametrize("shape", [(), (3,), (200,)])
def test_an_epoch_time_that_moved_by_25_minutes_is_a_difference(shape):
    two_outputs({"at": np.full(shape, 1.75e9)}, {"at": np.full(shape, 1.75e9 + 25 * 60)})
    assert differences()[0][2].startswith("output.at")


@pytest.mark.parametrize("dtype", ["u1", "f4", "i8"])
def test_arrays_are_compared_by_their_assets(dtype):
    changed = np.zeros((20, 20), dtype)
    changed[3, 4] = 7
    two_outputs({"seen": np.zeros((20, 20), dtype)}, {"seen": changed})
    assert [each[2] for each in differences()] == ["output.seen"]
    assert "1 of 400 elements differ, by up to 7" in trace_diff("a", "b").stdout


def test_clouds_agree_to_the_tolerance():
    two_outputs({"points": np.zeros((50, 3))}, {"points": np.full((50, 3), 1e-9)})
    assert differences() == []
    assert "positions: 150 of 150" in trace_diff("a", "b", "--tolerance", "0").stdout


def not_compared(a="a", b="b"):
    done = trace_diff(a, b, "--json")
    report = json.loads(done.stdout)
    assert (done.exit_code, report["agree"], report["missing_values"]) == (
        3,
        False,
        len(report["not_compared"]),
    )
    assert "agree" not in trace_diff(a, b).stdout
    return [each["where"] for each in report["not_compared"]]


def test_a_value_that_a_trace_has_lost_is_not_taken_for_equal():
    two_outputs(1, 2)
    Path("b/node_data/a/output.json").unlink()
    assert not_compared() == ["output"]


class Tensor:
    """As torch's is, when it has a gradient."""

    dtype = "torch.float32"

    def __init__(self, array, is_detached=False):
        self._array, self.shape, self._is_detached = array, array.shape, is_detached

    def tolist(self):
        return self._array.tolist()

    def detach(self):
        return Tensor(self._array, is_detached=True)

    def cpu(self):
        return self

    def __array__(self, dtype=None, copy=None):
        assert self._is_detached
        return self._array


class Grasp:
    def __init__(self, width, cloud=None):
        self.width, self.cloud = width, cloud


class Slotted:
    __slots__ = ("width",)

    def __init__(self, width):
        self.width = width


COMMANDS = [dataclasses.make_dataclass(name, ["speed"]) for name in ("Open", "Close")]
KINDS_OF_VALUE = {
    "a rotation": lambda n: Rotation.from_euler("z", n),
    "many rotations": lambda n: Rotation.from_rotvec(np.full((50, 3), n / 2)),
    "bytes": lambda n: [b"OPEN", b"SHUT"][n],
    "a bytearray": lambda n: bytearray([n] * 500),
    "a tensor": lambda n: Tensor(np.full((20, 20), n, "f4")),
    "an image": lambda n: Image.new("RGB", (20, 20), (n, 0, 0)),
    "a mask": lambda n: np.ma.array(np.ones((20, 20)), mask=bool(n)),
    "a small array's mask": lambda n: np.ma.array([1.0, 2.0], mask=[n, 0]),
    "masked or not": lambda n: [np.ones(200), np.ma.array(np.ones(200), mask=True)][n],
    "a masked cloud": lambda n: {"points": np.ma.array(np.ones((50, 3)), mask=bool(n))},
    "an array of objects": lambda n: np.array([None] * 200 + [n]),
    "an array of bytes": lambda n: np.array([b"x"] * 200 + [b"%d" % n]),
    "records with text": lambda n: np.array([(1, str(n))] * 200, "i4,U8"),
    "an object": Grasp,
    "an array in an object": lambda n: Grasp(0, np.full((50, 3), n)),
    "an object with slots": Slotted,
    "a dataclass's class": lambda n: COMMANDS[n](speed=1),
}


@pytest.mark.parametrize("make", KINDS_OF_VALUE.values(), ids=KINDS_OF_VALUE)
def test_every_kind_of_data_is_recorded_and_compared(make):
    two_outputs({"x": make(0)}, {"x": make(1)})
    assert [each[2][:8] for each in differences()] == ["output.x"]
    traced(one_node(), "same", a=lambda: {"x": make(1)})
    assert differences("b", "same") == []


def test_half_turns_that_are_a_hair_apart_agree():
    two_outputs(*(Rotation.from_rotvec([np.pi + hair, 0, 0]) for hair in (-1e-9, 1e-9)))
    assert differences() == []


def test_a_name_in_angle_brackets_is_text():
    two_outputs("<EOS>", "<EOS>")
    assert differences() == []


def nested(depth, leaf):
    return [nested(depth - 1, leaf)] if depth else leaf


@pytest.mark.parametrize(
    "make",
    [lambda n: threading.Lock(), lambda n: lambda: n, lambda n: 10**5000 + n, lambda n: nested(120, n)],
    ids=["a lock", "a function", "a huge number", "deep nesting"],
)
def test_what_cannot_be_recorded_is_not_taken_for_equal_and_can_be_ignored(make):
    two_outputs({"x": make(0), "y": 1}, {"x": make(1), "y": 1})
    assert [where[:8] for where in not_compared()] == ["output.x"]
    assert differences("a", "b", "--ignore", "x") == []


def test_secrets_are_not_taken_for_equal():
    two_outputs({"api_key": "sk-4f8a1c9e7b2d6035"}, {"api_key": "sk-9b3e5d7a1f0c8246"})
    assert not_compared() == ["output.api_key"]


@pytest.mark.parametrize(
    "text", ["<Rotation>", "<bytes len=4>", "<ndarray shape=(20, 20) dtype=torch.float32>"]
)
def test_what_an_older_trace_kept_only_the_type_of_is_not_taken_for_equal(text):
    shutil.copytree(SAMPLES / "version-1", "a")
    Path("a/node_data/done/output.json").write_text(json.dumps({"x": text}))
    assert not_compared("a", "a") == ["output.x"]


def test_thinned_arrays_are_compared_by_their_checksums():
    for folder, first in ("a", 0.5), ("b", 0.5), ("c", 9.5):
        count = counting_to(
            3, depth=lambda count, first=first: np.full((20, 20), count + 0.5 if count else first)
        )
        traced(loop(), folder, {"trace_budget_gb": 1e-5}, a=count)
    assert differences() == []
    assert "a file was thinned" in trace_diff("a", "c").stdout


def test_another_tool_is_a_difference_though_it_gives_the_same():
    for name in "ab":
        traced(workflow({"n": call(f"t.{name}")}), name, **{name: lambda: 0})
    assert differences() == [("value", "n@0", "tool", "t.a", "t.b")]


def test_a_damaged_value_is_not_compared_and_its_file_is_named():
    two_outputs(1, 2)
    Path("b/node_data/a/output.json").write_text("[1,]")
    done = trace_diff("a", "b")
    assert (done.exit_code, "node_data/a/output.json is not JSON" in done.output) == (3, True)


def test_a_json_file_of_another_name_does_not_borrow_the_values_beside_it():
    two_outputs(1, 2)
    Path("a/other.json").write_bytes(Path("b/dag_trace.json").read_bytes())
    assert trace_diff("a", "a/other.json").exit_code == 3


def test_quiet_prints_nothing_and_out_saves_the_report():
    two_outputs(1, 2)
    done = trace_diff("a", "b", "--quiet", "--out", "reports/diff.json")
    assert (done.exit_code, done.output) == (1, "")
    assert read("reports/diff.json")["agree"] is False


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("other", "no node in common"),
        ("missing", "There is no missing"),
        (".", "is not a trace"),
        ("a/workflow.json", "is not a trace"),
        ("newer.json", "Upgrade"),
    ],
)
def test_what_cannot_be_compared_is_refused(other, message):
    traced(one_node(), "a", a=lambda: 0)
    traced(
        {
            "version": 3,
            "nodes": {"end": {"type": "end", "status": "success"}, "x": NOOP},
            "edges": [["START", "x"], ["x", "end"]],
        },
        "other",
    )
    Path("newer.json").write_text('{"format_version": 99}')
    done = trace_diff("a", other)
    assert done.exit_code == 2
    assert message in done.output


def test_the_stored_sample_opens_and_agrees_with_a_run_of_today():
    trace = open_trace(SAMPLES / "version-1")
    assert (trace.format_version, trace.state, trace.outcome.success) == (1, "finished", True)
    assert [visit.route.target for visit in trace.nodes["look"].visits] == ["look", "done"]
    assert trace.details(trace.visit("look@1")).output.assets[0].load().tolist() == [[255, 255], [255, 0]]
    gap.execute(SAMPLES / "version-1", trace_dir="today")
    assert differences(SAMPLES / "version-1", "today") == []


def test_the_sample_of_format_2_opens_and_agrees_with_a_run_of_today():
    trace = open_trace(SAMPLES / "version-2")
    assert (trace.format_version, trace.outcome.success) == (2, True)
    mask, code = trace.details(trace.visit("look@1")).output.assets
    assert (mask.load().tolist(), code.load(), len(code.digest)) == ([[255, 255], [255, 0]], b"SHUT", 32)
    gap.execute(SAMPLES / "version-2", trace_dir="today")
    assert differences(SAMPLES / "version-2", "today") == []


@pytest.mark.parametrize("version", [1, 2])
def test_the_journal_of_a_killed_run_opens_in_each_format(version):
    trace = open_trace(SAMPLES / f"killed-{version}")
    assert (trace.format_version, trace.state, trace.first_failure.address) == (version, "killed", "look@1")
    output = trace.details(trace.visit("look@0")).output
    assert (output.data["go"], len(output.assets[0].digest)) == ("again", 32)


def as_gap_writes_it(source, target):
    """Only the documented keys, and GaP's statuses: a looped node is left running, and an end node pending."""
    shutil.copytree(source, target)
    dag = read(f"{source}/dag_trace.json")
    keys = {
        "nodes": "id name node_type script started_at finished_at duration_ms status condition_result "
        "error_message has_inputs has_output assets",
        "edges": "from to from_id to_id from_name to_name",
        "events": "seq event_type timestamp node_id node_name status detail",
    }
    dag = {part: [{key: each[key] for key in keys[part].split()} for each in dag[part]] for part in keys}
    look, done = dag["nodes"]
    look["status"] = "running"
    del look["condition_result"]["target"]
    done |= {"status": "pending", "started_at": None, "finished_at": None}
    dag["events"] = [{**event, "detail": {}} for event in dag["events"] if event["node_name"] == "look"]
    Path(target, "dag_trace.json").write_text(json.dumps(dag))


def test_a_trace_that_gap_wrote_opens_and_diffs():
    ours = SAMPLES / "version-1"
    as_gap_writes_it(ours, "a")
    trace = open_trace("a")
    assert (trace.format_version, trace.edges[0].source, trace.workflow["version"]) == (None, "look", 3)
    assert [visit.address for visit in trace.visits] == ["look@0", "look@1", "done@0"]
    assert [trace.details(visit).output.data["go"] for visit in trace.visits[:2]] == ["again", "stop"]
    assert differences("a", ours) == differences(ours, "a") == []

    as_gap_writes_it(ours, "b")
    assert differences() == []
    Path("b/node_data/look/output.json").write_text('{"go": NaN}')
    assert differences() == [("value", "look@1", "output.go", "stop", "nan")]


def test_a_loop_that_gap_left_running_agrees_with_one_that_finished():
    as_gap_writes_it(SAMPLES / "version-1", "a")
    dag = read("a/dag_trace.json")
    dag["events"] = [event for event in dag["events"] if event["event_type"] != "node_finished"]
    Path("a/dag_trace.json").write_text(json.dumps(dag))
    assert differences("a", SAMPLES / "version-1") == []


@pytest.mark.parametrize(
    ("see", "exit_value", "ends"),
    [("ok", "ok", ["done"]), ("ok", "failed", ["abort"]), ("ok", None, []), ("error", None, [])],
)
def test_the_end_node_of_a_trace_that_gap_wrote_follows_from_its_routes(see, exit_value, ends):
    nodes = {"see": call("t.see"), "grasp": use("sg"), "rest": NOOP, "abort": ABORT}
    routes = {"grasp": by("exit", ok="rest", failed="abort")}
    write("old", workflow(nodes, "START see grasp; rest done", routes))
    entries = {name: {"name": name, "status": "pending"} for name in [*nodes, "done"]}
    entries["see"] |= {"status": see, "started_at": 1, "finished_at": 2}
    entries["grasp"]["condition_result"] = exit_value and {"actual": exit_value, "met": True}
    Path("old/dag_trace.json").write_text(json.dumps({"nodes": list(entries.values())}))
    assert [visit.node for visit in open_trace("old").visits if visit.node in ("done", "abort")] == ends


@pytest.mark.parametrize("status", ["error", "pending", "skipped", "running"])
def test_gap_traces_with_no_events_differ_by_status(status):
    for name, each in ("a.json", "ok"), ("b.json", status):
        nodes = [{"name": "grasp", "node_type": "tool", "status": each, "started_at": None}]
        Path(name).write_text(json.dumps({"nodes": nodes, "edges": [], "events": []}))
    assert differences("a.json", "a.json") == []
    assert len(differences("a.json", "b.json")) == 1


def test_the_reader_gives_out_nothing_from_outside_the_folder():
    Path("outside").mkdir()
    Path("outside/output.json").write_text("1")
    Path("trace/node_data").mkdir(parents=True)
    Path("trace/node_data/linked").symlink_to(Path("outside").absolute())
    nodes = [
        {"name": name, "status": "ok", "script": "../outside/output.json"}
        for name in ("../../outside", "linked")
    ]
    Path("trace/dag_trace.json").write_text(json.dumps({"nodes": nodes}))
    trace = open_trace("trace")
    assert [(trace.details(visit).output, trace.script(visit.node)) for visit in trace.visits] == [
        (None, None)
    ] * 2
