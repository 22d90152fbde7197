"""Wheels built from this checkout, in clean environments outside it."""

import email
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.graphs import call, ref, router, script, subgraph, use, workflow, write

ROOT = Path(__file__).parents[1]
UV = shutil.which("uv", path=f"{ROOT / '.tools' / 'bin'}{os.pathsep}{os.environ['PATH']}")
pytestmark = [
    pytest.mark.wheels,
    pytest.mark.skipif(UV is None, reason="It builds wheels with uv, which `make test` installs."),
]

PLUGINS = sorted([*(folder.name for folder in ROOT.glob("plugins/gap-*")), "gap-geometry"])
BUILD_REQUIREMENT = "hatchling>=1.27"
# Imports each module of a package, but for those that need one of its extras.
IMPORT_ALL = """
import importlib, pkgutil, sys
package = importlib.import_module(sys.argv[1])
for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
    try:
        module.name.endswith("__main__") or importlib.import_module(module.name)
    except ModuleNotFoundError as error:
        if error.name not in ("av", "distributed", "franky", "gap_messages", "gap_robot_connector", "libero", "pyarrow", "pytest"):
            raise
"""


def succeed(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


class Environment:
    def __init__(self, folder, wheels):
        self.bin, self.wheels = folder / "bin", wheels
        succeed(UV, "venv", "--no-project", "--python", sys.executable, folder)

    def pip(self, verb, *arguments):
        succeed(UV, "--no-config", "pip", verb, "--python", self.bin / "python", *arguments)

    def as_builder(self):
        """The flags that build here. An environment for each package would compile hatchling each time."""
        self.pip("install", BUILD_REQUIREMENT)
        return ["--no-build-isolation"]

    def install(self, *names, exact=False):
        # Every gap name is pinned to its file, so that no index is asked for one.
        pinned = ["--overrides", self.wheels / "pins.txt", "--constraints", self.wheels / "locked.txt"]
        self.pip("install", *pinned, *["--exact"] * exact, *names)

    def gap(self, *arguments, **options):
        return subprocess.run(
            [self.bin / "gap", *map(str, arguments)], capture_output=True, text=True, **options
        )


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    builder = Environment(tmp_path_factory.mktemp("builder"), folder)
    in_one = ["--python", builder.bin / "python", *builder.as_builder()]
    succeed(UV, "build", "--wheel", "--all-packages", *in_one, "--out-dir", folder, cwd=ROOT)
    succeed(UV, "build", "--wheel", "--no-sources", "--out-dir", folder, ROOT / "nodesets" / "gap-vision")
    pins = [f"{file.name.split('-')[0]} @ {file.as_uri()}" for file in folder.glob("*.whl")]
    (folder / "pins.txt").write_text("\n".join(pins))
    export = ["export", "--frozen", "--all-packages", "--no-emit-workspace", "--no-hashes"]
    (folder / "locked.txt").write_text(succeed(UV, *export, cwd=ROOT))
    return folder


@pytest.fixture(scope="module")
def environment(tmp_path_factory, wheels):
    return Environment(tmp_path_factory.mktemp("environment"), wheels)


def test_each_wheel_has_its_types_its_licence_and_its_metadata(wheels):
    found = {}
    for file in wheels.glob("*.whl"):
        with zipfile.ZipFile(file) as wheel:
            names = wheel.namelist()
            metadata = email.message_from_bytes(wheel.read(next(n for n in names if n.endswith("/METADATA"))))
        found[metadata["Name"]] = metadata
        assert f"{file.name.split('-')[0]}/py.typed" in names
        assert any(name.endswith("licenses/LICENSE") for name in names)
        assert not [name for name in names if "__pycache__" in name or "node_data/" in name]
        assert (metadata["License-Expression"], metadata["Requires-Python"]) == ("Apache-2.0", ">=3.10")
        assert metadata["Summary"] and metadata.get_payload().strip()
    assert sorted(found) == sorted([*PLUGINS, "gap-core", "gap-vision"])
    needs = {need.split(">")[0] for need in found["gap-core"].get_all("Requires-Dist") if "extra" not in need}
    assert needs == {"attrs", "cattrs", "click", "numpy", "pluggy", "rich"}


def test_each_distribution_names_what_builds_it():
    for file in (
        ROOT / "pyproject.toml",
        *ROOT.glob("plugins/*/pyproject.toml"),
        *ROOT.glob("nodesets/*/pyproject.toml"),
    ):
        assert f'[build-system]\nrequires = ["{BUILD_REQUIREMENT}"]' in file.read_text(), file


def test_the_core_alone_runs_a_flat_graph_and_names_what_else_is_needed(environment):
    environment.install("gap-core", exact=True)
    assert "plugins/gap-authoring" in environment.gap("new", "workflow", "flat").stderr
    succeed("gap", "new", "workflow", "flat")
    result = json.loads(environment.gap("run", "flat", "--inputs", "limit=3", "--json").stdout)
    assert (result["success"], result["trace_path"]) == (True, None)
    assert "gap-robot-connector" in environment.gap("demo").stderr
    missing = subprocess.run(
        [environment.bin / "python", "-c", "import gap.tools.guards"], capture_output=True, text=True
    )
    assert "plugins/gap-guard" in missing.stderr


@pytest.mark.parametrize(
    "name", sorted(PLUGINS, key=lambda name: name in ("gap-geometry", "gap-libero", "gap-robot-connector"))
)
def test_each_plugin_imports_with_only_its_declared_dependencies(environment, name):
    environment.install(name, exact=True)
    succeed(environment.bin / "python", "-c", IMPORT_ALL, name.replace("-", "_"))


def test_the_core_and_the_connector_run_the_demo(environment):
    environment.install("gap-core", "gap-robot-connector", exact=True)
    assert not [
        each for each in json.loads(environment.gap("plugins", "list", "--json").stdout) if each["error"]
    ]
    result = json.loads(environment.gap("demo", "--json").stdout)
    assert result["success"] and (Path(result["trace_path"]) / "dag_trace.json").is_file()
    assert Path(result["trace_path"]).resolve().is_relative_to(Path.cwd())


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="It installs the last commit of a git checkout.")
def test_the_documented_git_url_brings_every_gap_distribution_from_the_repository(wheels, tmp_path):
    (requirement,) = re.findall(r'^uv pip install "(.*)"$', (ROOT / "docs/installing.md").read_text(), re.M)
    environment = Environment(tmp_path / "environment", wheels)
    from_git = requirement.replace("URL", f"git+{ROOT.as_uri()}")
    environment.pip("install", *environment.as_builder(), "--constraints", wheels / "locked.txt", from_git)
    installed = list(environment.bin.parent.glob("lib/*/site-packages/gap_*.dist-info"))
    assert {json.loads((each / "direct_url.json").read_text())["url"] for each in installed} == {
        ROOT.as_uri()
    }
    listed = json.loads(environment.gap("plugins", "list", "--json").stdout)
    assert [each["error"] for each in listed] == [None] * (len(installed) - 2)  # Two are only libraries.


