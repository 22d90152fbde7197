"""`gap teach` and `gap catalogue`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import click
from matplotlib.figure import Figure

from gap_catalogue import pictures, teaching
from gap_catalogue.catalogue import Catalogue
from gap_catalogue.frames import frames_in_trace, load_frames, look_round, save_frames
from gap_catalogue.instances import LEAST_SCORE
from gap_catalogue.items import Item
from gap_catalogue.marks import Block, Click, Mark, Outline
from gap_core.api import Plugins
from gap_core.cli.flags import RunRequest
from gap_core.cli.output import json_option, print_json, print_table, printable
from gap_core.errors import BadInput
from gap_core.types import CameraFrame, pose_to_matrix


class _Numbers(click.ParamType):  # type: ignore[type-arg]
    """Finite numbers between commas or colons, which `make` turns into a value."""

    def __init__(self, form: str, make: Callable[..., Any]) -> None:
        self.name, self.make = form, make

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        with suppress(TypeError, ValueError):
            numbers = [float(each) for each in value.replace(":", ",").split(",")]
            if all(map(math.isfinite, numbers)):
                return self.make(*numbers)
        raise click.BadParameter(f"{value!r} is not of the form {self.name}.", ctx, param)


def _outline(view: float, x1: float, y1: float, x2: float, y2: float, *more: float) -> Outline:
    return Outline(int(view), [(x1, y1), (x2, y2), *zip(more[::2], more[1::2], strict=True)])


_CLICK = _Numbers("VIEW:X,Y", lambda view, x, y: Click(int(view), x, y))
_OUTLINE = _Numbers("VIEW:X,Y,X,Y,...", _outline)
_BLOCK = _Numbers("X0:X1,Y0:Y1,Z0:Z1", lambda x0, x1, y0, y1, z0, z1: Block((x0, x1), (y0, y1), (z0, z1)))
_VECTOR = _Numbers("X,Y,Z", lambda x, y, z: (x, y, z))
_FILE = click.Path(dir_okay=False, path_type=Path)

_folder = click.option("--catalogue", "folder", default="catalogue", show_default=True, metavar="FOLDER")
_views = click.option(
    "--views", type=_FILE, default="views.npz", show_default=True, help="From `gap teach views`."
)
_picture = click.option(
    "--picture", type=_FILE, default="check.png", show_default=True, help="Draw the result here."
)
_clicks = click.option("--click", "clicks", type=_CLICK, multiple=True, help="Mark a pixel.")
_outlines = click.option(
    "--outline", "outlines", type=_OUTLINE, multiple=True, help="Mark a box or a polygon."
)
_blocks = click.option(
    "--block", "blocks", type=_BLOCK, multiple=True, help="Mark ranges in the item's frame."
)


def teach_command(plugins: Plugins) -> click.Command:
    @click.group("teach")
    def teach() -> None:
        """Teach items and their parts: take views, then mark them. With no marks given, a window opens for clicks."""

    @teach.command("views")
    @click.argument("file", type=_FILE, default="views.npz")
    @click.option("--trace", metavar="FOLDER", help="Take the frames of a run.")
    @click.option("--visit", "visits", multiple=True, metavar="NODE@N", help="Those that this visit saw.")
    @click.option(
        "--around", type=_CLICK, multiple=True, help="Move the arm, to look at this from several sides."
    )
    def take_views(
        file: Path,
        trace: str | None,
        visits: Sequence[str],
        around: Sequence[Click],
        **options: Any,
    ) -> None:
        """Save views of a scene that stands still in FILE, and a picture of them beside it."""
        request = RunRequest.read(plugins, options)
        if bool(trace) == bool(request.connector) or (trace and around) or (visits and not trace):
            raise BadInput(
                "Give --trace, perhaps with --visit; or else --sim or --real, perhaps with --around."
            )
        if file.suffix != ".npz" or not file.parent.is_dir():
            raise BadInput(f"Views cannot go in {file}. Name an .npz file in a folder that exists.")
        if trace:
            frames = frames_in_trace(trace, visits)
        else:
            robot: Any = request.open_connector(plugins)
            with robot:
                frames = list(robot.get_observation()["cameras"])
                for point in [teaching.marked_point(frames, mark) for mark in around]:
                    frames += look_round(robot, point)
        save_frames(file, frames)
        _draw(pictures.draw_views(frames), file.with_suffix(".png"), f"{len(frames)} views are in {file}.")

    for_connectors = {option.name for factory in plugins.connectors.values() for option in factory.options}
    take_views.params += [
        flag for flag in RunRequest.flags(plugins) if flag.name in {"sim", "real", *for_connectors}
    ]

    @teach.command("item")
    @click.argument("name")
    @_clicks
    @_outlines
    @click.option("--round", "is_round", is_flag=True, help="It looks the same from all sides.")
    @_views
    @_folder
    @_picture
    def teach_item(
        name: str,
        clicks: Sequence[Mark],
        outlines: Sequence[Mark],
        is_round: bool,
        views: Path,
        folder: str,
        picture: Path,
    ) -> None:
        """Teach the thing that is marked, which stands on a level surface. It replaces any item of that name."""
        catalogue, (marks, frames) = Catalogue(folder, create=True), _marked([*clicks, *outlines], views)
        _keep(catalogue, name, teaching.teach_item(frames, marks, is_round=is_round), picture)

    @teach.command("part")
    @click.argument("item")
    @click.argument("name")
    @_clicks
    @_outlines
    @_blocks
    @click.option("--direction", type=_VECTOR, help="Its z axis. By default, the way that it faces.")
    @click.option("--slides", type=_VECTOR, help="It opens along this direction.")
    @click.option("--turns", type=_VECTOR, help="It opens anticlockwise round this direction.")
    @click.option("--through", type=_VECTOR, help="A point of the hinge. By default, the part's middle.")
    @click.option("--travel", type=float, default=0, help="How far it can open, in metres or radians.")
    @click.option("--now", type=float, default=0, help="How far it was open when the item was taught.")
    @click.option("--on", metavar="PART", help="The moving part that carries it.")
    @_views
    @_folder
    @_picture
    def teach_part(item: str, name: str, views: Path, folder: str, picture: Path, **given: Any) -> None:
        """Teach a part of an item, or correct one. Directions and points are in the frame that its picture shows."""
        catalogue, moves = Catalogue(folder), _movement(given)
        whole = catalogue[item]
        marks, frames = _marked([*given["clicks"], *given["outlines"], *given["blocks"]], views)
        taught = teaching.teach_part(
            whole, name, marks, frames, direction=given["direction"], moves=moves, on=given["on"]
        )
        _keep(catalogue, item, taught, picture)

    @teach.command("more")
    @click.argument("item")
    @_clicks
    @_outlines
    @_views
    @_folder
    @_picture
    def more(
        item: str, clicks: Sequence[Mark], outlines: Sequence[Mark], views: Path, folder: str, picture: Path
    ) -> None:
        """Add what other views show of an item, which may stand elsewhere."""
        catalogue = Catalogue(folder)
        whole = catalogue[item]
        marks, frames = _marked([*clicks, *outlines], views)
        _keep(catalogue, item, teaching.add_views(whole, frames, marks), picture)

    @teach.command("erase")
    @click.argument("item")
    @_clicks
    @_outlines
    @_blocks
    @_views
    @_folder
    @_picture
    def erase(item: str, views: Path, folder: str, picture: Path, **marks: Sequence[Mark]) -> None:
        """Take out of an item what does not belong to it."""
        catalogue = Catalogue(folder)
        whole = catalogue[item]
        marked = _marked([mark for kind in marks.values() for mark in kind], views)
        _keep(catalogue, item, teaching.erase(whole, *marked), picture)

    return teach


def catalogue_command(plugins: Plugins) -> click.Command:
    @click.group("catalogue")
    def group() -> None:
        """See and try what `gap teach` has taught."""

    @group.command("list")
    @_folder
    @json_option
    def list_items(folder: str, as_json: bool) -> None:
        """List the items and their parts."""
        items = Catalogue(folder).items()
        if as_json:
            print_json(
                [
                    {"name": name, "size_m": item.size.round(4).tolist(), "parts": list(item.parts)}
                    for name, item in items
                ]
            )
        else:
            print_table(
                ["Item", "Size", "Parts"],
                [(name, _size(item), ", ".join(item.parts)) for name, item in items],
            )

    @group.command("show")
    @click.argument("item")
    @_folder
    @_picture
    def show(item: str, folder: str, picture: Path) -> None:
        """Draw an item and its parts."""
        _show(item, Catalogue(folder)[item], picture)

    @group.command("find")
    @click.argument("item")
    @_views
    @_folder
    @_picture
    @click.option("--tipped", is_flag=True, help="Also where it leans or lies.")
    def find(item: str, views: Path, folder: str, picture: Path, tipped: bool) -> None:
        """Find an item in saved views, and draw it there."""
        frames = load_frames(views)
        search = partial(Catalogue(folder).find, item, frames, tipped=tipped)
        found = search()
        for each in found or search(min_score=LEAST_SCORE / 2)[:1]:
            x, y, z = pose_to_matrix(each["pose"])[:3, 3]
            verdict = "" if found else f" is the nearest miss. A match needs {LEAST_SCORE:.2f}."
            click.echo(f"Score {each['score']:.2f} at ({x:.3f}, {y:.3f}, {z:.3f}){verdict}")
        _draw(pictures.draw_views(frames, [each["shape"] for each in found]), picture, f"Found {len(found)}.")

    @group.command("remove")
    @click.argument("item")
    @_folder
    def remove(item: str, folder: str) -> None:
        """Delete an item."""
        Catalogue(folder).remove(item)

    return group


def _movement(given: dict[str, Any]) -> teaching.Slides | teaching.Turns | None:
    slides, turns, through, travel, now = (
        given[key] for key in ("slides", "turns", "through", "travel", "now")
    )
    if (slides and turns) or (through and not turns) or bool(slides or turns) != bool(travel or now):
        raise BadInput(
            "A moving part takes --travel, and either --slides or --turns. --through goes with --turns."
        )
    if slides:
        return teaching.Slides(slides, travel, now)
    return teaching.Turns(turns, travel, now, through) if turns else None


def _marked(marks: list[Mark], views: Path) -> tuple[list[Mark], list[CameraFrame]]:
    """The marks, asked for in a window if there are none, and the frames if they need any."""
    frames = [] if marks and all(isinstance(mark, Block) for mark in marks) else load_frames(views)
    return marks or [*pictures.ask_for_clicks(frames)], frames


def _keep(catalogue: Catalogue, name: str, item: Item, picture: Path) -> None:
    _show(name, item, picture)
    catalogue.save(name, item)


def _show(name: str, item: Item, picture: Path) -> None:
    _draw(pictures.draw_item(name, item), picture, f"{name}: {len(item.points)} points, {_size(item)}.")


def _size(item: Item) -> str:
    return " x ".join(f"{1000 * side:.0f}" for side in item.size) + " mm"


def _draw(figure: Figure, file: Path, message: str) -> None:
    try:
        figure.savefig(file)
    except (OSError, ValueError) as fault:
        raise BadInput(f"The picture {file} cannot be written: {fault}") from fault
    click.echo(printable(f"{message} See {file}."))
