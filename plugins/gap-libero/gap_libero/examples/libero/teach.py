"""Teach this example's catalogue again: `python teach.py [ITEM]...`. The marks are model-labelled.

Clicks are pixels of the first agentview frame of a task's initial state 0. Blocks are read off the pictures that
`gap catalogue show` draws of the fused views. Frames are kept in `views/`, under the working folder.
"""

import functools
import sys
from collections.abc import Callable
from math import inf
from pathlib import Path
from typing import Any

import gap
from gap_catalogue.catalogue import Catalogue
from gap_catalogue.frames import load_frames, look_round, save_frames
from gap_catalogue.items import Item
from gap_catalogue.teaching import (
    Block,
    Click,
    Slides,
    Turns,
    add_views,
    erase,
    marked_point,
    teach_item,
    teach_part,
)
from gap_core.types import CameraFrame

UP = (0, 0, 1)

# For each task, the pixels that the wrist camera looks round, from how far and at what tilt.
AIMS = {
    "object/0": [(195, 285, 0.28, 45), (410, 290, 0.24, 50), (128, 245, 0.2, 50), (284, 250, 0.2, 50)],
    "object/9": [(215, 300, 0.28, 45)],
    "goal/0": [(300, 290, 0.28, 45), (110, 130, 0.25, 55)],
    "spatial/2": [(310, 330, 0.22, 50)],
    "spatial/4": [(100, 235, 0.3, 55)],
    "10/2": [(250, 330, 0.28, 45), (366, 245, 0.22, 45)],
    "10/3": [(415, 250, 0.3, 55)],
    "10/4": [(300, 290, 0.25, 45), (125, 260, 0.25, 45)],
    "10/5": [(240, 250, 0.3, 40), (170, 205, 0.3, 20)],
    "10/9": [(430, 260, 0.3, 60), (255, 310, 0.2, 60), (470, 260, 0.2, 45)],
}


@functools.cache
def views(task: str) -> list[CameraFrame]:
    file = Path("views", f"libero_{task.replace('/', '-')}.npz")
    if not file.exists():
        sim: Any = gap.connector.sim("libero", task=f"libero_{task}", seed=0)
        with sim:
            frames = list(sim.get_observation()["cameras"])
            for x, y, distance_m, tilt_deg in AIMS[task]:
                point = marked_point(frames, Click(0, x, y))
                frames += look_round(sim, point, distance_m=distance_m, tilt_deg=tilt_deg)
        file.parent.mkdir(exist_ok=True)
        save_frames(file, frames)
    return load_frames(file)


def clicked(task: str, *pixels: tuple[int, int], is_round: bool = False) -> Item:
    return teach_item(views(task), [Click(0, *pixel) for pixel in pixels], is_round=is_round)


def also(item: Item, task: str, *pixels: tuple[int, int]) -> Item:
    return add_views(item, views(task), [Click(0, *pixel) for pixel in pixels])


def basket() -> Item:
    floor = Block((-0.06, 0.06), (-0.06, 0.06), (0, 0.03))
    return teach_part(clicked("object/0", (410, 295)), "inside", [floor], direction=UP)


def stove() -> Item:
    item = also(clicked("10/2", (380, 345), (366, 245)), "goal/0", (370, 255), (354, 180))
    item = teach_part(item, "burner", [Block(x=(-0.04, inf), z=(0.028, inf))], direction=UP)
    fin = Block(x=(-inf, -0.053), z=(0.025, inf))
    return teach_part(item, "knob", [fin], direction=UP, moves=Turns(UP, travel_rad=2.1))


def wine_rack() -> Item:
    item = clicked("goal/0", (100, 110), (150, 175), (178, 235))
    beside_post = [Block(x=side, z=(0.21, inf)) for side in ((-inf, -0.015), (0.015, inf))]
    return teach_part(item, "shelf", beside_post, direction=(0, 0.5, 0.866))


DRAWERS = {"top": (0.157, 0.2215), "middle": (0.086, 0.157), "bottom": (0, 0.086)}
"""The heights of both cabinets' drawers."""
FRONT_M, WIDTH_M, TRAVEL_M = 0.096, (-0.113, 0.113), 0.16


def with_drawers(item: Item, side: int) -> Item:
    """Teach the drawers that were shut, and all the handles. The front faces +y or -y, as `side` says."""
    out = (0, side, 0)
    for level, heights in DRAWERS.items():
        drawer, front_m = f"{level} drawer", (side * item.points[:, 1]).min() + 2 * FRONT_M
        if drawer not in item.parts:
            front = Block(WIDTH_M, (side * (front_m - 0.009), side * inf), heights)
            item = teach_part(item, drawer, [front], direction=out, moves=Slides(out, TRAVEL_M))
    bar = Block(y=(side * (FRONT_M + 0.013), side * inf))
    for level in DRAWERS:
        item = teach_part(item, f"{level} handle", [bar], direction=out, on=f"{level} drawer")
    return teach_part(item, "top", [Block(z=(0.223, inf))], direction=UP)


