"""Finding a workflow's file, from a path or from the `use` of another workflow."""

from pathlib import Path

from gap_core._plugins.tables import Plugins
from gap_core.errors import WorkflowValidationError
from gap_core.findings import nearest, suggest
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
        try:
            return locate(folder / use).resolve()
        except WorkflowValidationError as fault:
            known = [each for other in packs.values() for each in _offered(other)]
            meant = next(
                (each for each in known if each.endswith(f"/{use}")), nearest(use, known, cutoff=0.8)
            )
            if meant is None:
                raise
            raise WorkflowValidationError(f"There is no {folder / use}. Did you mean {meant!r}?") from fault
    if use not in (offered := _offered(packs[pack])):
        raise WorkflowValidationError(f"The pack {pack!r} has no workflow {name!r}. {suggest(use, offered)}")
    return offered[use].resolve()


def _offered(pack: WorkflowPack) -> dict[str, Path]:
    return {
        f"{pack.name}/{file.parent.name}": file for file in sorted(pack.folder.glob(f"*/{WORKFLOW_FILE}"))
    }
