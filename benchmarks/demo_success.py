"""How often the demo succeeds: `python -m benchmarks.demo_success --sim ur5e --first 10000 --count 100`.

On the scene `shelf` it runs the example of that name.
"""

import sys
import time

import click

import gap
from gap_robot_connector import example
from gap_robot_connector.sim.connector import SimConnector

_TARGETS = {"tabletop": 0.99, "ur5e": 0.95, "shelf": 0.99}


@click.command(help=__doc__)
@click.option(
    "--sim", "scene", type=click.Choice(list(_TARGETS)), default="tabletop", help="The scene and arm."
)
@click.option("--first", type=click.IntRange(0), default=10_000, help="The first seed.")
@click.option("--count", type=click.IntRange(1), default=100, help="How many seeds.")
def main(scene: str, first: int, count: int) -> None:
    seeds = range(first, first + count)
    successes = touched = objects = 0
    began_s = time.process_time()
    with (
        SimConnector(scene) as sim,
        gap.WorkflowExecutor(
            example("shelf" if scene == "shelf" else "pack-bin"), sim, trace=False
        ) as executor,
    ):
        for seed in seeds:
            sim.arm.reset(seed)
            result = executor.attempt()
            successes += (done := result.success and sim.check_success()["task_completed"])
            touched += sim.arm.episode.table_contacts > 0
            objects += len(task.to_pack) if (task := sim.arm.episode.task) else 0
            if not done:
                reasons = [
                    *map(str, result.caught_errors),
                    str(result.error),
                    *sim.check_success()["problems"],
                ]
                print(f"--sim {scene} --seed {seed}: {'; '.join(reasons)}", flush=True)
    print(f"Seeds {seeds[0]} to {seeds[-1]}, with {objects} objects to pack")
    print(f"Succeeded: {successes} of {count}")
    print(f"Runs in which the arm touched the table: {touched}")
    print(f"Processor time for a run: {(time.process_time() - began_s) / count:.2f} s")
    sys.exit(successes < _TARGETS[scene] * count or touched > 0)


if __name__ == "__main__":
    main()
