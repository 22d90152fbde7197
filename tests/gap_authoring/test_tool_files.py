"""`--tools FILE.py`, and what `gap tools` and `gap validate` say of tools."""

import json
from pathlib import Path

import pytest

import gap
from gap_eval import evaluate
from tests.graphs import call, cli, script, workflow, write

TOOLS = '''
import os
from typing import TypedDict

from gap.tools import tool
from gap.types import Se3Pose

print("loading")
weighed = []


class Weight(TypedDict, total=False):
    grams: int
    poses: list[Se3Pose] | None


@tool(name="scale.weigh")
def weigh(tare: int = 0) -> Weight:
    """Weigh the tray.

    It must be still.
    """
    weighed.append(tare)
    return {"grams": 12 - tare, "process": os.getpid()}
'''
WEIGH = workflow({"weigh": call("scale.weigh", tare=2)})


@pytest.fixture
def file():
    file = Path("bänch kit", "my scale.py")
    file.parent.mkdir()
    file.write_bytes(TOOLS.replace("\n", "\r\n").encode("utf-8-sig"))
    return file


def test_a_files_tools_are_validated_listed_run_and_kept_in_the_trace(file):
    folder = write("w", WEIGH)
    assert cli("validate", folder).returncode == 2
    assert cli("validate", folder, "--tools", file).returncode == 0
    listed = {
        each["name"]: each for each in json.loads(cli("tools", "list", "--tools", file, "--json").stdout)
    }
    assert listed["scale.weigh"]["provider"] == str(file)
    result = json.loads(cli("run", folder, "--tools", file, "--json").stdout)
    assert result["outputs"]["weigh"]["grams"] == 10
    assert Path(result["trace_path"], "scripts/tool_files", file.name).read_bytes() == file.read_bytes()


def test_a_script_shares_the_module_of_a_tool_file_in_its_folder():
    graph = workflow({"weigh": call("scale.weigh", tare=2), "look": script("scripts/look.py")})
    folder = write("w", graph, look="import scale\ndef run(ctx): return {'tares': scale.weighed}")
    (folder / "scale.py").write_text(TOOLS)
    assert gap.execute(folder, tools=["w/scale.py"], trace=False).outputs["look"] == {"tares": [2]}


@pytest.mark.parametrize(
    ("source", "said"),
    [
        (None, "'kit/scale.py', which is not a file"),
        ("x = 1", "kit/scale.py holds no tool"),
        ("\n1 / 0", "kit/scale.py, line 2, does not import: ZeroDivisionError"),
        (TOOLS.replace("scale.weigh", "robot.weigh"), "only a connector may give"),
    ],
    ids=["absent", "empty", "broken", "reserved"],
)
def test_a_bad_tool_file_is_bad_input(source, said):
    Path("kit").mkdir()
    if source:
        Path("kit/scale.py").write_text(source)
    assert said in str(gap.execute(WEIGH, tools=["kit/scale.py"]).error)


def test_without_gap_authoring_a_tool_file_is_refused(file, monkeypatch):
    monkeypatch.setenv("GAP_DISABLE_PLUGINS", "authoring")
    assert "gap-authoring" in str(gap.execute(workflow({}), tools=[file]).error)


def test_an_evaluation_runs_its_own_copy_of_a_tool_file_and_notices_a_change(file):
    folder = write("w", WEIGH)
    assert gap.execute(folder, tools=[file], record="run.mcap", trace=False).success

    def break_the_file(progress):
        file.write_text("1 / 0")

    options = {"replay": "run.mcap", "tools": [file], "processes": 1, "out": "results"}
    assert evaluate(folder, on_progress=break_the_file, **options).success_rate == 1
    with pytest.raises(gap.errors.BadInput, match=r"my scale\.py"):
        evaluate(folder, **options)


def test_show_gives_the_fields_of_every_type_at_any_depth(file):
    shown = json.loads(cli("tools", "show", "scale.weigh", "--tools", file, "--json").stdout)
    types = {each["name"]: each["fields"] for each in shown["types"]}
    assert list(types) == ["Weight", "Se3Pose", "Vec3", "Quaternion"]
    assert types["Weight"][1] == {"name": "poses", "type": "list[Se3Pose] | None", "required": False}
    assert types["Vec3"][0] == {"name": "x", "type": "float", "required": True}
    assert "It must be still." in shown["description"]


def test_with_sim_the_tools_are_those_of_that_simulator():
    folder = write("w", workflow({"home": call("robot.go_home")}))
    assert cli("validate", folder, "--sim", "tabletop").returncode == 0
    assert "Did you mean 'tabletop'" in cli("validate", folder, "--sim", "tabeltop").stderr
    shown = json.loads(cli("tools", "show", "robot.go_home", "--sim", "tabletop", "--json").stdout)
    assert shown["provider"] == "the connector"
