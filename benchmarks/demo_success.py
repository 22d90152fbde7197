"""How often the demo succeeds: `python -m benchmarks.demo_success --sim ur5e --first 10000 --count 100`."""

import argparse
import sys
import time

import gap
from gap_robot_connector import example
from gap_robot_connector.sim.connector import SimConnector

_TARGETS = {"tabletop": 0.99, "ur5e": 0.95}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sim", default="tabletop", choices=_TARGETS, help="the scene, and so the arm")
    parser.add_argument("--first", type=int, default=10_000, help="the first seed")
    parser.add_argument("--count", type=int, default=100, help="how many seeds")
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.count)
    if not seeds or seeds[0] < 0:
        parser.error("give a first seed that is not negative, and a count of at least 1")

    successes = touched = objects = 0
    began_s = time.process_time()
    with (
        SimConnector(arguments.sim) as sim,
        gap.WorkflowExecutor(example("pack-bin"), sim, trace=False) as executor,
    ):
        for seed in seeds:
            sim.arm.reset(seed)
            result = executor.attempt()
            successes += result.success
            touched += sim.arm.episode.table_contacts > 0
            objects += len(task.to_pack) if (task := sim.arm.episode.task) else 0
            if not result.success:
                reasons = [
                    *map(str, result.caught_errors),
                    str(result.error),
                    *sim.check_success()["problems"],
                ]
                print(f"gap demo --sim {arguments.sim} --seed {seed}: {'; '.join(reasons)}", flush=True)
    print(f"Seeds {seeds[0]} to {seeds[-1]}, with {objects} objects to pack")
    print(f"Succeeded: {successes} of {len(seeds)}")
    print(f"Runs in which the arm touched the table: {touched}")
    print(f"Processor time for a run: {(time.process_time() - began_s) / len(seeds):.2f} s")
    return 0 if successes >= _TARGETS[arguments.sim] * len(seeds) and not touched else 1


if __name__ == "__main__":
    sys.exit(main())
