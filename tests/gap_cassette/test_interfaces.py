"""A replay sees a change to a pack that it does not import, and sees none where there is none."""

import sys
import types
from pathlib import Path

import attrs
import pytest

import gap
from gap_cassette.cassette import Cassette
from gap_core import hookimpl
from gap_core.errors import GraphValidationError
from gap_core.tools import ToolPack, tool
from tests.gap_cassette.helpers import SAMPLES, SUFFIXES, replay
from tests.gap_cassette.test_formats import sampled
from tests.graphs import call, workflow

ROOT = Path(__file__).parents[2]
GRAPH = workflow({"a": call("far.find", label="cup")})
FILES = {
    "__init__.py": "",
    "kinds.py": """
from typing import TypedDict

class Box(TypedDict):
    x: float

class Found(Box, total=False):
    parts: "list[Found]"
    score: float
""",
    "tools.py": """
import fractions, functools
from typing import Annotated, Literal, Optional
from gap.tools import tool
from .kinds import Found

open("imported", "w").close()
PACK, LIMIT = "far", 3
SCALE = 1
if LIMIT:
    SCALE = 2

@tool(name=f"{PACK}.find")
def find(
    ctx, label: str, limit: Annotated[int, len] = LIMIT, *, side: Literal["left", "right"] = "left",
    near: Optional[float] = None, share: fractions.Fraction = fractions.Fraction(1, 2), scale=SCALE, api_key="hunter22",
) -> Found:
    return {"x": 1.0}
""",
}


class Installed:
    def __init__(self, pack=None):
        self.pack = pack or ToolPack("far", "far_pack.tools")

    @hookimpl
    def gap_tools(self):
        return [self.pack]


@pytest.fixture(scope="module")
def cassette(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert gap.execute(GRAPH, nodesets=[write_pack()], record="run.mcap", trace=False).success
    return folder / "run.mcap"


def write_pack(old="", new=""):
    Path("far_pack").mkdir()
    for name, source in FILES.items():
        Path("far_pack", name).write_text(source.replace(old, new))
    return "./far_pack"


@pytest.fixture(params=["nodeset", "installed"])
def replay_after(request, cassette, tmp_path, monkeypatch):
    def replay_changed(old, new):
        assert any(old in source for source in FILES.values())
        folder = write_pack(old, new)
        monkeypatch.syspath_prepend(tmp_path)
        given = {"nodesets": [folder]} if request.param == "nodeset" else {"plugins": [Installed()]}
        error = gap.execute(GRAPH, replay=cassette, trace=False, **given).error
        assert not Path("imported").exists() and "far_pack" not in sys.modules
        return error

    return replay_changed


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ("label: str,", "label: str, colour,", "'colour' is new"),
        ("scale=SCALE,", "", "'scale' is gone"),
        ("scale=SCALE,", "scale,", "was Any = 2, and is Any."),
        ("label: str", "label: list[str]", "was str, and is list[str]"),
        ('"far", 3', '"far", 4', "was int = 3, and is int = 4"),
        ("Optional[float]", "Optional[str]", "and is str | None = None"),
        ('"hunter22",', '"hunter22", **more', "**kwargs is new"),
        ("api_key=", "api_key: int=", "and is int = <redacted>"),
        ("x: float", "y: float", "returns another Found"),
        ("from .kinds import Found", "from far_pack.kinds import Box as Found", "returns another Found"),
        ("total=False", "total=True", "returns another Found"),
        ('"left", "right"]', '"left"]', "and is Literal['left'] = 'left'"),
        ("-> Found", "-> list[Found]", "returned Found, and returns list[Found]"),
    ],
)
def test_a_changed_signature_is_refused(replay_after, old, new, says):
    error = replay_after(old, new)
    assert isinstance(error, GraphValidationError) and says in str(error)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('{"x": 1.0}', '{"x": 2.0}'),
        ("Optional[float]", "'float | None'"),
        ("Optional[float]", "float"),
        ("from .kinds", "from far_pack.kinds"),
        ("    x: float", '    "A docstring."\n    x: "float"'),
        ('"hunter22"', '"another key"'),
        ("scale=SCALE", "scale=__name__"),
        ("import fractions,", "import no_such_library, fractions,"),
        ("from .kinds", "from no_such_library"),
        ("def find(", "def a newer Python's syntax("),
    ],
)
def test_the_same_signature_replays_however_it_is_written(replay_after, old, new):
    assert replay_after(old, new) is None


