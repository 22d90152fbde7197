import json
import sys
import textwrap
from pathlib import Path

import pytest
from click.testing import CliRunner

import gap
from gap.errors import BadInput, GraphValidationError
from gap.skills import Param, SkillMeta, load_skills
from gap.testing import FakeContext
from gap_core.cli import cli as gap_command
from tests.graphs import call, cli, ref, script, subgraph, use, workflow, write

IMPORTS = "from gap_core.tools import tool\nfrom gap_core.skills import Skill\n"
PROMPTING = "from gap.skills import load_prompt\ndef run(ctx): return {'said': load_prompt(__package__, 'ask', name='Ann')}"


def bundle(place, tools=None, gap_keys="", files=None, root="library"):
    folder = Path(root, place)
    manifest = f"---\nname: {folder.name}\ndescription: >\n  Does\n  things.\nlicense: x\ngap:\n  odd: 1\n  {gap_keys}\n---\nText"
    files = {
        "SKILL.md": manifest,
        **({"tools.py": IMPORTS + textwrap.dedent(tools)} if tools else {}),
        **(files or {}),
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def giving(name, value):
    return f"@tool(name={name!r})\ndef function(): return {value}\n"


def run(graph, skills="library", **options):
    return gap.execute(graph, skills=skills, trace=False, **options)


def answer(name, **options):
    result = run(workflow({"a": call(name)}), **options)
    assert result.success, result.error
    return result.outputs["a"]


def scripted(skill="pick-up", path="scripts/go.py", **scripts):
    inner = subgraph({"go": script(path)}, skill=skill, outputs={"said": ref("go.said")})
    return write("task", workflow({"a": use("sg")}, subgraphs={"sg": inner}), **scripts)


def said(folder):
    result = run(folder)
    assert result.success, result.error
    return result.outputs["sg"]["said"]


def test_the_tools_of_both_kinds_of_bundle_register():
    bundle("tools/eye", giving("eye.see", 1))
    bundle("skills/pick-up", giving("pick.up", 2))
    assert (answer("eye.see"), answer("pick.up")) == (1, 2)
    assert not [*Path("library").rglob("__pycache__")]


@pytest.mark.parametrize(
    "statement",
    [
        "from gap_skills.tools.big_eye.tools import function",
        "import gap_skills.tools.big_eye.tools; function = gap_skills.tools.big_eye.tools.function",
        "import gap_skills.tools.big_eye.tools as eye; function = eye.function",
        "from gap_skills.tools import big_eye; function = big_eye.tools.function",
        "from ...tools.big_eye.tools import function",
    ],
)
def test_a_bundle_imports_under_gap_skills(statement):
    bundle("tools/big-eye", giving("eye.see", 7), files={"__init__.py": "from . import tools"})
    bundle("skills/user", f"{statement}\n@tool(name='use.it')\ndef use(): return function()")
    assert (answer("use.it"), answer("eye.see")) == (7, 7)


def test_a_bundle_named_after_a_library_still_imports_the_library():
    bundle("tools/numpy", "import numpy\n" + giving("n.pi", "numpy.pi"))
    assert answer("n.pi") > 3


def test_two_executors_do_not_see_each_others_bundles():
    bundle("tools/eye", files={"value.py": "VALUE = 1"}, root="one")
    bundle("tools/eye", files={"value.py": "VALUE = 2"}, root="two")
    late = "def run(ctx):\n    from gap_skills.tools.eye.value import VALUE\n    return {'value': VALUE}"
    folder, before = write("task", workflow({"a": script("scripts/go.py")}), go=late), set(sys.modules)
    with (
        gap.WorkflowExecutor(folder, skills="one", trace=False) as one,
        gap.WorkflowExecutor(folder, skills="two", trace=False) as two,
    ):
        assert [each.execute().outputs["a"]["value"] for each in (one, two, one)] == [1, 2, 1]
        assert "ModuleNotFoundError" in str(run(folder, skills=None).error)
    assert not [name for name in set(sys.modules) - before if "eye" in name]


@pytest.mark.parametrize("gap_keys", ["", "serving: {command: [python]}"], ids=["local", "serving"])
def test_a_bundle_wins_over_an_installed_pack_and_the_run_says_so(caplog, gap_keys):
    bundle("tools/shapes", giving("geometry.iou", 5), gap_keys)
    assert answer("geometry.iou") == 5
    assert "geometry.iou comes from bundle 'shapes' in this run, not from plugin 'geometry'" in caplog.text


def test_two_bundles_that_give_one_tool_are_both_named():
    bundle("tools/a", giving("eye.see", 1))
    bundle("tools/b", giving("eye.see", 2))
    assert "Both bundle 'a' and bundle 'b'" in str(run(workflow({"a": call("eye.see")})).error)


@pytest.mark.parametrize(
    ("tools", "files", "reason"),
    [
        ("import absent_library", {}, "line 3, does not import: ModuleNotFoundError"),
        ("def (", {}, "SyntaxError"),
        ("raise SystemExit(1)", {}, "SystemExit"),
        ("@tool(name='robot.fly')\ndef fly(): ...", {}, "only a connector"),
        ("class A(Skill):\n  run = 1\nclass B(Skill):\n  run = 1", {}, "several Skill classes: 'A', 'B'"),
        ("", {"SKILL.md": "No front matter"}, "has no front matter"),
        ("", {"SKILL.md": "---\nname: a\ndescription: a: b\n---"}, "line 3: this is not valid YAML"),
        ("", {"SKILL.md": "---\ngap: {streaming: maybe}\n---"}, "'streaming' must be true or false"),
        ("", {"SKILL.md": "---\na: !!python/name:os.getcwd\n---"}, "not valid YAML"),
        ("", {"SKILL.md": f"---\na:\n {'- ' * 2000}\n---"}, "not valid YAML"),
        (
            "",
            {"SKILL.md": "---\ngap:\n\xa0\xa0serving: {}\n---"},
            "line 3: it is indented with a special space",
        ),
        ("", {"SKILL.md": "---\ngap:\n\tserving: {}\n---"}, "Indent with spaces"),
        ("", {"SKILL.md": "---\ngap: {serving: 1}\ngap: {}\n---"}, "line 3: 'gap' is there twice"),
        ("", {"SKILL.md": "é".encode("utf-16")}, "not UTF-8"),
    ],
)
def test_a_broken_bundle_is_reported_and_spoils_only_the_graphs_that_need_it(caplog, tools, files, reason):
    bundle("tools/good", giving("good.one", 1))
    bundle("tools/bad", f"{tools}\n{giving('bad.one', 1)}", files=files)
    assert answer("good.one") == 1 and reason in caplog.text
    error = run(workflow({"a": call("bad.one")})).error
    assert isinstance(error, GraphValidationError) and reason in str(error)


@pytest.mark.parametrize(
    "mark",
    [
        "@tool('geometry.iou')",
        "@tool(summary='s', name='geometry.iou')",
        "NAME = 'geometry.iou'\n@tool(NAME)",
    ],
)
def test_an_installed_tool_does_not_run_in_place_of_a_broken_bundles(mark):
    bundle("tools/bad", f"1 / 0\n{mark}\ndef function(): ...")
    go = "def run(ctx): ctx.tool('geometry.iou')"
    assert "ZeroDivisionError" in str(
        run(write("task", workflow({"a": script("scripts/go.py")}), go=go)).error
    )


@pytest.mark.parametrize("newline", [b"\r\n", b"\r"])
def test_a_manifest_saved_on_windows_or_a_mac_in_an_accented_folder_is_read(newline):
    manifest = b"\xef\xbb\xbf--- \nname: eye # why\ngap:\n  serving:\n---".replace(b"\n", newline)
    files = {"SKILL.md": manifest, "._SKILL.md": b"\0", "../.DS_Store": b"\0"}
    bundle("tools/eye", giving("eye.see", 1), files=files, root="my skills é [1]")
    with gap.WorkflowExecutor(workflow({}), skills=Path("my skills é [1]"), trace=False) as executor:
        assert executor.setup.tools.find("eye.see").external


@pytest.mark.parametrize("skills", ["nowhere", "library/tools/eye", "", 3, ["library", "other"]])
def test_what_is_not_one_set_of_bundles_is_refused(skills):
    bundle("tools/eye")
    bundle("tools/eye", root="other")
    error = run(workflow({}), skills).error
    assert isinstance(error, BadInput) and "plugin" not in str(error)


def test_a_script_is_sought_in_the_workflow_and_then_in_its_bundle():
    bundle("skills/pick-up", files={"scripts/go.py": "def run(ctx): return {'said': 'bundle'}"})
    assert said(scripted()) == "bundle"
    assert "There is no 'scripts/go.py'" in str(run(scripted(skill="a label")).error)
    assert "in the bundle 'pick-up'" in str(run(scripted(path="scripts/gone.py")).error)
    assert said(scripted(go="def run(ctx): return {'said': 'workflow'}")) == "workflow"


def test_a_script_cannot_lie_outside_its_bundle():
    bundle("skills/pick-up")
    bundle("skills/other", files={"go.py": "def run(ctx): return {'said': 1}"})
    assert "lies outside" in str(run(scripted(path="../other/go.py")).error)


def test_wherever_a_script_lies_its_package_leads_to_the_bundle():
    prompt = "---\nnote: {{ unused }}\n---\nFind <{{ name }}>{% if hint %} by {{ hint }}{% endif %}.\n"
    files = {
        "prompts/ask.md": prompt,
        "scripts/go.py": PROMPTING,
        "scripts/theirs.py": "",
        "tools.py": "N = 1",
    }
    bundle("skills/pick-up", files=files)
    assert said(scripted()) == "Find <Ann>."
    imports = "import mine\nfrom . import mine, theirs\nfrom ..tools import N\n"
    assert said(scripted(go=imports + PROMPTING, mine="")) == "Find <Ann>."


def test_a_prompt_includes_another_of_its_bundle():
    prompts = {
        "prompts/ask.md": "{% include 'parts/hi.md' %}!",
        "prompts/parts/hi.md": "---\n---\nHi {{ name }}",
    }
    bundle("skills/pick-up", files=prompts)
    assert said(scripted(go=PROMPTING)) == "Hi Ann!"


def test_one_script_serves_two_skills():
    for name in "ab":
        bundle(f"skills/{name}", files={"prompts/ask.md": name})
    inner = {n: subgraph({"go": script("scripts/go.py")}, skill=n, outputs={n: ref("go.said")}) for n in "ab"}
    folder = write("task", workflow({"a": use("a"), "b": use("b")}, subgraphs=inner), go=PROMPTING)
    assert run(folder).outputs == {"a": {"a": "a"}, "b": {"b": "b"}}


@pytest.mark.parametrize(
    ("files", "skill", "reason"),
    [
        ({"prompts/asks.md": ""}, "pick-up", "Did you mean 'asks'"),
        ({"prompts/ask.md": "{{ colour }}"}, "pick-up", "'colour' is undefined"),
        ({"prompts/ask.md": "{% if %}"}, "pick-up", "cannot be rendered"),
        ({"prompts/ask.md": "{% include '../SKILL.md' %}"}, "pick-up", "There is no prompt '../SKILL.md'"),
        ({"prompts/ask.md": ""}, "a label", "outside every skill bundle"),
    ],
)
def test_a_prompt_that_cannot_be_rendered_says_why(files, skill, reason):
    bundle("skills/pick-up", files=files)
    assert reason in str(run(scripted(skill, go=PROMPTING)).error)


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_skill_class_is_a_tool_with_one_instance_for_each_run(kind):
    source = f"""
        class Base(Skill):
            def run(self, ctx): ...
        class Counter(Base):
            total = 0
            {kind} run(self, context, step: int):
                self.total += step
                return [context.node_id, self.total]
    """
    bundle("skills/count-up", source)
    graph = workflow({"a": call("count-up", step=1), "b": call("count-up", step=2)})
    with gap.WorkflowExecutor(graph, skills="library", trace=False) as executor:
        assert [executor.execute().outputs["b"] for _ in range(2)] == [["b", 3], ["b", 3]]
    assert "step" in str(run(workflow({"a": call("count-up")})).error)


def test_the_records_are_plain():
    meta = SkillMeta(description="d", params={"a": Param("about a")}, outputs={"b": "about b"})
    assert meta.params["a"].description == "about a"


def test_a_streaming_bundles_tools_must_be_streaming_nodes():
    bundle("skills/track", giving("track.it", 1), "streaming: true")
    assert [
        each.code for each in gap.validate(workflow({"a": call("track.it")}), skills="library").errors
    ] == ["S4"]


def test_a_served_bundles_tools_are_recorded_and_replay_without_its_libraries():
    bundle("tools/eye", giving("eye.see", 1), "serving: {}")
    bundle("tools/sum", giving("sum.up", 1))
    graph = workflow({"a": call("eye.see"), "b": call("sum.up")})
    assert run(graph, record="run.mpk").success
    bundle("tools/sum", giving("sum.up", 2))
    for source in (giving("eye.see", 2), "import absent_library\n" + giving("eye.see", 2)):
        bundle("tools/eye", source, "serving: {}")
        assert run(graph, replay="run.mpk").outputs == {"a": 1, "b": 2}


def test_the_command_line_lists_bundles_and_runs_with_them():
    bundle("tools/eye", "print('noise')\n" + giving("eye.see", 1))
    bundle("skills/bad", "1 / 0")
    bundle("policies/pi", "raise AssertionError")
    listed = json.loads(CliRunner().invoke(gap_command, "skills list --skills library --json").stdout)
    assert [(each["name"], each["status"], each["tools"]) for each in listed] == [
        ("bad", "broken", []),
        ("eye", "ok", ["eye.see"]),
        ("pi", "unsupported", []),
    ]
    table = cli("skills", "list", cwd="library")
    assert "Does things." in table.stdout and "ZeroDivisionError" in table.stderr
    write("task", workflow({"a": call("eye.see")}))
    done = CliRunner().invoke(gap_command, "run task --skills library --no-trace --json")
    assert json.loads(done.stdout)["outputs"] == {"a": 1}


COUNTING = """
class Count(Skill):
    total = 0

    def run(self, context, by: int = 1):
        self.total += by * context.tool("eye.see")
        return self.total
"""


def test_load_skills_gives_a_bundles_own_tests_its_code():
    eye = bundle("tools/eye", giving("eye.see", 2))
    bundle("skills/count", COUNTING)
    registry = load_skills("library")
    entry = registry.get("eye")
    assert (entry.kind, entry.namespace, entry.bundle_dir) == ("tool", "tools", eye.resolve())
    assert entry.tools_module.function is registry.tools["eye.see"] and entry.skill_class is None
    assert [each.name for each in registry.list_skills()] == ["count", "eye"]
    assert [each.skill_class.__name__ for each in registry.list_skills(kind="skill")] == ["Count"]
    ctx = FakeContext(registry.tools)
    assert [registry.tools["count"](ctx, by=3) for _ in range(2)] == [6, 12]


@pytest.mark.parametrize(
    "listed",
    ["[go: scripts/go.py]", "{go: scripts/go.py}", "[scripts/go.py]", "[{name: go, path: scripts/go.py}]"],
)
def test_a_canonical_script_is_a_module_that_finds_its_prompts(listed):
    files = {"scripts/go.py": PROMPTING, "prompts/ask.md": "Hello {{ name }}"}
    bundle("skills/pick-up", gap_keys=f"canonical_scripts: {listed}", files=files)
    entry = load_skills("library").get("pick-up")
    assert entry.tools_module is None
    assert entry.canonical_scripts["go"].module.run(FakeContext()) == {"said": "Hello Ann"}


def test_load_skills_explains_what_did_not_load_when_it_is_asked_for():
    bundle("tools/broken", "import absent_library")
    bundle("skills/fine", gap_keys="canonical_scripts: [scripts/gone.py]")
    registry = load_skills("library")
    with pytest.raises(BadInput, match="absent_library"):
        registry.get("broken")
    with pytest.raises(BadInput, match=r"gone\.py did not load"):
        registry.get("fine").canonical_scripts["gone"].module.run(FakeContext())
    with pytest.raises(KeyError, match="Did you mean 'fine'"):
        registry.get("fime")
