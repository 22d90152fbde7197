"""What a replay needs beside the events: one line of the journal for each call, input, cancellation and state."""

from __future__ import annotations

import itertools
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from gap_core.values.plain import PlainWalker
from gap_core.values.secrets import Secrets
from gap_trace.backlog import Backlog
from gap_trace.exact import Inexact, Stored, Storer, has_secret
from gap_trace.journal import Journal
from gap_trace.layout import EXTERNAL
from gap_trace.records import Content
from gap_trace.snapshot import Snapshotter

if TYPE_CHECKING:
    from gap_core.context import Run
    from gap_core.extensions import Setup


class ExternalLog:
    def __init__(self, journal: Journal, backlog: Backlog) -> None:
        self.secrets = journal.secrets
        self._journal, self._backlog = journal, backlog
        self._asset_numbers = itertools.count()

    def add(self, kind: str, value: Any, contents: Sequence[Content] = (), **detail: Any) -> None:
        ticket = None
        if contents:
            names = (f"{next(self._asset_numbers):03d}_{each.suffix}" for each in contents)
            detail["assets"], ticket = [{"name": name} for name in names], self._backlog.hold(contents)
        self._journal.add(EXTERNAL, None, ticket=ticket, detail={"kind": kind, **detail}, value=value)

    def flush(self) -> None:
        self._journal.flush()

    def store(self, storer: Storer, value: Any, snapshotter: Snapshotter | None = None) -> Stored:
        try:
            return storer.store(value, (snapshotter or Snapshotter(self.secrets)).take(value))
        except Inexact as fault:
            return {"lost": self.secrets.scrub(str(fault))}
        except Exception as fault:
            return {"lost": f"it could not be read ({self.secrets.describe(fault)})"}

    def add_inputs(self, run: Run, snapshotter: Snapshotter) -> None:
        storer, inputs = Storer(self.secrets), {}
        for name, value in run.inputs.items():
            if name not in run.setup.provided_inputs:
                stored = self.store(storer, {name: value}, snapshotter)  # Its name may mark it as a secret.
                is_secret = "lost" not in stored and has_secret(stored)
                inputs[str(name)] = {"lost": "it holds a secret"} if is_secret else stored
        if inputs:
            self.add("inputs", [*inputs.items()], storer.contents)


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