@pytest.mark.parametrize("prefix", ["geometry", "vision", "policy"])
def test_the_source_of_our_packs_gives_what_importing_them_does(prefix, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "nodesets" / "gap-vision")
    pack = ToolPack(prefix, f"gap_{prefix}.tools")
    names = {tool.name for tool in pack.load()}
    installed = Installed(pack) if prefix == "vision" else Installed()
    graph = workflow({}, requires={"tools": sorted(names)})
    tools = [attrs.evolve(each, external=True) for each in pack.load()]
    assert gap.execute(graph, tools=tools, plugins=[installed], record="run.mcap", trace=False).error is None
    with Cassette("run.mcap") as cassette:
        assert cassette.header.hints.keys() == names and cassette.header.misdeclared == []


def test_no_secret_default_is_stored(cassette):
    with Cassette(cassette) as opened:
        assert "far.find" in opened.header.hints and "hunter22" not in repr(opened.header)


@pytest.mark.parametrize(
    ("signature", "says"),
    [
        ("camera: str", None),
        ("camera: Literal['wrist']", None),
        ("camera: int", "'camera' was str, and is int"),
        ("camera: str = 'wrist'", "and is str = 'wrist'"),
        ("camera, zoom=1", "'zoom' is new"),
    ],
)
def test_a_cassette_of_version_2_is_compared_with_the_source_too(signature, says):
    Path("ext.py").write_text(
        f"from gap.tools import tool as mark\n@mark('ext.see')\ndef see({signature}): ..."
    )
    error = replay(sampled, SAMPLES / "version-2.mcap", nodesets=["ext.py"]).error
    assert says in str(error) if says else error is None


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    "source",
    [
        """
def with_model(function):
    def supplied(label: str) -> dict:
        return function("model", label)
    return supplied

@tool("far.find")
@with_model
def find(model, label: str) -> dict:
    return {}
""",
        """
KNOWN = ["cup"]
KNOWN.append("mug")

@tool("far.find")
def find(label, known=KNOWN): ...
""",
    ],
    ids=["a decorator supplies a parameter", "a default grows"],
)
def test_a_pack_that_is_not_what_its_source_seems_replays_and_its_other_tools_are_compared(source, suffix):
    pack, options = Path("far.py"), {"nodesets": ["far.py"], "trace": False}
    pack.write_text(f"from gap.tools import tool\n{source}\n@tool('far.look')\ndef look(zoom=1): ...")
    graph = workflow({"a": call("far.find", label="cup"), "b": call("far.look")})
    assert gap.execute(graph, record=f"run{suffix}", **options).error is None
    assert gap.execute(graph, replay=f"run{suffix}", **options).error is None
    pack.write_text(pack.read_text().replace("zoom=1", "zoom=2"))
    assert "far.look has changed" in str(gap.execute(graph, replay=f"run{suffix}", **options).error)


def test_a_pack_may_be_a_module_with_no_file(monkeypatch):
    module = types.ModuleType("far_pack")  # As `__main__` is in a notebook.
    module.tools, module.find = module, tool("far.find", external=True)(lambda label: 1)
    for name in ("far_pack", "far_pack.tools"):
        monkeypatch.setitem(sys.modules, name, module)
    for option in ("record", "replay"):
        assert gap.execute(GRAPH, plugins=[Installed()], trace=False, **{option: "run.mcap"}).error is None
