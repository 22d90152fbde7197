"""Finding a workflow's file, from a path or from the `use` of another workflow."""

from pathlib import Path

from gap_core._plugins.tables import Plugins
from gap_core.errors import WorkflowValidationError
from gap_core.findings import suggest
from gap_core.model import WorkflowPack

WORKFLOW_FILE = "workflow.json"


def locate(path: Path) -> Path:
    try:
        file = path / WORKFLOW_FILE if path.is_dir() else path
        if file.exists():
            return file
    except (OSError, ValueError) as fault:
        raise WorkflowValidationError(f"{str(path)[:200]!r} is not a usable path: {fault}") from fault
    raise WorkflowValidationError(
        f"There is no {file}. Give a folder that holds a {WORKFLOW_FILE}, or the JSON file itself."
    )


def find_used(use: str, folder: Path, plugins: Plugins) -> Path:
    """`PACK/NAME` if a plugin gives that pack, and otherwise a path from `folder`, as `./PACK/NAME` always is."""
    packs, (pack, _, name) = plugins.table(WorkflowPack), use.partition("/")
    if pack not in packs:
        return locate(folder / use).resolve()
    offered = {
        f"{pack}/{file.parent.name}": file for file in sorted(packs[pack].folder.glob(f"*/{WORKFLOW_FILE}"))
    }
    if use not in offered:
        raise WorkflowValidationError(f"The pack {pack!r} has no workflow {name!r}. {suggest(use, offered)}")
    return offered[use].resolve()