STEP = script("scripts/step.py")
FLAT = workflow({"a": STEP})
NEEDS = {
    "gap-subgraph": (workflow({"s": use("s")}, subgraphs={"s": subgraph({})}), []),
    "gap-streaming": (workflow({"a": script("scripts/step.py", seen=ref("in.observation_stream"))}), []),
    "gap-send": (
        workflow({"r": {**router("scripts/step.py"), "sends": ["a"]}, "a": STEP}, "START r done"),
        [],
    ),
    "gap-guard": (FLAT, ["--max-calls", "planning=1"]),
    "gap-checkpoints": (FLAT, ["--checkpoints", "raise"]),
    "gap-trace": (FLAT, ["--trace-dir", "trace"]),
    "gap-cassette": (FLAT, ["--record", "run.mcap"]),
    "gap-nodeset": (FLAT, ["--nodeset", "geometry"]),
    "gap-skills": (FLAT, ["--skills", "."]),
    "gap-policy": (workflow({"a": call("policy.run")}), []),
    "gap-geometry": (workflow({"a": call("geometry.iou")}), []),
    "gap-robot-connector": (workflow({"a": call("robot.go_home")}), ["--sim", "tabletop"]),
}


@pytest.fixture(scope="module")
def complete(environment):
    environment.install(*PLUGINS)
    return environment


@pytest.fixture
def lacking(complete, name):
    """It has every plugin but one. To put that back alone is quicker than to resolve them all again."""
    complete.pip("uninstall", name)
    yield complete
    complete.pip("install", "--no-deps", *complete.wheels.glob(f"{name.replace('-', '_')}-*.whl"))


@pytest.mark.parametrize("name", NEEDS)
def test_without_one_plugin_other_graphs_run_and_those_that_need_it_are_refused_by_its_name(lacking, name):
    step = "def run(ctx, seen=None): open('ran', 'w')"
    graph, flags = NEEDS[name]
    refused = lacking.gap("run", write("needy", graph, step=step), *flags)
    assert refused.returncode == 2 and name in refused.stderr and not Path("ran").exists()
    if name == "gap-guard":
        limited = lacking.gap("run", "needy", env={**os.environ, "GAP_MAX_SIM_STEPS": "5"})
        assert limited.returncode == 2 and name in limited.stderr
    assert lacking.gap("run", write("flat", FLAT, step=step)).returncode == 0


def test_new_projects_and_a_strangers_plugin_install_and_pass_their_own_tests(environment):
    environment.install(*PLUGINS, "pytest")
    projects = {"workflow": "Ma tâche", "tool-pack": "my-tools", "plugin": "3rd plugin", "nodeset": "heavy"}
    for kind, folder in projects.items():
        assert environment.gap("new", kind, folder).returncode == 0
    folders = [
        *map(Path, projects.values()),
        shutil.copytree(ROOT / "examples" / "gap-rehearsal", Path("stranger")),
    ]
    for folder in folders:  # An installer that lacked gap would fetch a namesake from PyPI.
        assert not re.search(r'(?m)^dependencies = [^]]*"gap', (folder / "pyproject.toml").read_text())
    environment.install(*(folder.resolve() for folder in folders))
    for folder in folders:
        succeed(environment.bin / "pytest", "-q", cwd=folder)
    listed = {each["name"]: each for each in json.loads(environment.gap("plugins", "list", "--json").stdout)}
    assert len(listed["rehearsal"]["hooks"]) == 6 and listed["my-tools"]["provides"] == {
        "gap_tools": ["my_tools.above"]
    }
    assert "my_tools.above" in environment.gap("tools", "list").stdout
