import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from gap_core.cli import cli
from tests.gap_cassette.helpers import SAMPLES, echo, echoing, files, record
from tests.graphs import call, workflow, write


def gap(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


def test_show_lists_tools_and_calls_as_text_or_json():
    record(
        lambda ctx: [echoing(value)(ctx) for value in ("\x1b[2J[red]", np.zeros((50, 50)), *range(60))],
        echo=echo,
    )
    text = gap("cassette", "show", "run.mcap").output
    assert "62 calls" in text and "[red]" in text and "\x1b" not in text and "and 12 more" in text
    shown = json.loads(gap("cassette", "show", "run.mcap", "--json").output)
    assert shown["tools"] == {"ext.echo": 62}
    assert shown["calls"][1]["arguments"] == {"value": "<a float64 array of shape (50, 50)>"}
    assert shown["calls"][2] == {
        "at": "work@0",
        "tool": "ext.echo",
        "arguments": {"value": 0},
        "result": 0,
        "error": None,
    }
    assert "sam.segment" in gap("cassette", "show", SAMPLES / "version-1.mpk").output


def test_diff_finds_nothing_between_two_containers_of_one_run():
    done = gap("cassette", "diff", SAMPLES / "version-2.mcap", SAMPLES / "version-2.mpk")
    assert (done.exit_code, done.output) == (0, "The cassettes hold the same run.\n")


def test_diff_names_each_kind_of_difference():
    def calling(*calls):
        return lambda ctx: [ctx.tool(f"ext.{name}", value=value) for name, value in calls]

    record(calling(("echo", 1), ("see", 0), ("echo", 5)), "a.mcap", echo=echo, see=lambda value: {"z": 0.1})
    record(calling(("see", 0), ("echo", 2)), "b.mpk", echo=echo, see=lambda value, more=0: {"z": 0.2})
    done = gap("cassette", "diff", "a.mcap", "b.mpk", "--json")
    assert done.exit_code == 1
    assert [each["difference"] for each in json.loads(done.output)] == [
        "the parameter 'more' is new",
        "arguments.value: 1 -> 2",
        "it comes earlier among the visit's calls in b.mpk",
        "result.z: 0.1 -> 0.2",
        "only a.mcap has this call",
    ]


def test_exit_statuses_tell_a_departure_from_a_bad_file():
    record(None, graph=workflow({"a": call("ext.echo", value=1)}), echo=echo)
    write("same", workflow({"a": call("ext.echo", value=1)}))
    write("other", workflow({"a": call("ext.echo", value=2)}))
    Path("cut.mcap").write_bytes(Path("run.mcap").read_bytes()[:-1])
    assert gap("run", "same", "--replay", "run.mcap", "--no-trace").exit_code == 0
    assert gap("run", "other", "--replay", "run.mcap", "--no-trace").exit_code == 1
    assert gap("run", "other", "--replay", "run.mcap", "--no-trace", "--match", "order").exit_code == 0
    assert gap("run", "same", "--replay", "cut.mcap", "--no-trace").exit_code == 2
    assert gap("cassette", "show", "cut.mcap").exit_code == 2
    assert gap("validate", "same", "--replay", "run.mcap").exit_code == 0
    assert "ext.echo" in gap("tools", "list", "--replay", "run.mcap").output


@pytest.mark.parametrize("flags", [["--sim", "tabletop"], ["--video", "film.gif"]])
def test_a_replay_refuses_the_flags_of_a_connector(flags):
    graph = workflow({"a": call("ext.echo", value=1)})
    record(None, graph=graph, echo=echo)
    done = gap("run", write("same", graph), "--replay", "run.mcap", *flags)
    assert done.exit_code == 2 and f"Leave out {flags[0]}." in done.output
    assert files() == ["run.mcap", "same"]


USERS_TESTS = """
import os, sys
assert "gap_core" not in sys.modules
import gap, pytest

class Arm(gap.connector.Connector):
    from gap_core.tools import tool

    @tool("robot.move")
    def move(self, z):
        assert "--gap-record" in sys.argv
        return z

def graph(z):
    nodes = {"a": {"type": "tool", "tool": "robot.move", "inputs": {"z": z}}, "done": {"type": "end", "status": "success"}}
    return {"version": 3, "nodes": nodes, "edges": [["START", "a"], ["a", "done"]]}

@pytest.mark.parametrize("name", ["a/b", "A b"])
def test_move(gap_cassette, name):
    assert gap_cassette.execute(graph(name), Arm).outputs == {"a": name}

def test_drifts(gap_cassette):
    gap_cassette.execute(graph(gap_cassette.recording), Arm)

@pytest.mark.gap_cassette("loose.mpk", match="order", skip_missing=True)
def test_loose(gap_cassette):
    assert gap.execute(graph(gap_cassette.recording), Arm(), trace=False, **gap_cassette.options).success
"""


def test_the_fixture_fails_with_the_command_that_records_and_then_replays():
    def pytest(*arguments):
        plugins = ["--disable-plugin-autoload", "-p", "gap_cassette", "--assert=plain"]
        return subprocess.run(
            [sys.executable, "-m", "pytest", *plugins, *arguments], capture_output=True, text=True
        ).stdout

    Path("test_arm.py").write_text(USERS_TESTS)
    missing = pytest()
    assert "3 failed, 1 skipped" in missing and "pytest 'test_arm.py::test_move[A b]' --gap-record" in missing
    assert "4 passed" in pytest("--gap-record")
    assert len(list(Path("cassettes/test_arm").iterdir())) == 3 and Path("loose.mpk").exists()
    replayed = pytest()
    assert "1 failed, 3 passed" in replayed and "z = False" in replayed
