"""The program of a process that runs episodes, one after another, each as `gap run` would."""

from __future__ import annotations

import faulthandler
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache, partial
from multiprocessing.connection import Connection
from pathlib import Path

import attrs
import click

from gap_core.api import Plugins, WorkflowExecutor, load_plugins
from gap_core.cli.flags import RunRequest
from gap_core.context import ExecutionResult
from gap_core.errors import BadInput, PipelineError, RunHalted
from gap_core.values.secrets import Secrets
from gap_eval.lerobot.recording import CannotRecord, Recorder
from gap_eval.messages import FALSE_SUCCESS, Failure, Order, Reply, decode, encode
from gap_eval.observer import Observer, Warnings
from gap_eval.process import NODE_FILE, TRACE_FOLDER, read_output
from gap_eval.reads import ReadLogger
from gap_supervisor import close_in_forks, parent_socket


def main() -> None:
    parent = close_in_forks(Connection(parent_socket().detach()))
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1, chain=True)
    plugins, environment = load_plugins(), dict(os.environ)
    versions = {plugin.name: plugin.version for plugin in plugins.loaded}
    reads = ReadLogger()
    with parent:
        parent.send_bytes(b"")
        while True:
            order = decode(parent.recv_bytes(), Order)
            os.chdir(order.folder)
            with reads.logging_to(Path(order.scratch)):
                reply = _answer(order, plugins, versions, partial(parent.send_bytes, b""))
            parent.send_bytes(encode(reply))
            if os.environ != environment:
                os.environ.clear()
                os.environ.update(environment)


def _answer(order: Order, plugins: Plugins, versions: dict[str, str], on_frame: Callable[[], None]) -> Reply:
    try:
        for name, wanted in order.versions.items():
            if (found := versions.get(name, wanted)) != wanted:
                raise BadInput(f"A worker has gap-{name} {found}, not {wanted}. Install the same everywhere.")
        graph, request = _parse(order.arguments, plugins)
    except BadInput as fault:
        return Reply("unusable", Failure(None, "BadInput", str(fault)))
    return _run(graph, request, order, plugins, on_frame)


def _run(
    graph: str, request: RunRequest, order: Order, plugins: Plugins, on_frame: Callable[[], None]
) -> Reply:
    scratch, recorder = Path(order.scratch), Recorder(order.fps, on_frame)
    began_at, judgement = time.perf_counter(), _Judgement()
    with (scratch / NODE_FILE).open("wb") as node_file, Warnings() as warnings:
        observer = Observer(node_file.fileno())
        try:
            options = {**request.options, "plugins": [observer]}
            if "trace_dir" in plugins.options:
                options["trace_dir"] = scratch / TRACE_FOLDER
            # Both are new, so that no episode depends on which others ran in this process.
            with ExitStack() as stack:
                if connector := request.open_connector(plugins):
                    stack.enter_context(connector)
                recorder.start(connector)
                executor = stack.enter_context(WorkflowExecutor(graph, connector, entry="cli", **options))
                result = executor.attempt(request.inputs)
                judgement = _judged(connector, result, has_run=bool(observer.node_times) or result.success)
                if judgement.success:
                    recorder.finish()
        except CannotRecord as fault:
            return Reply("unusable", Failure(None, "BadInput", str(fault)))
        except (Exception, RunHalted) as fault:
            result, judgement = ExecutionResult(error=fault), _Judgement()
    duration_s = time.perf_counter() - began_at - recorder.spent_s
    left_running = any(not t.daemon for t in threading.enumerate() if t is not threading.main_thread())
    tainted = left_running or bool(observer.running)
    scrub = partial((observer.run.secrets if observer.run else Secrets()).scrub, message=True)
    warned = [scrub(text) for text in warnings.texts]
    if (error := result.error) is not None:
        if not isinstance(error, PipelineError | RunHalted):
            traceback.print_exception(error)
        blamed = observer.blame(error, result.exit_status)
        if judgement.success:
            warned.append(
                scrub(f"The task is done, but the workflow failed in {blamed.node}. {blamed.message}")
            )
    else:
        problems = "; ".join(judgement.problems)
        message = f"The workflow reported success, but the simulator disagrees: {problems}."
        blamed = Failure(observer.last_finished, FALSE_SUCCESS, message)
    reply = partial(Reply, warnings=warned, tainted=tainted, within_step_limit=judgement.within_step_limit)
    if judgement.success:
        return reply("ran", None, duration_s, observer.node_times, recording=recorder.packed)
    return reply(
        "refused" if isinstance(error, BadInput) and not observer.node_times else "ran",
        Failure(blamed.node, scrub(blamed.error), scrub(blamed.message)),
        duration_s,
        observer.node_times,
        scrub(read_output(2)),
    )


@attrs.frozen
class _Judgement:
    success: bool = False
    problems: Sequence[str] = ()
    within_step_limit: bool | None = None


def _judged(connector: object, result: ExecutionResult, *, has_run: bool) -> _Judgement:
    """A benchmark's verdict counts alone. Any other simulator can only dispute a success."""
    if has_run and (verdict_of := getattr(connector, "verdict", None)):
        verdict = verdict_of()
        done = not verdict["problems"]
        return _Judgement(done, verdict["problems"], done and verdict["within_step_limit"])
    problems: list[str] = getattr(connector, "task_problems", list)() if result.success else []
    return _Judgement(result.success and not problems, problems)


@cache
def _command(plugins: Plugins) -> click.Command:
    return click.Command(
        "run", params=[click.Argument(["graph"]), *RunRequest.flags(plugins)], add_help_option=False
    )


def _parse(arguments: list[str], plugins: Plugins) -> tuple[str, RunRequest]:
    try:
        with _command(plugins).make_context("run", list(arguments)) as context:
            return context.params["graph"], RunRequest.read(plugins, context.params)
    except click.UsageError as fault:
        raise BadInput(fault.format_message()) from fault
