"""The hooks of gap-checkpoints."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from gap_core import hookimpl
from gap_core.errors import BadInput
from gap_core.extensions import Extension, Setup
from gap_core.findings import Finding, suggest
from gap_core.hookspecs import hookspec
from gap_core.options import Option
from gap_core.validation import Check, Rule

_MODES = ("off", "warn", "verify", "raise")


@hookimpl
def gap_extensions() -> list[Extension]:
    option = Option(
        "checkpoints",
        "What a failed checkpoint does; by default, verify.",
        default="off",
        flag="--checkpoints",
        click={"metavar": "|".join(_MODES)},
        entry_defaults=dict.fromkeys(("execute", "cli", "validate"), lambda: "verify"),
    )
    return [Extension("checkpoints", _attach, (option,))]


@hookimpl
def gap_validators() -> list[Rule]:
    return [Rule("checkpoints", _faults, needs_code=True)]


@hookspec
@hookimpl
def gap_checkpoint_writers() -> list[Callable[..., str]]:
    """Give the function that `gap.builder` calls for the text of a subgraph's checkpoint file."""
    return [_file_text]


def _attach(setup: Setup) -> None:
    mode = setup.options["checkpoints"]
    if mode not in _MODES:
        raise BadInput(f"checkpoints is {mode!r}. {suggest(str(mode), _MODES)}")
    if setup.entry != "validate" and _in_use(setup):
        from gap_checkpoints.enforcing import enforce

        enforce(setup, mode)


def _faults(check: Check) -> list[Finding]:
    if not _in_use(check.setup):
        return []
    from gap_checkpoints.loading import gather

    return gather(check.setup).faults


def _in_use(setup: Setup) -> bool:
    folders = (each.folder / "checkpoints" for each in setup.workflow.family if each.folder)
    return setup.options["checkpoints"] != "off" and bool(
        any(folder.is_dir() for folder in folders) or getattr(setup.workflow.source, "checkpoints", None)
    )


def _file_text(*arguments: Any) -> str:
    from gap_checkpoints.saving import file_text

    return file_text(*arguments)
