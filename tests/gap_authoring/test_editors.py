import json
import os
import subprocess
from pathlib import Path

import jsonschema
import pytest

from gap_core.api import load_plugins
from gap_core.commands import Example
from tests.graphs import ABORT, DONE, NOOP, call, cli, router, subgraph, workflow


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(cli("schema").stdout)
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def test_the_schema_accepts_every_shipped_workflow_and_the_keys_that_plugins_add(validator):
    files = [example.folder / "workflow.json" for example in load_plugins().table(Example).values()]
    files += (Path(__file__).parents[3] / "shared" / "corpus").glob("*.json")
    for file in files:
        validator.validate(json.loads(file.read_text()))
    validator.validate(
        workflow({"a": {**call("own.tool"), "streaming": True}, "b": {**router("r.py"), "sends": ["a"]}})
    )
    assert "robot.go_home" in validator.schema["definitions"]["tool"]["properties"]["tool"]["examples"]


@pytest.mark.parametrize(
    "graph",
    [
        {**workflow({}), "version": 2},
        {**workflow({}), "egdes": []},
        workflow({"a": {"type": "tool"}}),
        workflow({"a": {"type": "scrpit"}}),
        workflow({"a": {**NOOP, "tool": "x"}}),
        workflow({"START": NOOP}),
        workflow({"done": {**ABORT, "recovery": [{"service": "x"}]}}),
        workflow({}, subgraphs={"s": subgraph({"stop": DONE})}),
        workflow({}, subgraphs={"s": subgraph({}, outputs={"x": 1})}),
    ],
)
def test_the_schema_refuses_faults_of_form(validator, graph):
    assert not validator.is_valid(graph)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("gap val", "validate"),
        ("gap tools show geometry.io", "geometry.iou"),
        ("gap run w --sim tab", "tabletop"),
    ],
)
def test_the_shell_completes_commands_tools_and_connectors(typed, offered):
    words = {"COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" ")), "_GAP_COMPLETE": "bash_complete"}
    assert cli(env=os.environ | words).stdout.split() == [f"plain,{offered}"]


def test_bash_accepts_the_completion_script():
    script = 'eval "$(gap completion bash)"; complete -p gap'
    assert "_gap_completion" in subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout


def test_new_never_overwrites_and_suggests_examples():
    Path("taken").mkdir()
    Path("taken/mine.txt").write_text("mine")
    assert cli("new", "workflow", "taken").returncode == 2
    assert [file.name for file in Path("taken").iterdir()] == ["mine.txt"]
    assert "Did you mean 'pack-bin'" in cli("new", "workflow", "w", "--example", "packbin").stderr
