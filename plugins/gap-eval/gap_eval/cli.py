"""`gap eval`."""

from __future__ import annotations

import signal
import sys
from typing import Any

import click
from click.core import ParameterSource

from gap_core.api import Plugins
from gap_core.cli.flags import RunRequest
from gap_core.cli.output import complain, json_option, print_json, printable
from gap_core.errors import BadInput
from gap_eval.evaluation import DEFAULT_TIMEOUT_S, evaluate
from gap_eval.lerobot.output import DEFAULT_FPS, describe_dataset
from gap_eval.report import ProgressDisplay, print_report
from gap_eval.request import REFUSED
from gap_eval.wording import percent


def eval_command(plugins: Plugins) -> click.Command:
    @click.command("eval")
    @click.argument("graph", type=click.Path())
    @click.argument("cassettes", nargs=-1, metavar="")  # The rest of a pattern that the shell expanded.
    @click.option(
        "--sim", "sims", multiple=True, metavar="SCENE", help="A scene, or tasks such as 'SUITE/*'."
    )
    @click.option("--seeds", metavar="0..99,250", help="The seeds for --sim; by default 0..99.")
    @click.option("--replay", multiple=True, metavar="PATTERN", help="Replay each cassette that matches.")
    @click.option("--against", metavar="GRAPH", help="Run this workflow on the same cases, and compare.")
    @click.option(
        "--min-success",
        type=float,
        default=1.0,
        metavar="RATE",
        help="Exit with status 1 below this rate; by default 1.",
    )
    @click.option("-j", "--processes", type=int, metavar="N", help="How many; by default one for each core.")
    @click.option("--cluster", metavar="ADDRESS", help="Run on this Dask cluster.")
    @click.option(
        "--send", multiple=True, metavar="PATH", help="Send this file or folder to the workers too."
    )
    @click.option(
        "--timeout",
        "timeout_s",
        type=float,
        default=DEFAULT_TIMEOUT_S,
        metavar="SECONDS",
        help=f"Fail an episode that takes longer; by default {DEFAULT_TIMEOUT_S:g}.",
    )
    @click.option("--out", metavar="FOLDER", help="Save results here, and keep those that it holds.")
    @click.option("--junit", metavar="FILE", help="Write JUnit XML.")
    @click.option("--lerobot", metavar="FOLDER", help="Save the successes here, as a LeRobot dataset.")
    @click.option("--lerobot-fps", type=int, metavar="N", help=f"Its frame rate; by default {DEFAULT_FPS}.")
    @click.option("--lerobot-task", metavar="TEXT", help="Its task; by default the workflow's description.")
    @json_option
    def command(
        graph: str,
        cassettes: tuple[str, ...],
        sims: tuple[str, ...],
        replay: tuple[str, ...],
        min_success: float,
        as_json: bool,
        **values: Any,
    ) -> None:
        """Run a workflow on many seeds or cassettes, and report how often it succeeds, and why not."""
        own = {name: values.pop(name) for name in list(values) if name not in of_run}
        for name, why in REFUSED.items():
            if click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE:
                raise BadInput(why)
        if cassettes and not replay:
            raise BadInput(f"Give one workflow. To compare it with {cassettes[0]!r}, use --against.")
        if not 0 <= min_success <= 1:
            raise BadInput(f"--min-success is {min_success:g}. Give a rate from 0 to 1, such as 0.95.")
        request = RunRequest.read(plugins, values, {"sim": sims[0]} if sims else {})
        for number in signal.SIGTERM, signal.SIGHUP:
            if signal.getsignal(number) is signal.SIG_DFL:  # Not under nohup.
                signal.signal(number, signal.default_int_handler)
        display = ProgressDisplay()
        try:
            with display:
                evaluation = evaluate(
                    graph,
                    sim=sims or None,
                    sim_options=request.connector_options,
                    replay=[*replay, *cassettes] or None,
                    inputs=request.inputs,
                    on_progress=display,
                    **own,
                    **request.options,
                )
        except KeyboardInterrupt:
            if not (progress := display.latest) or not progress.done:
                raise
            saved = f"{progress.done} of {progress.total} results are saved in {progress.folder}"
            complain(f"Interrupted. {saved}, and the same command resumes.", label="")
            sys.exit(128 + signal.SIGINT)
        if as_json:
            print_json(evaluation.to_dict())
        else:
            print_report(evaluation, has_viewer=not plugins.why_absent("trace"))
            if own["lerobot"]:
                click.echo(printable(describe_dataset(own["lerobot"])))
        if evaluation.success_rate < min_success:
            if min_success < 1:
                complain(f"{percent(evaluation.success_rate)} is below --min-success {min_success:g}.")
            sys.exit(1)

    flags = [flag for flag in RunRequest.flags(plugins) if flag.name not in ("sim", "replay")]
    of_run = {flag.name for flag in flags}
    for_sims = {o.name for each in plugins.connectors.values() if each.kind == "sim" for o in each.options}
    shown = {"inputs", *for_sims, *plugins.options} - {"progress", *REFUSED}
    for flag in flags:
        assert isinstance(flag, click.Option)
        flag.hidden = flag.name not in shown
    command.params += flags
    return command
