"""What the `gap_cassette` fixture gives a test."""

from __future__ import annotations

import os
import re
import shlex
import zlib
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import pytest

from gap_core.api import execute
from gap_core.connector import Connector
from gap_core.context import ExecutionResult
from gap_core.errors import BadInput, ReplayExhausted, ReplayMismatch


class CassetteFixture:
    def __init__(
        self,
        request: pytest.FixtureRequest,
        path: str | os.PathLike[str] | None = None,
        *,
        match: str = "strict",
        skip_missing: bool = False,
    ) -> None:
        test = request.node.nodeid.partition("::")[2]
        usual = f"cassettes/{request.path.stem}/{_file_name(test)}.mcap"
        self.path = request.path.parent / (path or usual)
        self.recording = bool(request.config.getoption("--gap-record"))
        self._match = match
        self._skip_missing = skip_missing
        self._used = False
        module = os.path.relpath(request.path, request.config.invocation_params.dir)
        self._command = f"pytest {shlex.quote(f'{module}::{test}')} --gap-record"

    @property
    def options(self) -> dict[str, Any]:
        """The keywords that make `gap.execute` or a `WorkflowExecutor` record or replay this test's cassette."""
        __tracebackhide__ = True
        if self.recording:
            return {"record": self.path}
        if not self.path.exists():
            problem = f"There is no cassette {self.path}. Record it with: {self._command}"
            if self._skip_missing:
                pytest.skip(problem)
            pytest.fail(problem, pytrace=False)
        return {"replay": self.path, "match": self._match}

    def execute(
        self, graph: Any, connect: Callable[[], Connector] | None = None, **options: Any
    ) -> ExecutionResult:
        """`gap.execute` with this test's cassette, untraced by default. `connect` is called only to record.

        A run that is refused, or that departs from the cassette, fails the test whatever it goes on to assert.
        """
        __tracebackhide__ = True
        if self._used:
            pytest.fail("A cassette holds one run, so give each run a test of its own.", pytrace=False)
        self._used = True
        options = {"trace": False, **options, **self.options}
        with connect() if connect and self.recording else nullcontext() as connector:
            result = execute(graph, connector, **options)
        if isinstance(result.error, BadInput | ReplayExhausted | ReplayMismatch):
            advice = "" if self.recording else f"\nThe command that records it: {self._command}"
            pytest.fail(f"{result.error}{advice}", pytrace=False)
        if self.recording and not result.success:
            pytest.fail(f"Nothing was recorded, as the run failed: {result.error}", pytrace=False)
        return result


def _file_name(test: str) -> str:
    """A name that no other test of the module has, also where file names ignore case."""
    name = re.sub(r"[^a-z0-9_]+", "-", test.lower()).strip("-")[:100]
    return name if name == test else f"{name}-{zlib.crc32(test.encode(errors='replace')):08x}"
