"""What IPython shows for a builder, a check and a result."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any
from weakref import WeakKeyDictionary

from gap_authoring.notebook.picture import GREEN, RED, Visits, pictures, text
from gap_core.context import ExecutionResult, Run
from gap_core.errors import TaskCancelled
from gap_core.events import Event, NodeFinished, NodeStarted, RouteTaken
from gap_core.extensions import Setup
from gap_core.validation import Check
from gap_core.values.plain import PlainWalker
from gap_core.values.secrets import Secrets

_MOST_ROWS = 20
_LONGEST_VALUE = 300


class _Follower:
    """A sink that keeps what the picture of a run needs."""

    def __init__(self, run: Run) -> None:
        self.document, self.secrets, self.visits = run.setup.workflow.document, run.secrets, Visits()
        self._lock = threading.Lock()
        _followers[run.result] = self

    def handle(self, event: Event) -> None:
        with self._lock:
            if isinstance(event, NodeStarted):
                self.visits.counts[event.ctx.node.id] += 1
            elif isinstance(event, NodeFinished):
                node, was_cancelled = event.ctx.node.id, isinstance(event.error, TaskCancelled)
                self.visits.failed.discard(node)
                self.visits.cancelled.discard(node)
                if event.error:
                    (self.visits.cancelled if was_cancelled else self.visits.failed).add(node)
            elif isinstance(event, RouteTaken) and event.target:
                self.visits.routes.add((event.node.id, event.target))

    def close(self, result: ExecutionResult) -> None:
        pass


_followers: WeakKeyDictionary[ExecutionResult, _Follower] = WeakKeyDictionary()


def show_in(shell: Any, setup: Setup) -> None:
    """The core's classes know nothing of notebooks, so IPython's shell is told how to show them."""
    if setup.entry != "validate":
        setup.sink_openers.append(_Follower)
    formatter = shell.display_formatter.formatters["text/html"]
    formatter.for_type(ExecutionResult, result_html)
    formatter.for_type(Check, check_html)
    # A notebook saves this text beside the picture.
    shell.display_formatter.formatters["text/plain"].for_type(ExecutionResult, _result_text)


def graph_html(document: Mapping[str, Any]) -> str:
    return _page(text(document.get("meta", {}).get("name", "workflow"), 100), pictures(document))


def check_html(check: Check) -> str:
    verdict = _verdict("Not valid", RED) if check.errors else _verdict("Valid", GREEN)
    rows = [(str(finding.severity), check.setup.secrets.scrub(str(finding))) for finding in check.findings]
    rows += [("needs", f"in.{name}") for name in sorted(check.needed_inputs)]
    return _page(verdict, _table(rows), pictures(check.workflow.document))


def result_html(result: ExecutionResult) -> str:
    follower = _followers.get(result)
    verdict = _verdict("Succeeded", GREEN) if result.success else _verdict("Failed", RED)
    picture = pictures(follower.document, follower.visits) if follower else ""
    return _page(f"{verdict} after {result.duration_s:.2f} s", _table(_rows(result)), picture)


def _result_text(result: ExecutionResult, printer: Any, cycle: bool) -> None:
    heading = f"{'Succeeded' if result.success else 'Failed'} after {result.duration_s:.2f} s"
    printer.text("\n".join([heading, *(f"{name}: {value}" for name, value in _rows(result)[:_MOST_ROWS])]))


def _rows(result: ExecutionResult) -> list[tuple[str, str]]:
    """A notebook is saved with its cells' output, so credentials are left out."""
    secrets = follower.secrets if (follower := _followers.get(result)) else Secrets()
    outputs = PlainWalker(secrets).convert(result.outputs)
    describe = partial(_described, secrets)
    return [
        *([("error", describe(result.error))] if result.error else []),
        *(("caught", describe(error)) for error in result.caught_errors[-3:]),
        *(
            ("checkpoint failed", describe(each.name))
            for each in result.checkpoint_results[-100:]
            if not each.passed
        ),
        *([("trace", str(result.trace_path))] if result.trace_path else []),
        *((name, _brief(value)) for name, value in outputs.items()),
    ]


def _described(secrets: Secrets, what: object) -> str:
    return secrets.scrub(str(what) or type(what).__name__, message=True)


def _brief(value: Any) -> str:
    line = json.dumps(value, ensure_ascii=False)
    return line if len(line) <= _LONGEST_VALUE else line[: _LONGEST_VALUE - 1] + "…"


def _verdict(word: str, colour: str) -> str:
    return f'<span style="color:{colour}">{word}</span>'


def _table(rows: Sequence[tuple[str, str]]) -> str:
    shown: Iterable[tuple[str, str]] = islice(rows, _MOST_ROWS)
    if len(rows) > _MOST_ROWS:
        shown = [*shown, ("…", f"and {len(rows) - _MOST_ROWS} more")]
    cell = "text-align:left;vertical-align:top;padding:1px 12px 1px 0"
    lines = (
        f'<tr><th style="{cell}">{text(name, 60)}</th>'
        f'<td style="{cell};font-family:monospace;white-space:pre-wrap;overflow-wrap:anywhere">{text(value)}</td></tr>'
        for name, value in shown
    )
    return (
        f'<table style="margin:6px 0;color:inherit;font-size:inherit">{"".join(lines)}</table>'
        if rows
        else ""
    )


def _page(heading: str, *parts: str) -> str:
    # The classes keep MathJax from reading what lies between two dollar signs as a formula.
    content = f'<div style="font-weight:600">{heading}</div>{"".join(parts)}'
    return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'
