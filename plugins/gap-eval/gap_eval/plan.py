"""An evaluation before it runs: its cases, the job for the workers, and what tells it from any other."""

from __future__ import annotations

import json
import os
import shlex
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import attrs

from gap_core.api import Plugins, load_plugins, read_workflow
from gap_core.errors import BadInput
from gap_core.values.secrets import Secrets
from gap_eval import files, request
from gap_eval.messages import Episode, Job
from gap_eval.request import Arguments, Case
from gap_eval.store import PACKAGE

StrPath = str | os.PathLike[str]


@attrs.frozen
class Plan:
    graphs: list[str]
    """As the user named them: the workflow, and the one that it is compared against."""
    cases: list[Case]
    job: Job
    fingerprint: dict[str, str]
    """A digest of each thing that outcomes depend on, under a name that a message can use."""
    secrets: Secrets
    shown_arguments: list[str]
    """The job's arguments without their secrets."""

    def episode(self, work: tuple[int, Case]) -> Episode:
        graph, case = work
        if case.cassette is None:
            return Episode(graph, case.seed, task=case.task)
        with files.refusing_os_errors("read"):
            (content,) = files.read_all([Path(case.cassette)]).values()
        return Episode(graph, None, Path(case.cassette).name, content)

    def command(self, graph: int, case: Case) -> str:
        """The shell command that runs this one episode."""
        variables = [f"{name}={shlex.quote(value)}" for name, value in self.job.environment.items()]
        words = ["gap", "run", self.graphs[graph], *self.shown_arguments, *case.arguments]
        return " ".join([*variables, shlex.join(words)])


def make_plan(
    graphs: list[StrPath],
    *,
    sim: StrPath | Iterable[StrPath] | None,
    sim_options: Mapping[str, Any],
    seeds: str | Iterable[int] | None,
    replay: StrPath | Iterable[StrPath] | None,
    inputs: Mapping[str, Any],
    options: Mapping[str, Any],
    send: StrPath | Iterable[StrPath],
    leave_out: Iterable[StrPath],
    in_place: bool,
    timeout_s: float,
    fps: int | None,
) -> Plan:
    if options.get("real") is not None:
        raise BadInput(request.REFUSED["real"])
    plugins, arguments = load_plugins(), Arguments()
    if replay is not None:
        if sim is not None or sim_options or seeds is not None:
            raise BadInput("Give --sim with --seeds, or --replay, not both.")
        if advice := plugins.absent("option", "replay"):
            raise BadInput(f"No plugin gives the option --replay. {advice}")
        cases = request.cassette_cases(_several(replay))
    elif sim is None:
        raise BadInput("Say what to run on: --sim SCENE with --seeds, or --replay 'cassettes/*.mcap'.")
    else:
        if tasks := _tasks(sims := list(_several(sim)), plugins):
            cases = request.task_cases(tasks, seeds)
        else:
            cases = request.seed_cases(request.DEFAULT_SEEDS if seeds is None else seeds)
            arguments.add("--sim", os.fspath(sims[0]), isinstance(sims[0], os.PathLike))
        known = {
            o.name: o for each in plugins.connectors.values() if each.kind == "sim" for o in each.options
        }
        arguments.add_options(sim_options, known, plugins)
    arguments.add_options(options, plugins.options, plugins)
    shown, secrets = Arguments(list(arguments.words)), Secrets(inputs)
    arguments.add_inputs(inputs)
    shown.add_inputs(secrets.redact(dict(inputs)))

    workflow_files, used_files = [], []
    for graph in graphs:
        if not isinstance(graph, str | os.PathLike):
            raise BadInput(
                f"A {type(graph).__name__} cannot be sent to other processes. Save the workflow, and give its path."
            )
        workflow = read_workflow(graph, plugins)
        assert workflow.folder and workflow.file
        workflow_files.append(workflow.folder / workflow.file.name)
        used_files += [each.file for each in workflow.family[1:] if each.file]
        secrets.learn(workflow.literals(), given=True)

    # A scene or a nodeset that is one file brings its neighbours: meshes, or modules that it imports.
    named = [*workflow_files, *used_files, *(path for path, _ in arguments.paths.values())]
    roots = [path if path.is_dir() else path.parent for path in named]
    roots += [_sent(path) for path in _several(send)]
    unwanted = {Path(path).resolve() for path in (*leave_out, *(c.cassette for c in cases if c.cassette))}
    found = files.gather(dict.fromkeys([*named, *roots]), unwanted)
    copied = sorted(found.copied)
    large = set(filter(files.is_large, copied))
    contents = files.read_all([file for file in copied if not in_place or file not in large])

    working = [plugin for plugin in plugins.loaded if not plugin.disabled and not plugin.error]
    job = Job(
        graphs=[str(file) for file in workflow_files],
        arguments=arguments.words,
        paths={index: f"{path}{rest}" for index, (path, rest) in arguments.paths.items()},
        files=contents,
        folder=str(Path.cwd()),
        in_place=in_place,
        environment=request.settings(),
        versions={plugin.name: plugin.version for plugin in working},
        timeout_s=timeout_s,
        fps=fps,
    )
    names = [f"./{name}" if name.startswith("-") else name for name in map(str, map(Path, graphs))]
    fingerprint = {
        "the choice of workflow": _digest_of(names),
        "an option or input": _digest_of([job.arguments, timeout_s]),
        **({"--lerobot or its rate": str(fps)} if fps else {}),
        "a GAP_* variable": _digest_of(job.environment),
        **{f"the plugin {plugin.name!r}": _source_digest(plugin) for plugin in working},
        **_package_versions(),
        **_input_files(inputs),
        **{
            os.path.relpath(file): files.stamp(file) if file in large else files.digest(contents[str(file)])
            for file in copied
        },
        **{
            os.path.relpath(path): files.tree_state(path, unwanted)
            for path in sorted(found.skipped - found.copied)
        },
    }
    return Plan(names, cases, job, fingerprint, secrets, shown.words)


