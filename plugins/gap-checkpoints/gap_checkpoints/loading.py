"""Gathering a workflow's checkpoints from its folder and its builder."""

from __future__ import annotations

from collections import Counter

import attrs

from gap_checkpoints.checkpoint import Checkpoint
from gap_core.extensions import Setup
from gap_core.findings import Finding, NodeFault, suggest
from gap_core.model import Subgraph, Workflow


@attrs.frozen
class Gathered:
    checkpoints: dict[tuple[Subgraph, str], Checkpoint] = attrs.field(factory=dict)
    """By subgraph and name."""
    faults: list[Finding] = attrs.field(factory=list)


def gather(setup: Setup) -> Gathered:
    """A builder's checkpoint replaces a file's of the same name, which may be its own saved copy."""
    return setup.once(Gathered, lambda: _gather(setup))


def _gather(setup: Setup) -> Gathered:
    found = Gathered()
    for workflow in setup.workflow.family:
        _gather_files(workflow, setup, found)
    for fields in getattr(setup.workflow.source, "checkpoints", ()):
        try:
            subgraph = setup.workflow.subgraphs[fields["subgraph"]]
            checkpoint = found.checkpoints[subgraph, fields["name"]] = Checkpoint(**fields)
            _check_exits(checkpoint, subgraph)
        except NodeFault as fault:
            found.faults.append(Finding("bad-checkpoint", "add_checkpoint", fault.message, fault.fix))
        except (TypeError, ValueError) as fault:
            found.faults.append(Finding("bad-checkpoint", "add_checkpoint", f"{fault}.", "Fix the call."))
    return found


def _gather_files(workflow: Workflow, setup: Setup, found: Gathered) -> None:
    folder = workflow.folder
    in_folder = {name for each in setup.workflow.family if each.folder == folder for name in each.subgraphs}
    for file in sorted(folder.glob("checkpoints/[!.]*.py")) if folder else ():
        if file.stem not in workflow.subgraphs and (file.stem.startswith("_") or file.stem in in_folder):
            continue
        relative = f"checkpoints/{file.name}"
        try:
            for each in _read(relative, file.stem, workflow, setup):
                found.checkpoints[workflow.subgraphs[file.stem], each.name] = each
        except NodeFault as fault:
            place = str(file) if workflow.id else relative
            found.faults.append(Finding("bad-checkpoint", place, fault.message, fault.fix))


def _read(relative: str, subgraph: str, workflow: Workflow, setup: Setup) -> list[Checkpoint]:
    subgraphs = workflow.subgraphs
    if subgraph not in subgraphs:
        fix = suggest(subgraph, subgraphs, "Name the file for a subgraph, or begin a helper's name with _.")
        raise _fault(f"There is no subgraph {subgraph!r}.", fix)
    listed = getattr(setup.scripts_of(workflow).load(relative), "CHECKPOINTS", None)
    if not isinstance(listed, list | tuple) or not all(isinstance(each, Checkpoint) for each in listed):
        raise _fault("It has no list of checkpoints.", "Write CHECKPOINTS = [Checkpoint(...), ...].")
    counts = Counter(each.name for each in listed)
    for each in listed:
        if each.subgraph != subgraph:
            raise _fault(
                f"The checkpoint {each.name!r} names the subgraph {each.subgraph!r}.",
                f"Write {subgraph!r}, or move it to that subgraph's file.",
            )
        if counts[each.name] > 1:
            raise _fault(f"Two checkpoints are named {each.name!r}.", "Rename one.")
        _check_exits(each, subgraphs[subgraph])
    return list(listed)


def _check_exits(checkpoint: Checkpoint, subgraph: Subgraph) -> None:
    normal = [name for name in subgraph.exit.success_values if name != subgraph.on_error]
    for name in checkpoint.exits or ():
        if name not in normal:
            raise _fault(
                f"The checkpoint {checkpoint.name!r} names {name!r}, which is no normal exit of {subgraph.name!r}.",
                suggest(name, normal),
            )


def _fault(message: str, fix: str) -> NodeFault:
    return NodeFault("bad-checkpoint", "", message, fix)
