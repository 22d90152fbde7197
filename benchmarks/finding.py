"""The catalogue of the example `libero`, scored against the true poses. It needs the group `libero`."""

from __future__ import annotations

import re
import time
from collections import defaultdict

import click
import numpy as np

import gap
from benchmarks.libero import EXAMPLE
from gap.types import make_pose, pose_to_matrix
from gap_catalogue.catalogue import Catalogue
from gap_libero.tasks import matching

NAMES = {
    "akita black bowl": "black bowl",
    "black book": "book",
    "chefmate 8 frypan": "frying pan",
    "cookies": "cookie box",
    "desk caddy": "caddy",
    "flat stove": "stove",
    "glazed rim porcelain ramekin": "ramekin",
    "porcelain mug": "white mug",
    "red coffee mug": "red mug",
    "white yellow mug": "yellow and white mug",
    "wooden cabinet": "cabinet",
}


@click.command()
@click.argument("patterns", nargs=-1, required=True)
@click.option("--state", default=9, help="The initial state. The catalogue was taught on 0.")
@click.option("--tipped", is_flag=True, help="Look for tipped items too.")
def main(patterns: tuple[str, ...], state: int, tipped: bool) -> None:
    """Look for each scene's items in its first two frames. PATTERNS are tasks, such as 'libero_goal/*'."""
    catalogue, offsets, seconds = Catalogue(EXAMPLE / "catalogue"), defaultdict(list), []
    missed = false = 0
    for task in (task for pattern in patterns for task in matching(pattern)):
        with gap.connector.sim(task, seed=state) as sim:
            frames, world = sim.get_observation(), sim.world()
        present = defaultdict(list)
        # Of the bodies that a fixture has, such as wooden_cabinet_1_base, the first stands for it.
        things = {re.sub(r"(_\d)_.*", r"\1", name): name for name in reversed(world.body_names())}
        for thing, body_name in things.items():
            name = thing.rpartition("_")[0].replace("_", " ")
            present[NAMES.get(name, name)].append(world.body(body_name))
        for item in sorted(present.keys() & catalogue.keys()):
            start = time.process_time()
            poses = [pose_to_matrix(each["pose"]) for each in catalogue.find(item, frames, tipped=tipped)]
            seconds.append(time.process_time() - start)
            for body in present[item]:
                distances = [np.linalg.norm(pose[:3, 3] - body.position) for pose in poses]
                if min(distances, default=np.inf) > 1.2 * np.linalg.norm(body.half_size):
                    missed += 1
                    print(f"{task}: missed {body.name} at {body.position.round(2)}")
                    continue
                truth = pose_to_matrix(make_pose(body.position, body.orientation))
                offsets[item].append((np.linalg.inv(truth) @ poses.pop(int(np.argmin(distances))))[:3, 3])
            false += len(poses)
            for pose in poses:
                print(f"{task}: false {item} at {pose[:3, 3].round(2)}")
    # An item's frame is not its body's, so the error is how far the offset between them strays from its median.
    errors = np.concatenate(
        [np.linalg.norm(each - np.median(each, axis=0), axis=1) for each in offsets.values()]
    )
    print(f"Found {len(errors)} of {len(errors) + missed}, with {false} false instances.")
    print("Median, 95th and 99th percentile:")
    print(f"  error {np.percentile(1000 * errors, (50, 95, 99)).round(1)} mm")
    print(f"  CPU time {np.percentile(seconds, (50, 95, 99)).round(2)} s")


if __name__ == "__main__":
    main()