def _tasks(sims: list[StrPath], plugins: Plugins) -> dict[str, int]:
    """Those of the benchmarks that are named, or none for one ordinary scene."""
    names = [os.fspath(sim) for sim in sims]
    listers = [(name, plugins.connector_for("sim", name).tasks) for name in names]
    if len(listers) != 1 and not (listers and all(lister for _, lister in listers)):
        raise BadInput(
            "Give --sim one scene, or any number of a benchmark's tasks, such as 'libero_object/*'."
        )
    return {task: count for name, lister in listers if lister for task, count in lister(name).items()}


def _several(paths: StrPath | Iterable[StrPath]) -> Iterable[StrPath]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths


def _sent(name: StrPath) -> Path:
    if (path := files.existing(name)) is None:
        raise BadInput(f"--send names {os.fspath(name)!r}, which is not a file or a folder.")
    return path


def _digest_of(value: Any) -> str:
    return files.digest(json.dumps(value).encode())


def _input_files(inputs: Mapping[str, Any]) -> dict[str, str]:
    """A file that an input names is read in place, and outcomes depend on it as on one that is copied."""
    named = {name: files.existing(value) for name, value in inputs.items() if isinstance(value, str)}
    return {
        f"the file in.{name}": files.state(file) for name, file in named.items() if file and file.is_file()
    }


def _package_versions() -> dict[str, str]:
    """`RECORD` has a hash of each installed file, so it shows a reinstall that kept the version."""
    found = {}
    for folder in reversed(sys.path):
        for metadata in Path(folder).glob("*.dist-info"):
            name, _, version = metadata.stem.partition("-")
            found[f"{PACKAGE}{name}"] = f"{version} {files.state(metadata / 'RECORD')}"
    return dict(sorted(found.items()))


def _source_digest(plugin: Any) -> str:
    """A plugin that is installed from its source changes while its version stays the same."""
    package = sys.modules.get(getattr(plugin.module, "__name__", "").partition(".")[0])
    sources = [file for folder in getattr(package, "__path__", ()) for file in Path(folder).rglob("*.py")]
    if file_name := getattr(package, "__file__", None):
        sources.append(Path(file_name))
    return _digest_of(
        [plugin.version, [files.digest(f.read_bytes()) for f in sorted(sources) if f.is_file()]]
    )
