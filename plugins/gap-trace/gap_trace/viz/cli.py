"""`gap viz`."""

from __future__ import annotations

import importlib
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

import click

from gap_core.api import Plugins
from gap_core.cli.output import complain, printable
from gap_core.errors import BadInput
from gap_trace.viz.library import Library
from gap_trace.viz.views.base import NodesView


def viz_command(plugins: Plugins) -> click.Command:
    return _viz


@click.command("viz")
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path), metavar="[PATH [OTHER]]")
@click.option(
    "--html", type=click.Path(path_type=Path), metavar="FILE", help="Write one self-contained page."
)
@click.option("--format", "form", type=click.Choice(["mermaid", "text"]), help="Print the graph.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=9432, show_default=True, help="0 takes any free one."
)
@click.option(
    "--host", default="127.0.0.1", show_default=True, help="Beyond this machine, the page needs a key."
)
@click.option(
    "--open/--no-open", "opens", default=None, help="Open a browser.  [default: from a desktop's terminal]"
)
def _viz(
    paths: tuple[Path, ...], html: Path | None, form: str | None, port: int, host: str, opens: bool | None
) -> None:
    """Show a run in the browser, from what ended it.

    PATH is a trace, an evaluation, a folder of them (by default, this one) or a workflow. Two traces are shown
    side by side.
    """
    library = Library(paths)
    if form:
        _print(library, form)
    if html:
        _write(library, html)
    if not (form or html):
        _serve(library, host, port, _at_a_desktop() if opens is None else opens)


def _print(library: Library, form: str) -> None:
    from gap_trace.viz.printing import as_mermaid, as_text

    if len(library.given) == 2:
        raise BadInput("--format prints one graph. Give one trace or workflow.")
    view = library.entries()[0].view()
    if not isinstance(view, NodesView):
        raise BadInput("--format prints a graph, and this is an evaluation. Give a trace or a workflow.")
    if view.unreadable:
        raise view.unreadable
    click.echo((as_mermaid if form == "mermaid" else as_text)(view.outline))


def _write(library: Library, file: Path) -> None:
    from gap_trace.viz.export import MAX_BYTES, export

    if file.suffix.lower() not in (".html", ".htm"):  # `--html workflow.json` must not replace the workflow.
        raise BadInput(f"--html is the page to write, and {file} is no name for one. End it with .html.")
    page = export(library)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(page.html, encoding="utf-8")
    except OSError as fault:
        raise BadInput(f"Cannot write {file}: {fault.strerror}. Give --html another path.") from fault
    shown = " and ".join(entry.label for entry in library.given or library.entries()[:1])
    click.echo(printable(f"Wrote {shown} to {file} ({len(page.html) / 1e6:.1f} MB)."))
    if page.scripts_left_out:
        complain(
            "It lacks the scripts: this trace lies in its workflow's folder, so it has no copy of them "
            "without secrets. Run with a trace_dir to include them.",
            "warning",
        )
    if page.values_left_out or page.pictures_left_out:
        lacks = {"pictures": page.pictures_left_out, "values": page.values_left_out}
        counts = " and ".join(f"{number:,} {what}" for what, number in lacks.items() if number)
        complain(
            f"To stay under {MAX_BYTES // 10**6} MB or so, it lacks the {counts} furthest from any problem. "
            "Send the trace's folder if they matter.",
            "warning",
        )


def _serve(library: Library, host: str, port: int, opens: bool) -> None:
    from gap_trace.viz.server import Server

    with Server(library, host, port) as server, suppress(KeyboardInterrupt):
        click.echo(printable(f"Open {server.url}  (Ctrl-C stops it)"))
        if server.key:
            complain("Anyone with that address can read the trace, and HTTP is not encrypted.", "warning")
        if opens:
            click.launch(server.url)
        if library.given:  # numpy and Pillow load while the browser does. A list has no pictures.
            threading.Thread(target=importlib.import_module, args=["gap_trace.viz.run.pictures"]).start()
        server.serve_forever()


def _at_a_desktop() -> bool:
    screen = sys.platform == "darwin" or "DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ
    return screen and sys.stdout.isatty()
