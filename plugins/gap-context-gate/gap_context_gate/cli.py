"""`gap jobs`."""

from __future__ import annotations

import json
import os
import runpy
import shlex
import shutil
import sys
import threading
import time
from contextlib import ExitStack, closing, redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

from gap_core.api import Plugins
from gap_core.cli.flags import RunRequest
from gap_core.cli.output import complain, printable
from gap_core.cli.watchdog import Watchdog
from gap_core.errors import BadInput

if TYPE_CHECKING:
    from gap_context_gate.graph import Graph
    from gap_context_gate.manager import JobManager
    from gap_context_gate.status import JobResult, JobStatus, Listener, StateChange
    from gap_messages.sources import Source

EXAMPLE = Path(__file__).with_name("examples") / "locate"
_INTERRUPTED = 130
_FOR_ONE_RUN = {"record", "replay", "match", "keep_failed", "progress"}


def jobs_command(plugins: Plugins) -> click.Command:
    def run(
        jobs_file: Path, address: str, as_json: bool, skip: float | None, pace: bool, **values: Any
    ) -> None:
        source_options = {name: value for name, value in (("skip_s", skip), ("pace", pace)) if value}
        sys.exit(_run(plugins, jobs_file, address, source_options, as_json, values))

    params = [
        click.Argument(["jobs_file"], type=click.Path(path_type=Path)),
        click.Option(
            ["--from", "address"],
            required=True,
            metavar="SOURCE",
            help="An .mcap file, a ROS 1 or 2 bag, ros2:, zenoh: for this machine, or zenoh:ENDPOINT,...",
        ),
        click.Option(["--skip"], type=float, metavar="SECONDS", help="Start this far into a recording."),
        click.Option(["--pace"], is_flag=True, help="Play a recording at the pace at which it was made."),
        click.Option(
            ["--json", "as_json"], is_flag=True, help="Print a line for each state change and result."
        ),
        *(flag for flag in RunRequest.flags(plugins) if flag.name not in _FOR_ONE_RUN),
    ]
    run_command = click.Command(
        "run", callback=run, params=params, help="Run the jobs of a file on a source."
    )
    return click.Group("jobs", [run_command, example], help="Run workflows as jobs on streams.")


def _run(
    plugins: Plugins,
    jobs_file: Path,
    address: str,
    source_options: dict[str, Any],
    as_json: bool,
    flags: dict[str, Any],
) -> int:
    from gap_context_gate.diagnosis import problems
    from gap_context_gate.graph import Graph
    from gap_context_gate.jobs_file import load_jobs
    from gap_context_gate.table import status_table
    from gap_messages.sources import open_source

    if address == "push:":
        raise BadInput("Only a Python program can push. Give a recording, ros2: or zenoh:.")
    request = RunRequest.read(plugins, flags)
    options = {"inputs": request.inputs, "plain": as_json, **request.options}
    if "trace_dir" in plugins.options and options.get("trace", True):
        fresh = Path("outputs", time.strftime("jobs_%Y%m%d_%H%M%S"))
        options.setdefault("trace_dir", os.environ.get("GAP_TRACE_DIR", "").strip() or fresh)
    graphs: list[Graph] = []
    try:
        with ExitStack() as stack:
            stdout = sys.stdout
            on_event = _json_printer(stdout) if as_json else _failure_printer()
            if as_json:
                # A script's print must not corrupt the JSON.
                stack.enter_context(redirect_stdout(sys.stderr))
            source = stack.enter_context(closing(open_source(address, **source_options)))
            if connector := request.open_connector(plugins):
                stack.enter_context(connector)
            manager = stack.enter_context(
                load_jobs(jobs_file, on_event=on_event, connector=connector, **options)
            )
            graphs += [spec.unit for spec in manager.factory.specs.values() if isinstance(spec.unit, Graph)]
            report = ExitStack()
            with _watchdog(manager, graphs, report), report:
                report.callback(_print_trace_folder, options.get("trace_dir"))
                if as_json:
                    report.callback(lambda: _print_counts(manager.statuses(), stdout))
                else:
                    report.enter_context(status_table(manager.statuses))
                # Whatever ends this, the arm stops before anything is printed.
                report.callback(manager.abort)
                statuses = _run_to_end(manager, source)
    except KeyboardInterrupt:
        if _threads_would_delay_exit():
            Watchdog.exit_now(_interrupted())
        raise
    found = list(problems(statuses, source.seen))
    for problem in found:
        complain(problem)
    status = 1 if found else 0
    if any(each.name == "gap-worker" for each in threading.enumerate()) and _threads_would_delay_exit():
        Watchdog.exit_now(status)
    return status


