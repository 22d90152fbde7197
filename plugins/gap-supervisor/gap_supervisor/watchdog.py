"""Clean-up that happens even after `kill -9`."""

from __future__ import annotations

import subprocess

from gap_supervisor.forks import FORK_LOCK, close_in_forks


class Watchdog:
    """A shell that runs `script`, with `argument` as `$1`, on `trigger` or when this process ends.

    It waits for the end of a pipe that only this process holds.
    """

    def __init__(self, script: str, argument: str) -> None:
        with FORK_LOCK:
            self._shell = subprocess.Popen(
                ["/bin/sh", "-c", f"read line; {script}", "gap-watchdog", argument],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                start_new_session=True,  # It must outlive a signal to our process group.
            )
            assert self._shell.stdin
            close_in_forks(self._shell.stdin)

    def trigger(self) -> None:
        """Run the script now, and wait for it. Call this once."""
        self._shell.communicate(b"\n")
