import json
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import gap
from gap_core.errors import BadInput, TaskCancelled, ToolError
from tests.gap_nodeset.helpers import PACK, Caller, Notes, command, ends, fifo
from tests.graphs import WAIT_S, call, cli, script, workflow, write


def nodeset(path, name, first="", encoding="utf-8", newline="\n"):
    """A file with one tool, which leaves `<file>.started` behind when it is imported."""
    path = Path(path).absolute()
    path.parent.mkdir(exist_ok=True)
    source = f"""
        from pathlib import Path
        from gap_core.tools import tool
        Path(__file__ + ".started").touch()
        {first}
        @tool(name={name})
        def run():
            return Path(__file__).name
    """
    path.write_text(textwrap.dedent(source), encoding, newline=newline)
    return path


def started():
    return sorted(file.name.partition(".")[0] for file in Path().rglob("*.started"))


def test_only_the_servers_that_a_workflow_names_start_before_it():
    files = [nodeset(f"{name}.py", f'"{name}.run"') for name in ("node", "script", "late", "unused")]
    graph = workflow({"a": call("node.run"), "b": script("scripts/b.py")})
    folder = write(
        "flow", graph, b='def run(ctx): return {ctx.tool("script.run"): ctx.tool("la" + "te.run")}'
    )
    with gap.WorkflowExecutor(folder, nodesets=files, trace=False) as executor:
        assert started() == ["node", "script"]
        assert executor.execute().outputs == {"a": "node.py", "b": {"script.py": "late.py"}}
    assert started() == ["late", "node", "script"]


def test_servers_start_side_by_side_and_show_it():
    meeting = fifo("meeting")  # Neither can finish loading until the other is loading.
    nodeset("a.py", '"a.run"', f"Path('{meeting}').read_text()")
    nodeset("b.py", '"b.run"', f"Path('{meeting}').write_text('hello')")
    folder = write("flow", workflow({"a": call("a.run"), "b": call("b.run")}))
    done = cli("run", folder, "--no-trace", "--json", "--nodeset", "a.py", "--nodeset", "b.py")
    assert json.loads(done.stdout)["outputs"] == {"a": "a.py", "b": "b.py"}
    assert "Starting the nodeset b.py" in done.stderr and "The nodeset a.py is ready" in done.stderr


def test_all_that_a_server_prints_as_it_starts_reaches_the_first_trace():
    nodeset("a.py", '"a" + ".run"', "import time; [(print(n), time.sleep(0.001)) for n in range(300)]")
    notes = Notes()
    with Caller("a.py", plugins=[notes]) as served:
        served("a.run")
    assert notes.text.split() == list(map(str, range(300)))


def test_a_folder_serves_its_tool_files_however_they_were_saved():
    nodeset("mes outils, é/select.py", '"a.run"', "import helper", "utf-8-sig", "\r\n")
    nodeset("mes outils, é/two words.py", '"b" + ".run"')
    Path("mes outils, é/helper.py").touch()
    Path("mes outils, é/train.py").write_text("raise SystemExit('ran')")
    Path("socket.py").write_text("raise SystemExit('shadowed')")
    with Caller("./mes outils, é") as served:
        assert [served("a.run"), served("b.run")] == ["select.py", "two words.py"]


def test_an_installed_nodeset_is_served_and_never_imported():
    program = f"""
        import sys, gap
        graph = {workflow({"a": call("geometry.iou", box_a=[0, 0, 2, 2], box_b=[0, 0, 2, 1])})}
        result = gap.execute(graph, nodesets=["geometry"], trace=False)
        print(result.error or result.outputs["a"]["iou"], "gap_geometry.tools" in sys.modules)
    """
    assert subprocess.check_output([sys.executable, "-c", textwrap.dedent(program)]).split() == [
        b"0.5",
        b"False",
    ]


def test_closing_lets_a_server_clean_up():
    nodeset("a.py", '"p.bye"', "import atexit; atexit.register(Path('cleaned').touch)")
    with Caller("a.py", PACK) as served:
        pid = served("p.pid")
    assert ends(pid) and Path("cleaned").exists()


def test_a_late_start_can_be_cancelled_holds_up_no_other_tool_and_is_tried_again():
    loading, verdict = fifo("loading"), fifo("verdict")
    nodeset(
        "a.py",
        '"a.run"',
        f"Path('{loading}').write_text('x'); assert Path('{verdict}').read_text(), 'no GPU'",
    )
    with Caller("a.py") as served:
        failing = served.later("a.run")
        loading.read_text()
        verdict.write_text("")
        assert isinstance(failing.exception(WAIT_S), ToolError) and "no GPU" in str(failing.exception())
        waiting = served.later("a.run")
        loading.read_text()
        assert served.later("here.forward", job=lambda ctx: 5).result(WAIT_S) == 5
        served.executor.cancel()
        assert isinstance(waiting.exception(WAIT_S), TaskCancelled)
        verdict.write_text("load")
        assert served("a.run") == "a.py"


def test_a_server_that_fails_to_start_late_is_not_replaced_by_the_installed_pack():
    Path("python").write_text("#!/bin/sh\necho no GPU; exit 3")
    Path("python").chmod(0o700)
    with Caller("geometry,python=python") as served, pytest.raises(ToolError, match=r"(?s)status 3.*no GPU"):
        served("geometry.iou", box_a=[0, 0, 2, 2], box_b=[0, 0, 2, 1])


@pytest.mark.parametrize(
    ("first", "name", "complaint"),
    [
        ("import torhc", '"a.run"', "a.py, line 5, does not import: ModuleNotFoundError"),
        ("", '"robot." + "run"', "only a connector may give"),
        ("tool = lambda name: id", '"a.run"', "holds no tool"),
    ],
)
def test_a_pack_that_does_not_load_refuses_the_run(first, name, complaint):
    folder = write("flow", workflow({"a": call("a.run")}))
    done = command("run", folder, "--no-trace", "--nodeset", nodeset("a.py", name, first))
    assert done.exit_code == 2 and complaint in done.stderr and "Traceback" not in done.stderr


def test_a_pack_that_hangs_as_it_loads_is_given_up():
    nodeset("a.py", '"a" + ".run"', "import time; time.sleep(600)")
    with pytest.raises(BadInput, match=r"no answer within start_timeout_s=0\.2"):
        Caller({"source": "a.py", "start_timeout_s": 0.2})


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ("geometri", "Did you mean 'geometry'"),
        ("folder", r"write \./folder"),
        ("missing.py", "There is no nodeset at"),
        ("geometry,python=nowhere", "there is no Python there"),
        ("geometry,python=folder", "there is no Python there"),
        ("geometry,python=conda:no-such-environment", "there is no Python there"),
        ("geometry,python=", "Set it to a path"),
        ("geometry,timeout=3", "Did you mean 'timeout_s'"),
        ("geometry,timeout_s=soon", "Set it to a number"),
        ("http://127.0.0.1:1", "Write tcp://HOST:PORT"),
        ("tcp://127.0.0.1", "Write tcp://HOST:PORT"),
        ("tcp://127.0.0.1:1,python=x", "has no setting 'python'"),
        (3, "needs a source"),
    ],
)
def test_a_bad_entry_is_refused_even_if_nothing_needs_it(entry, complaint):
    Path("folder").mkdir()
    with pytest.raises(BadInput, match=complaint):
        Caller(entry)
