"""An evaluation's folder: a line for each outcome as it arrives, and the traces of the failures."""

from __future__ import annotations

import fcntl
import itertools
import json
import os
import re
import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import attrs

from gap_core.errors import BadInput
from gap_eval import files, reads
from gap_eval.files import RESULTS, RESULTS_START
from gap_eval.messages import CONVERTER
from gap_eval.request import Case
from gap_eval.results import Outcome
from gap_supervisor import close_in_forks

FORMAT = "gap-eval"
FORMAT_VERSION = 2
REPORT = "report.json"
OUTPUT = "output.txt"
RECORDINGS = "recordings"

PACKAGE = "the package "
"""How a fingerprint's names for installed packages begin."""

_START_AFRESH = "Choose another folder with --out, or delete this one."


def default_folder(fingerprint: Mapping[str, str], cases: list[Case]) -> Path:
    """That of the same evaluation if it was interrupted, and otherwise a new one."""
    name = files.digest(repr((fingerprint, cases)).encode())[:8]
    folders = (Path("outputs", f"eval_{name}_{attempt}") for attempt in itertools.count(1))
    return next(filter(_is_new_or_resumable, folders))


def _is_new_or_resumable(folder: Path) -> bool:
    if (folder / REPORT).exists():
        return False
    outcomes = read_results(folder / RESULTS)[1] if (folder / RESULTS).exists() else []
    return not reads.changed_since(_files_read(outcomes))


def _files_read(outcomes: list[Outcome]) -> dict[str, str]:
    return {name: state for outcome in outcomes for name, state in outcome.files_read.items()}


def read_results(path: Path) -> tuple[dict[str, str], list[Outcome]]:
    """The fingerprint and the outcomes in a results file. A last line that was cut short is left out."""
    with files.refusing_os_errors("read"), path.open("rb") as file:
        fingerprint, outcomes, number = {}, [], 0
        try:
            for number, line in enumerate(file, 1):
                if not line.endswith(b"\n") and (
                    number > 1 or RESULTS_START.startswith(line[: len(RESULTS_START)])
                ):
                    break
                if number == 1:
                    fingerprint = _fingerprint_in(json.loads(line), path)
                elif line.strip():
                    outcomes.append(CONVERTER.structure(json.loads(line), Outcome))
        except BadInput:
            raise
        except Exception as fault:
            raise BadInput(f"{path}, line {number}, is not as gap eval writes it. {_START_AFRESH}") from fault
    return fingerprint, outcomes


def _fingerprint_in(header: Any, path: Path) -> dict[str, str]:
    if header["format"] != FORMAT:
        raise ValueError(header["format"])
    if header["version"] > FORMAT_VERSION:
        raise BadInput(
            f"{path} has version {header['version']}, which needs a newer gap-eval. {_START_AFRESH}"
        )
    return CONVERTER.structure(header["fingerprint"], dict[str, str])


