"""How a run was started, so that `gap resume` can start it again."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from gap_core.values.plain import PlainWalker
from gap_core.values.secrets import Secrets

if TYPE_CHECKING:
    from gap_core.extensions import Setup


def origin_of(setup: Setup) -> dict[str, Any]:
    """How to start the same run again, as far as JSON can say it."""
    connector, file, known = setup.connector, setup.workflow.file, setup.plugins.options
    options = {name: setup.options[name] for name in sorted(setup.given & known.keys())}
    opened = getattr(connector, "opened_as", None)
    return {
        "workflow": file and str(file.absolute()),
        "cwd": _current_folder(),
        "options": _settings({k: v for k, v in options.items() if known[k].carries_over}, setup.secrets),
        "connector": connector and type(connector).__name__,
        "opened_as": opened
        and [opened[0], setup.secrets.scrub(opened[1]), _settings(opened[2], setup.secrets)],
        "simulated": bool(getattr(connector, "simulated", False)),
        "offline": setup.offline,
    }


def _current_folder() -> str:
    try:
        return os.getcwd()  # noqa: PTH109
    except OSError:  # It has been deleted.
        return ""


def _settings(options: dict[str, Any], secrets: Secrets) -> dict[str, Any]:
    """Those that are data and hold no secret. Of a list, such as `tools`, the items that are."""
    kept = {}
    for name, value in options.items():
        if isinstance(value, list | tuple):
            kept[name] = [_as_json(each) for each in value if _is_setting(name, each, secrets)]
        elif _is_setting(name, value, secrets):
            kept[name] = _as_json(value)
    return kept


def _as_json(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _is_setting(name: str, value: Any, secrets: Secrets) -> bool:
    setting = {name: _as_json(value)}
    return (
        isinstance(setting[name], str | int | float | dict)
        and PlainWalker(secrets).convert(setting) == setting
    )
