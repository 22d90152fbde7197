"""Pictures by which a teacher finds pixels and checks what was taken."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gap_catalogue.items import Item
from gap_catalogue.kernels import Array
from gap_catalogue.marks import Click
from gap_catalogue.views import moved, views_of
from gap_core.errors import BadInput
from gap_core.types import CameraFrame

_SIDES = {"from above": (0, 1, 2, 1), "from -y": (0, 2, 1, -1), "from +x": (1, 2, 0, 1)}
"""The axes that run right, up and along the line of sight, and the end of that which the eye is at."""
_PANEL_IN = 5.5


def draw_views(
    frames: Sequence[CameraFrame], clouds: Sequence[Array] = (), figure: Figure | None = None
) -> Figure:
    """The numbered views with pixel scales, and what they show of some world clouds."""
    figure, views = figure or Figure(), views_of(frames)
    for number, (axes, view) in enumerate(zip(_panels(figure, len(views)), views, strict=True)):
        axes.imshow(view.rgb)
        axes.set(title=f"view {number}", autoscale_on=False)
        axes.locator_params(nbins=12)
        axes.grid(alpha=0.3, linewidth=0.5)
        for cloud in clouds:
            pixels, behind = view.project(cloud)
            axes.scatter(
                pixels[behind < 0.01, 0], pixels[behind < 0.01, 1], s=2, linewidths=0, color="magenta"
            )
    return figure


def ask_for_clicks(frames: Sequence[CameraFrame]) -> list[Click]:
    """Show the views in a window, and give what was clicked by the time that it is closed."""
    from matplotlib import pyplot

    figure, clicks = draw_views(frames, figure=pyplot.figure()), []

    def note(event: Any) -> None:
        # A click that zooms or pans is no mark.
        if event.inaxes and not figure.canvas.widgetlock.locked():
            clicks.append(Click(figure.axes.index(event.inaxes), event.xdata, event.ydata))
            event.inaxes.plot(event.xdata, event.ydata, "m+", markersize=14)
            figure.canvas.draw_idle()

    figure.suptitle("Click on it, then close this window.")
    figure.canvas.mpl_connect("button_press_event", note)
    if figure.canvas.required_interactive_framework:
        pyplot.show()
    pyplot.close(figure)
    if not clicks:
        raise BadInput(
            "Nothing was marked. With no display, read a pixel off the views' picture: --click VIEW:X,Y."
        )
    return clicks


def draw_item(name: str, item: Item) -> Figure:
    """An item from three sides, with scales in its own frame; and again with its parts, if it has any."""
    figure = Figure()
    panels = _panels(figure, 6 if item.parts else 3)
    # The smallest go on top.
    parts = sorted(item.parts.items(), key=lambda each: -len(each[1].members))
    for number, axes in enumerate(panels):
        side, (right, up, sight, end) = list(_SIDES.items())[number % 3]
        order = np.argsort(end * item.points[:, sight])
        dot = (75 * _PANEL_IN * item.spacing_m / item.size.max()) ** 2
        shades = item.colours[order] / 255 if number < 3 else "lightgrey"
        axes.scatter(item.points[order, right], item.points[order, up], s=dot, c=shades, linewidths=0)
        axes.set(title=f"{name} {side}", xlabel=f"{'xyz'[right]} (m)", ylabel=f"{'xyz'[up]} (m)")
        axes.set_aspect("equal", adjustable="datalim")
        axes.title.set_parse_math(False)
        axes.locator_params(nbins=10)
        axes.tick_params("x", labelrotation=90)
        axes.grid(alpha=0.4)
        for part_name, part in parts if number >= 3 else ():
            axes.scatter(
                item.points[part.members, right],
                item.points[part.members, up],
                s=dot / 2,
                linewidths=0,
                label=part_name,
            )
            axes.arrow(
                *part.pose[(right, up), 3], *0.03 * part.pose[(right, up), 2], width=0.0005, color="black"
            )
        for moving in item.joints if number >= 3 else ():
            _draw_travel(axes, item, moving, right, up)
    if parts:
        legend = figure.legend(
            *panels[-1].get_legend_handles_labels(), loc="outside lower center", ncols=5, markerscale=1.5
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    return figure


def _draw_travel(axes: Axes, item: Item, name: str, right: int, up: int) -> None:
    """A faint copy of a part fully open, and a red line along the way there. A wrong axis or hinge shows at once."""
    joint, points = item.joints[name], item.points[item.parts[name].members]
    poses = joint.poses(np.linspace(*joint.limits, 24))
    opened = moved(points, poses[-1])
    axes.scatter(opened[:, right], opened[:, up], s=4, linewidths=0, color="red", alpha=0.1, zorder=0)
    furthest = points[np.linalg.norm(opened - points, axis=1).argmax()]
    start = points.mean(axis=0) if joint.motion == "slides" else furthest
    path = poses[:, :3] @ np.append(start, 1)
    axes.plot(path[:, right], path[:, up], "ro-", markevery=[-1], label=f"{name}: opens to the dot")
    if joint.motion == "turns":
        along = (points - joint.pivot) @ joint.axis
        hinge = joint.pivot + np.outer([along.min(), along.max()], joint.axis)
        axes.plot(hinge[:, right], hinge[:, up], "rx--", label=f"{name}: axis")


def _panels(figure: Figure, count: int) -> list[Axes]:
    columns = min(count, 3)
    rows = math.ceil(count / columns)
    figure.set_size_inches(_PANEL_IN * columns, _PANEL_IN * rows)
    figure.set_layout_engine("constrained")
    return [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
