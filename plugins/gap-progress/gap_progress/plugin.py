"""The hooks of gap-progress."""

from collections.abc import Callable

from gap_core import hookimpl
from gap_core.context import Run
from gap_core.events import Sink, TraceSink
from gap_core.extensions import Setup
from gap_core.options import Option


@hookimpl
def gap_trace_sinks() -> list[TraceSink]:
    option = Option(
        "progress",
        "Show each node on standard error as it runs.",
        default=False,
        flag="--progress/--no-progress",
        entry_defaults={"cli": lambda: True},
    )
    return [TraceSink("console", _prepare, (option,))]


def _prepare(setup: Setup) -> Callable[[Run], Sink] | None:
    if not setup.options["progress"]:
        return None
    from gap_progress.display import open_progress

    return open_progress