def cabinet() -> Item:
    item = clicked("spatial/4", (50, 370))
    front = item.points[:, 1].min() + 2 * FRONT_M
    bowls = [Block(z=(0.229, inf)), Block((-0.07, 0.065), (front, front + 0.128), (0.168, 0.222))]
    item = erase(item, bowls)
    front = item.points[:, 1].min() + 2 * FRONT_M
    tray = [Block(WIDTH_M, (front - 0.1, inf), (0.153, 0.2215)), Block(y=(front + 0.004, inf), z=(0.15, inf))]
    out = (0, 1, 0)
    item = teach_part(item, "top drawer", tray, direction=out, moves=Slides(out, TRAVEL_M, now_m=0.156))
    item = with_drawers(also(also(item, "spatial/2", (60, 300)), "goal/0", (60, 350)), 1)
    floor = Block((-0.095, 0.095), (-inf, FRONT_M - 0.018), (0, 0.168))
    return teach_part(item, "top drawer inside", [floor], direction=UP, on="top drawer")


def white_cabinet() -> Item:
    item = clicked("10/3", (470, 340))
    front = item.points[:, 1].max() - 2 * FRONT_M
    tray = [Block(WIDTH_M, (-inf, front + 0.1), (0, 0.083)), Block(y=(-inf, front - 0.004), z=(0, 0.095))]
    out = (0, -1, 0)
    item = teach_part(item, "bottom drawer", tray, direction=out, moves=Slides(out, TRAVEL_M, now_m=0.146))
    floor = Block((-0.095, 0.095), (0.018 - FRONT_M, inf), (0, 0.035))
    return teach_part(
        with_drawers(item, -1), "bottom drawer inside", [floor], direction=UP, on="bottom drawer"
    )


def caddy() -> Item:
    floor = Block((-0.062, -0.008), (-0.063, 0.056), (0.017, 0.026))
    return teach_part(clicked("10/5", (250, 270)), "back compartment", [floor], direction=UP)


def microwave() -> Item:
    item = clicked("10/9", (490, 380), (330, 245))
    right, back, _ = item.points.max(axis=0)
    x, y = right - 0.345, back - 0.197
    door = [Block((-inf, x + 0.01), (-inf, y - 0.004)), Block(x=(-inf, x - 0.005))]
    hinge = Turns((0, 0, -1), travel_rad=2.1, now_rad=1.57, through=(x, y, 0))
    item = teach_part(item, "door", door, direction=(-1, 0, 0), moves=hinge)
    item = teach_part(item, "handle", [Block(y=(-inf, -0.134))], direction=(0, -1, 0), on="door")
    return teach_part(item, "inside", [Block((-0.14, 0.06), (-0.08, 0.08), (0.035, 0.052))], direction=UP)


def with_handle(item: Item, side: int) -> Item:
    """The handle is on the +y or the -y side."""
    return teach_part(item, "handle", [Block(y=(side * 0.054, side * inf))], direction=(0, side, 0))


ITEMS: dict[str, Callable[[], Item]] = {
    "alphabet soup": lambda: clicked("object/0", (128, 245)),
    "butter": lambda: clicked("object/0", (218, 235)),
    "cream cheese": lambda: clicked("object/0", (284, 250)),
    "milk": lambda: clicked("object/0", (130, 300)),
    "salad dressing": lambda: clicked("object/0", (195, 290)),
    "tomato sauce": lambda: clicked("object/0", (275, 340)),
    "basket": basket,
    "bbq sauce": lambda: clicked("object/9", (137, 310)),
    "chocolate pudding": lambda: clicked("object/9", (286, 246)),
    "ketchup": lambda: clicked("object/9", (275, 335)),
    "orange juice": lambda: clicked("object/9", (195, 290)),
    "black bowl": lambda: clicked("goal/0", (257, 285), is_round=True),
    "plate": lambda: clicked("goal/0", (243, 360), is_round=True),
    "wine bottle": lambda: clicked("goal/0", (226, 235), is_round=True),
    "wine rack": wine_rack,
    "stove": stove,
    "cookie box": lambda: clicked("spatial/2", (282, 380)),
    "ramekin": lambda: clicked("spatial/2", (360, 262), is_round=True),
    "cabinet": cabinet,
    "moka pot": lambda: with_handle(clicked("10/2", (250, 320)), -1),
    "frying pan": lambda: clicked("10/2", (90, 305)),
    "white cabinet": white_cabinet,
    "white mug": lambda: with_handle(clicked("10/4", (125, 290)), 1),
    "red mug": lambda: with_handle(clicked("10/4", (285, 215)), -1),
    "yellow and white mug": lambda: with_handle(clicked("10/4", (335, 320)), -1),
    "caddy": caddy,
    "book": lambda: clicked("10/5", (375, 320)),
    "microwave": microwave,
}

if __name__ == "__main__":
    catalogue = Catalogue(Path(__file__).with_name("catalogue"), create=True)
    for name in sys.argv[1:] or ITEMS:
        catalogue.save(name, ITEMS[name]())
        print(name, flush=True)
