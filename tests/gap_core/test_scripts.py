import sys

import pytest

import gap
from tests.graphs import codes, findings, script, workflow, write

ONE = workflow({"a": script("scripts/a.py")})


def outcome(source, **neighbours):
    return gap.execute(write("w", ONE, a=source, **neighbours), trace=False)


def test_inputs_arrive_as_keywords_whatever_the_context_is_called():
    graph = workflow({"a": script("scripts/a.py", x=2)})
    folder = write("w", graph, a="def run(context, x, y=5): return {'sum': x + y, 'id': context.node_id}")
    assert gap.execute(folder).outputs == {"a": {"sum": 7, "id": "a"}}


def test_none_is_an_empty_result_and_any_other_non_dict_is_an_error():
    assert outcome("def run(ctx): pass").outputs == {"a": {}}
    assert "returned a list" in str(outcome("def run(ctx): return [1]").error)


def test_a_missing_required_key_of_a_typed_dict_is_an_error():
    source = """
        from __future__ import annotations
        from typing import TypedDict
        from typing_extensions import NotRequired
        class Out(TypedDict):
            pose: int
            note: NotRequired[str]
        def run(ctx) -> Out: return %s
    """
    assert outcome(source % "{'pose': 1}").success
    assert "returned no 'pose'" in str(outcome(source % "{'note': ''}").error)


def test_an_async_script_works():
    assert outcome("async def run(ctx): return {'x': 1}").outputs == {"a": {"x": 1}}


def test_a_script_is_loaded_once_for_each_executor():
    graph = workflow({"a": script("scripts/a.py"), "b": script("scripts/a.py")})
    folder = write("w", graph, a="seen = []\ndef run(ctx): seen.append(1); return {'n': len(seen)}")
    executor = gap.WorkflowExecutor(folder, trace=False)
    assert [executor.execute().outputs["b"]["n"] for _ in range(2)] == [2, 4]
    assert gap.execute(folder, trace=False).outputs["b"]["n"] == 2


@pytest.mark.parametrize(
    "statement",
    [
        "from helper import VALUE",
        "from .helper import VALUE",
        "from scripts.helper import VALUE",
        "import helper; VALUE = helper.VALUE",
        "import scripts.helper; VALUE = scripts.helper.VALUE",
    ],
)
def test_two_workflows_each_import_their_own_neighbour(statement):
    source = f"{statement}\ndef run(ctx): return {{'value': VALUE}}"
    path_before = list(sys.path)
    executors = [
        gap.WorkflowExecutor(
            write(name, ONE, a=source, helper="from deeper import VALUE", deeper=f"VALUE = {name!r}")
        )
        for name in ("one", "two")
    ]
    assert [executor.execute().outputs["a"]["value"] for executor in executors] == ["one", "two"]
    assert sys.path == path_before and "helper" not in sys.modules


def test_a_neighbour_does_not_hide_the_standard_library():
    assert (
        outcome("import random\ndef run(ctx): return {'n': random.randint(1, 1)}", random="").outputs["a"][
            "n"
        ]
        == 1
    )


def test_dataclasses_work_in_a_script_whose_name_is_no_identifier():
    source = "from __future__ import annotations\nimport dataclasses, helper\n@dataclasses.dataclass\nclass P: x: int\n"
    graph = workflow({"a": script("scripts/my step-v1.2.py")})
    files = {"my step-v1.2": source + "def run(ctx): return {'x': P(helper.X).x}", "helper": "X = 4"}
    assert gap.execute(write("dossier été", graph, **files)).outputs == {"a": {"x": 4}}


def test_a_script_saved_on_windows_runs():
    folder = write("w", ONE)
    (folder / "scripts/a.py").write_bytes("\ufeffdef run(ctx):\r\n    return {'x': 'é'}\r\n".encode())
    assert gap.execute(folder).outputs == {"a": {"x": "é"}}


def test_a_script_outside_the_folder_is_refused_unread(tmp_path):
    outside = tmp_path / "outside.py"
    outside.write_text("open('touched', 'w')\ndef run(ctx): pass")
    folder = write("w", ONE)
    (folder / "scripts/link.py").symlink_to(outside)
    for path in ("../outside.py", str(outside), "scripts/link.py"):
        (finding,) = findings(workflow({"a": script(path)}), folder=folder)
        assert "outside the workflow's folder" in finding.message
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("x = 1\nimport no_such_module", "line 2, does not import: ModuleNotFoundError"),
        ("def run(ctx:", "SyntaxError"),
        ("raise SystemExit(1)", "SystemExit"),
        ("def walk(ctx): pass", "no function run"),
        ("def run(): pass", "no function run"),
    ],
)
def test_a_script_that_cannot_load_is_found_before_the_run(source, said):
    (finding,) = findings(write("w", ONE, a=source))
    assert (finding.code, finding.path) == ("bad-script", "$.nodes.a.script") and said in finding.message


def test_a_missing_script_suggests_its_neighbour_unless_only_structure_is_checked():
    folder = write("w", workflow({"a": script("scripts/grsap.py")}), grasp="")
    assert findings(folder)[0].fix == "Did you mean 'scripts/grasp.py'?"
    assert codes(folder, structure_only=True) == []


def test_a_faulty_script_is_run_once_however_many_nodes_name_it(capsys):
    folder = write("w", workflow({name: script("scripts/a.py") for name in "abc"}), a="print('run'); 1 / 0")
    assert codes(folder) == ["bad-script"] * 3
    assert capsys.readouterr().out == "run\n"


def test_a_decorator_may_name_the_context_otherwise():
    source = """
        import functools

        def logged(function):
            return functools.wraps(function)(lambda context, **inputs: function(context, **inputs))

        @logged
        def run(ctx):
            return {"id": ctx.node_id}
    """
    assert outcome(source).outputs == {"a": {"id": "a"}}


def test_a_run_that_cannot_take_the_context_is_refused():
    assert codes(write("w", ONE, a="def run(**inputs): pass")) == ["bad-script"]
