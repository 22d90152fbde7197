"""`gap run`."""

import os
import shlex
import sys
import threading
import traceback
from collections.abc import Mapping
from contextlib import ExitStack, redirect_stdout, suppress
from pathlib import Path
from typing import Any, NoReturn, TextIO

import attrs
import click

from gap_core._engine import dispatch
from gap_core.api import Plugins, WorkflowExecutor, load_plugins
from gap_core.cli.flags import RunRequest
from gap_core.cli.output import BAD_INPUT, FAILED, INTERRUPTED, complain, labelled, print_json, printable
from gap_core.cli.watchdog import Watchdog
from gap_core.commands import Command
from gap_core.context import ExecutionResult, Run
from gap_core.errors import BadInput, NodeExecutionError, PipelineError, RunHalted, TaskCancelled, describe
from gap_core.values.plain import PlainWalker
from gap_core.values.secrets import Secrets

__all__ = ["run_and_exit", "run_command"]

_MOST_CAUGHT_SHOWN = 10


def run_command(
    plugins: Plugins,
    name: str = "run",
    graph: str | os.PathLike[str] | None = None,
    defaults: Mapping[str, Any] = {},
    help: str = "Run a workflow: a folder, or its JSON file.",
) -> click.Command:
    """`gap run`; with `graph`, a command that takes the same options and runs that workflow."""
    fixed_graph = graph

    def run(as_json: bool, validate_only: bool, graph: Any = fixed_graph, **values: Any) -> None:
        request = RunRequest.read(plugins, values, defaults)
        if validate_only:
            from gap_core.cli.validate import report_validation

            sys.exit(report_validation(graph, request, plugins, as_json=as_json))
        run_and_exit(plugins, graph, request, as_json)

    params: list[click.Parameter] = [
        *([click.Argument(["graph"], type=click.Path())] if graph is None else []),
        *RunRequest.flags(plugins),
        click.Option(["--validate-only"], is_flag=True, help="Check the workflow, and run nothing."),
        click.Option(["--json", "as_json"], is_flag=True, help="Print the result as one JSON object."),
    ]
    return click.Command(name, callback=run, params=params, help=help)


def run_and_exit(plugins: Plugins, graph: Any, request: RunRequest, as_json: bool) -> NoReturn:
    """Open the connector, run the workflow, and report as `gap run` does."""
    stdout = sys.stdout
    with ExitStack() as stack:
        if as_json:
            stack.enter_context(redirect_stdout(sys.stderr))  # A script's print must not spoil the JSON.
        try:
            if connector := request.open_connector(plugins):
                stack.enter_context(connector)
            executor = stack.enter_context(WorkflowExecutor(graph, connector, entry="cli", **request.options))
        except BadInput as fault:
            sys.exit(_report(ExecutionResult(error=fault), Secrets(), as_json, stdout))
        status, ended = _run_once(executor, request.inputs, as_json, stdout)
    # A thread that a stopped script left behind would hold up a normal exit. So would any
    # ThreadPoolExecutor that a stuck node waits for (as asyncio.to_thread does), daemon or not.
    others = [
        each for each in threading.enumerate() if not each.daemon and each is not threading.main_thread()
    ]
    if threading.current_thread() not in others and ((ended.halted_by and others) or ended.threads):
        Watchdog.exit_now(status)
    sys.exit(status)


def _run_once(
    executor: WorkflowExecutor, inputs: Mapping[str, Any], as_json: bool, stdout: TextIO
) -> tuple[int, Run]:
    """Run under a watchdog and report. Returns the exit status, and the run."""
    runs: list[Run] = []

    def report() -> int:
        return _report(runs[0].result, runs[0].secrets, as_json, stdout)

    def watch(run: Run) -> None:
        runs.append(run)
        watchdog = stack.enter_context(Watchdog(run.stop, report, run.setup.grace_s, run.finish))
        stack.enter_context(run.cancel_token.on_cancel(watchdog.count_down))

    with ExitStack() as stack, suppress(KeyboardInterrupt):
        executor.attempt(inputs, watch)
    if not runs:
        raise KeyboardInterrupt
    return report(), runs[0]


def _report(result: ExecutionResult, secrets: Secrets, as_json: bool, stdout: TextIO) -> int:
    """Print how a run ended, and return the exit status."""
    error = result.error
    refused, interrupted = isinstance(error, BadInput), isinstance(error, KeyboardInterrupt)
    stopped = isinstance(error, TaskCancelled)
    with redirect_stdout(stdout):
        for caught in result.caught_errors[-_MOST_CAUGHT_SHOWN:]:
            complain(_explain(caught, secrets), label="caught")
        if len(result.caught_errors) > _MOST_CAUGHT_SHOWN:
            complain(f"and {len(result.caught_errors) - _MOST_CAUGHT_SHOWN} before those", label="caught")
        if error and not interrupted:
            complain(_explain(error, secrets))
        if as_json:
            print_json(PlainWalker(secrets).convert(attrs.asdict(result, recurse=False)))
        elif not refused:
            ending = "Interrupted" if interrupted else "Stopped" if stopped else "Failed"
            outcome = "Succeeded" if result.success else ending
            colour = "green" if result.success else "red"
            with suppress(OSError):  # With its terminal gone, the exit status still tells how the run ended.
                click.echo(click.style(outcome, fg=colour, bold=True) + f" after {result.duration_s:.2f} s.")
                if result.trace_path:
                    click.echo(labelled("Trace", _shortest(result.trace_path)))
                if result.trace_path and not result.success:
                    _suggest_commands(result.trace_path)
    return 0 if result.success else BAD_INPUT if refused else INTERRUPTED if interrupted else FAILED


def _suggest_commands(trace: Path) -> None:
    for command in load_plugins().table(Command).values():
        if command.after_failure:
            click.echo(labelled(command.after_failure, shlex.join(["gap", command.name, _shortest(trace)])))


def _explain(error: BaseException, secrets: Secrets) -> str:
    if not isinstance(error, PipelineError | RunHalted):
        return secrets.scrub("".join(traceback.format_exception(error)) or describe(error), message=True)
    message = str(error)
    if isinstance(error, NodeExecutionError) and not isinstance(error.cause, PipelineError):
        # An error that nobody worded is a bug in the user's code, so say where it was raised.
        frames = traceback.extract_tb(error.cause.__traceback__)[:]
        # What comes before the seam is a plugin's plumbing.
        del frames[: next((i for i, at in enumerate(frames) if at.filename == dispatch.__file__), 0)]
        own = [at for at in frames if not {"gap_core", "site-packages"} & set(Path(at.filename).parts)]
        message += "".join(f"\n  at {_shortest(Path(at.filename))}:{at.lineno}: {at.line}" for at in own[-3:])
    return secrets.scrub(message, message=True)


def _shortest(path: Path) -> str:
    return printable(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