class Store:
    """One evaluation at a time has the folder, and only if its fingerprint is that of the results there."""

    def __init__(self, folder: Path, fingerprint: dict[str, str]) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / RESULTS
        if not path.exists() and any(folder.iterdir()):
            raise BadInput(f"{folder} holds other files. Give --out a new or empty folder.")
        self._file = close_in_forks(path.open("a+b"))  # A fork would keep it locked.
        try:
            self._lock(path)
            earlier, outcomes = read_results(path)
            self._files_read = _files_read(outcomes)
            if earlier and (
                changed := _changes(earlier, fingerprint) or reads.changed_since(self._files_read)
            ):
                raise BadInput(
                    f"{folder} holds results from before a change to {', '.join(changed[:3])}"
                    f"{', and more' if changed[3:] else ''}. {_START_AFRESH}"
                )
            self._file.seek(0)
            self._file.truncate(sum(len(line) for line in self._file if line.endswith(b"\n")))
            if not earlier:
                header = {"format": FORMAT, "version": FORMAT_VERSION, "started_at": time.time()}
                self._append({**header, "fingerprint": fingerprint})
        except BaseException:
            self.close()
            raise
        self.identity = files.digest(json.dumps(earlier or fingerprint).encode())
        """The same each time that this evaluation is resumed."""
        self.outcomes = {(outcome.graph, outcome.case): outcome for outcome in outcomes}

    def _lock(self, path: Path) -> None:
        with suppress(BlockingIOError, FileNotFoundError):
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The evaluation that had it a moment ago may have removed it.
            if os.path.samestat(path.stat(), os.fstat(self._file.fileno())):
                return
        raise BadInput(f"Another evaluation is using {self.folder}. Wait, or give --out.")

    def _append(self, record: dict[str, Any]) -> None:
        self._file.write(json.dumps(record).encode() + b"\n")
        self._file.flush()

    def add(
        self, outcome: Outcome, trace: Mapping[str, bytes], links: Mapping[str, str], output: str
    ) -> Outcome:
        """The trace is written first, so that a saved outcome always has its own."""
        outcome = attrs.evolve(outcome, files_read=self._newly_read(outcome.files_read))
        name = _trace_name(outcome)
        # Neither an earlier report nor the failure of a cassette's earlier recording is true any more.
        (self.folder / REPORT).unlink(missing_ok=True)
        shutil.rmtree(self.folder / name, ignore_errors=True)
        if not outcome.success:
            outcome = attrs.evolve(outcome, trace=name)
            files.write_all({**trace, OUTPUT: output.encode(errors="replace")}, self.folder / name, links)
        self._append(attrs.asdict(outcome))
        self.outcomes[outcome.graph, outcome.case] = outcome
        return outcome

    def recording_file(self, seed: int | None) -> Path:
        return self.folder / RECORDINGS / f"seed_{seed}.msgpack"

    def add_recording(self, case: Case, recording: bytes) -> None:
        """Call it before `add`, so that a saved success always has its own."""
        (self.folder / RECORDINGS).mkdir(exist_ok=True)
        self.recording_file(case.seed).write_bytes(recording)

    def _newly_read(self, files_read: Mapping[str, str]) -> dict[str, str]:
        """Those that no earlier episode read. It refuses one that an earlier episode read in another state."""
        new = {}
        for name, state in files_read.items():
            earlier = self._files_read.get(name)
            if earlier in (state, reads.WRITTEN):
                continue
            if earlier is not None and state != reads.WRITTEN:
                raise BadInput(
                    f"{name} has changed since earlier episodes read it. Restore it, and the same command "
                    "resumes; or evaluate the new version in a new folder."
                )
            new[name] = self._files_read[name] = state
        return new

    def finish(self, report: dict[str, Any]) -> None:
        files.replace_text(self.folder / REPORT, json.dumps(report, indent=2) + "\n")

    def close(self) -> None:
        """A folder that got no outcome is removed, so that it does not refuse the corrected command."""
        with suppress(OSError), self._file:
            if getattr(self, "outcomes", None) == {}:
                shutil.rmtree(self.folder / RECORDINGS, ignore_errors=True)
                (self.folder / RESULTS).unlink()
                self.folder.rmdir()


def _changes(earlier: dict[str, str], now: dict[str, str]) -> list[str]:
    """A package that came or went is no change: Dask may be installed between two attempts."""
    names = [name for name in earlier | now if earlier.get(name) != now.get(name)]
    return [name for name in names if not name.startswith(PACKAGE) or (name in earlier and name in now)]


def _trace_name(outcome: Outcome) -> str:
    name = f"seed_{outcome.case.seed}"
    if cassette := outcome.case.cassette:
        # Cassettes in two folders may share a name.
        name = (
            re.sub(r"[^\w-]", "_", Path(cassette).stem)[:50] + f"_{files.digest(os.fsencode(cassette))[:8]}"
        )
    if task := outcome.case.task:
        name = re.sub(r"[^\w-]", "_", task)[:80] + f"_{name}"
    return f"{'failures_against' if outcome.graph else 'failures'}/{name}"