def _run_to_end(manager: JobManager, source: Source) -> list[JobStatus]:
    """Returns the statuses as they were when the source ended."""
    manager.run(source)
    statuses = manager.statuses()
    for status in statuses:
        if not status.missing:  # A job that never passed its gate stays pending in the report.
            manager.stop(status.job)
    return statuses


def _watchdog(manager: JobManager, graphs: list[Graph], report: ExitStack) -> Watchdog:
    """Ends the process within the grace time of a signal, with the traces closed and the report printed."""

    def finish_runs() -> None:
        for run in [run for graph in graphs for run in graph.runs.copy()]:
            run.finish()

    def give_up() -> int:
        with suppress(OSError):  # The terminal may be gone.
            report.close()
        return _interrupted()

    return Watchdog(lambda interrupt: manager.abort(), give_up, graphs[0].executor.setup.grace_s, finish_runs)


def _interrupted() -> int:
    complain("Interrupted.", label="")
    return _INTERRUPTED


def _threads_would_delay_exit() -> bool:
    """Python waits for any thread that a script left behind, such as a ThreadPoolExecutor's."""
    main = threading.main_thread()
    others = [each for each in threading.enumerate() if not each.daemon and each is not main]
    return bool(others) and threading.current_thread() is main


def _print_trace_folder(folder: str | Path | None) -> None:
    if folder and Path(folder).is_dir():
        click.echo(f"Traces: {printable(folder)}")


def _json_printer(stdout: TextIO) -> Listener:
    from gap_context_gate.diagnosis import explain
    from gap_context_gate.status import StateChange

    def print_event(event: StateChange | JobResult) -> None:
        line: dict[str, Any]
        if isinstance(event, StateChange):
            line = {"event": "state", "job": event.job, "state": event.state, "missing": event.missing}
            if event.detail:
                line["detail"] = event.detail
        else:
            line = {"event": "result", "job": event.job, "time": event.time}
            line |= {"success": event.success, "outputs": event.outputs}
            if event.error is not None:
                line["error"] = explain(event.error)
        _print_line(line, stdout)

    return print_event


def _print_counts(statuses: list[JobStatus], stdout: TextIO) -> None:
    for status in statuses:
        counts = {"processed": status.processed, "failed": status.failed, "drops": status.drops}
        _print_line({"event": "counts", "job": status.job, **counts}, stdout)


def _print_line(line: dict[str, Any], stdout: TextIO) -> None:
    print(json.dumps(line, allow_nan=False), file=stdout, flush=True)


def _failure_printer() -> Listener:
    """Prints each job's first failure, which the table stops showing once the job recovers."""
    from gap_context_gate.diagnosis import explain
    from gap_context_gate.status import JobResult

    failed: set[str] = set()

    def print_failure(event: StateChange | JobResult) -> None:
        if isinstance(event, JobResult) and event.error is not None and event.job not in failed:
            failed.add(event.job)
            complain(f"{event.job} failed at {event.time:.3f}: {explain(event.error)}", label="warning")

    return print_failure


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
def example(folder: Path) -> None:
    """Write an example into a new folder, with a recording from the simulator."""
    try:
        shutil.copytree(EXAMPLE, folder, ignore=shutil.ignore_patterns("__pycache__"))
    except OSError as fault:
        raise BadInput(f"Cannot make the folder {folder}: {fault.strerror}. Name a new one.") from fault
    recording = folder / "recording.mcap"
    try:
        runpy.run_path(str(folder / "record.py"))["record"](recording)
    except BadInput:  # There is no simulator.
        shutil.rmtree(folder)
        raise
    command = shlex.join(["gap", "jobs", "run", str(folder / "jobs.json"), "--from", str(recording)])
    click.echo(f"Now run: {printable(command)}")
