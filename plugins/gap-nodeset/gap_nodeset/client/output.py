"""What servers print, on its way to those who should see it."""

from __future__ import annotations

import os
import select
import threading
import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from gap_core.events import Note
from gap_core.values.secrets import Secrets

if TYPE_CHECKING:
    from gap_core.context import Run

_CHUNK_BYTES = 1 << 16
_HELD_CHUNKS = 100
_LAST_LINES = 20
_LAST_CHARACTERS = 4000


class Output:
    """Reads one process's output in whole lines, so that no secret is cut in two."""

    def __init__(self, descriptor: int, deliver: Callable[[str], None]) -> None:
        os.set_blocking(descriptor, False)
        self._pipe = open(descriptor, "rb", buffering=0)  # noqa: SIM115 - _follow closes it
        self._deliver = deliver
        self._lock = threading.Lock()
        self._unfinished = b""
        self._last = ""
        threading.Thread(target=self._follow, name="gap-nodeset-output", daemon=True).start()

    def drain(self) -> None:
        """Deliver all that has been printed so far, a last line with no end included."""
        self._read(whole_lines=False)

    def last(self) -> str:
        self.drain()
        return self._last

    def _follow(self) -> None:
        poller = select.poll()
        poller.register(self._pipe, select.POLLIN)
        while poller.poll() and self._read(whole_lines=True):
            pass
        self.drain()
        with self._lock:
            self._pipe.close()

    def _read(self, *, whole_lines: bool) -> bool:
        """Take what the pipe holds, which is one chunk at most, and say whether more may come."""
        with self._lock:
            chunk = b"" if self._pipe.closed else self._pipe.read(_CHUNK_BYTES)
            data = self._unfinished + (chunk or b"")
            end = data.rfind(b"\n") + 1
            if not whole_lines or len(data) - end > _CHUNK_BYTES:
                end = len(data)
            text, self._unfinished = data[:end].decode("utf-8", "replace"), data[end:]
            if text:
                self._last = (self._last + text)[-_CHUNK_BYTES:]
                self._deliver(text)
            return chunk != b""


class Relay(ABC):
    """Passes on the output of servers."""

    def __init__(self) -> None:
        self.secrets = Secrets()
        """Those of every run so far, as a server may print one run's secret during another."""
        self._outputs = weakref.WeakSet[Output]()
        self._lock = threading.Lock()

    @abstractmethod
    def deliver(self, nodeset: str, text: str) -> None: ...

    def listen(self, descriptor: int, nodeset: str) -> Output:
        output = Output(descriptor, partial(self.deliver, nodeset))
        with self._lock:
            self._outputs.add(output)
        return output

    def drain(self) -> None:
        with self._lock:
            outputs = list(self._outputs)
        for output in outputs:
            output.drain()

    def last_lines(self, output: Output) -> str:
        """The end of a server's output, which may go back to an earlier run than the one that is told it."""
        text = self.secrets.scrub(output.last(), message=True)
        return "\n".join(text[-_LAST_CHARACTERS:].splitlines()[-_LAST_LINES:]).strip()


class TraceRelay(Relay):
    """To the traces of the runs in progress. Output that comes between runs is held for the next one."""

    def __init__(self) -> None:
        super().__init__()
        self._runs: dict[Run, int] = {}
        """Each with the number of its secrets that are in `secrets`."""
        self._held: deque[tuple[str, str]] = deque(maxlen=_HELD_CHUNKS)

    def deliver(self, nodeset: str, text: str) -> None:
        with self._lock:
            # Lines often come one at a time, and a hundred of those would not hold a model's start.
            if self._held and self._held[-1][0] == nodeset and len(self._held[-1][1]) < _CHUNK_BYTES:
                text = self._held.pop()[1] + text
            self._held.append((nodeset, text))
            self._emit()

    def last_lines(self, output: Output) -> str:
        with self._lock:
            self._learn()
        return super().last_lines(output)

    def join(self, run: Run) -> None:
        with self._lock:
            self._runs[run] = 0
        run.on_finish(partial(self._leave, run))

    def _leave(self, run: Run) -> None:
        self.drain()
        with self._lock:
            self._emit()
            if not run.setup.sink_openers:
                self._held.clear()
            del self._runs[run]

    def _learn(self) -> None:
        for run, learned in self._runs.items():
            if (count := run.secrets.count) > learned:
                self.secrets.include(run.secrets)
                self._runs[run] = count

    def _emit(self) -> None:
        self._learn()
        runs = [run for run in self._runs if run.sinks]
        while runs and self._held:
            nodeset, text = self._held.popleft()
            for run in runs:
                run.emit(
                    Note(
                        None,
                        "nodeset_output",
                        {"nodeset": nodeset, "text": self.secrets.scrub(text, message=True)},
                    )
                )
