"""What a replay needs beside the events: one line of the journal for each call, input, cancellation and state."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from gap_trace.layout import EXTERNAL
from gap_trace.values.content import Content
from gap_trace.values.exact import ExactEncoder, Inexact, Stored, has_secret
from gap_trace.values.snapshot import Snapshotter
from gap_trace.writer.backlog import Backlog
from gap_trace.writer.journal import Journal

if TYPE_CHECKING:
    from gap_core.context import Run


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

    def store(self, encoder: ExactEncoder, value: Any, snapshotter: Snapshotter | None = None) -> Stored:
        try:
            return encoder.store(value, (snapshotter or Snapshotter(self.secrets)).take(value))
        except Inexact as fault:
            return {"lost": self.secrets.scrub(str(fault))}
        except Exception as fault:
            return {"lost": f"it could not be read ({self.secrets.describe(fault)})"}

    def add_inputs(self, run: Run, snapshotter: Snapshotter) -> None:
        encoder, inputs = ExactEncoder(self.secrets), {}
        for name, value in run.inputs.items():
            if name not in run.setup.provided_inputs:
                stored = self.store(encoder, {name: value}, snapshotter)  # Its name may mark it as a secret.
                is_secret = "lost" not in stored and has_secret(stored)
                inputs[str(name)] = {"lost": "it holds a secret"} if is_secret else stored
        if inputs:
            self.add("inputs", [*inputs.items()], encoder.contents)
