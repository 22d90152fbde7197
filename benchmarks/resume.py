"""Resuming the demo at its last node, beside running it again. As a program, it resumes from every visit."""

from __future__ import annotations

import itertools
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import click

import gap
import gap_codec as codec
from benchmarks.timing import Row, race
from gap_robot_connector import example
from gap_trace.reader import open_trace
from gap_trace.recording import Recording


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        traces = (Path(folder, str(number)) for number in itertools.count())

        def run(**options: Any) -> tuple[bool, bytes]:
            """It leaves a trace, as by default."""
            with gap.connector.sim("tabletop") as sim:
                result = gap.execute(example("pack-bin"), sim, trace_dir=next(traces), **options)
                return result.success, codec.pack(sim.snapshot())

        _, world = run()
        contenders = {"gap": lambda: run(resume=Path(folder, "0"), resume_from="verify"), "again": run}
        yield Row("Resume of the demo at its last node", "s", race(contenders, (True, world)), "again", 5)


def _world_after(trace: Path, *arguments: str) -> bytes | None:
    """The simulator's whole state at the end of a `gap` command, if that succeeds."""
    command = [sys.executable, "-m", "gap", *arguments, "--trace-dir", str(trace)]
    if subprocess.run(command, capture_output=True, check=False).returncode:
        return None
    with closing(Recording(trace)) as recording:
        return codec.pack(recording.state([each for each in recording.records if each.state][-1]))


@click.command()
@click.option("--seed", default=0)
def main(seed: int) -> None:
    """Resume one run of the demo from each of its visits, in a new process, and compare the worlds at the end."""
    with tempfile.TemporaryDirectory() as folder:
        unbroken, resumed = Path(folder, "unbroken"), Path(folder, "resumed")
        if (world := _world_after(unbroken, "demo", "--seed", str(seed))) is None:
            raise click.ClickException("The unbroken run failed.")
        addresses = [visit.address for visit in open_trace(unbroken).visits]
        different = [
            address
            for address in addresses
            if _world_after(resumed, "resume", str(unbroken), "--from", address) != world
        ]
    click.echo(
        f"{len(addresses) - len(different)} of {len(addresses)} end in the same world, to the last bit."
    )
    if different:
        raise click.ClickException(f"These do not: {', '.join(different)}")


if __name__ == "__main__":
    main()
