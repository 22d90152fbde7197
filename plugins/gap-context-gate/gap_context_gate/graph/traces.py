"""Keeping a job's traces bounded, however long it runs."""

from __future__ import annotations

import itertools
import logging
import re
import shutil
from collections import deque
from contextlib import suppress
from pathlib import Path

from gap_core.context import ExecutionResult
from gap_core.errors import BadInput, TaskCancelled

logger = logging.getLogger("gap")

LATEST_SUCCESSES = 10
FIRST_FAILURES = LATEST_FAILURES = KINDS_OF_FAILURE = 100


class JobTraces:
    """Keeps the latest successes and stopped runs; and the first failures, the latest, and the first of each kind."""

    def __init__(self, root: Path, job_id: str) -> None:
        self._root = root
        self._name = re.sub(r"[^A-Za-z0-9_-]+", "_", job_id)[:80]
        self._folder: Path | None = None
        self._latest: Path | None = None
        self._numbers = itertools.count()
        self._failure_count = 0
        self._kinds: set[object] = set()
        self._successes: deque[Path] = deque()
        self._stopped: deque[Path] = deque()
        self._failures: deque[Path] = deque()

    def next_folder(self) -> Path:
        self._folder = self._folder or self._claim_folder()
        self._latest = self._folder / f"run_{next(self._numbers):08d}"
        return self._latest

    def keep(self, result: ExecutionResult) -> None:
        path, error = result.trace_path, result.error
        if path is None:
            if self._latest:  # A trace that was refused leaves an empty folder.
                with suppress(OSError):
                    self._latest.rmdir()
            return
        if error is None or isinstance(error, TaskCancelled | KeyboardInterrupt):
            _rotate(self._stopped if error else self._successes, path, LATEST_SUCCESSES)
            return
        try:
            path = path.rename(path.with_name(path.name.replace("run_", "failed_")))
        except OSError as fault:
            logger.warning("Cannot mark the trace %s as failed: %s.", path, fault.strerror)
        self._failure_count += 1
        kind = getattr(error, "node_id", None), type(getattr(error, "cause", error))
        if kind not in self._kinds and len(self._kinds) < KINDS_OF_FAILURE:
            self._kinds.add(kind)
        elif self._failure_count > FIRST_FAILURES:
            _rotate(self._failures, path, LATEST_FAILURES)

    def _claim_folder(self) -> Path:
        """A new one, so that only this job's own traces are ever deleted."""
        number = 1
        try:
            self._root.mkdir(parents=True, exist_ok=True)
            while True:
                folder = self._root / (self._name if number == 1 else f"{self._name}.{number}")
                try:
                    folder.mkdir()
                    return folder
                except FileExistsError:
                    number += 1
        except OSError as fault:
            raise BadInput(
                f"Cannot write traces in {self._root}: {fault.strerror}. Choose another folder."
            ) from fault


def _rotate(kept: deque[Path], newest: Path, most: int) -> None:
    kept.append(newest)
    if len(kept) > most:
        shutil.rmtree(kept.popleft(), ignore_errors=True)
