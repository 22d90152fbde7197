"""An episode of the example `libero`, beside as many steps of LIBERO's own loop. It needs the group `libero`."""

from __future__ import annotations

import io
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path

import gap
import gap_libero
from benchmarks.timing import Row, race

EXAMPLE = Path(gap_libero.__file__).with_name("examples") / "libero"
SUITE, NUMBER, SEED = "libero_object", 0, 0
SETTLING_STEPS = 10


def rows(graph: Path = EXAMPLE) -> Iterator[Row]:
    """Each has its scene open already, and resets it inside the timer."""

    def episode() -> int | None:
        """The steps that it took, if the task is done. It leaves a trace, as by default."""
        with (
            tempfile.TemporaryDirectory() as folder,
            gap.connector.sim(f"{SUITE}/{NUMBER}", seed=SEED) as sim,
        ):
            gap.execute(graph, sim, trace_dir=folder)
            return sim.arm.episode.ticks if sim.check_success()["task_completed"] else None

    if (steps := episode()) is None:
        raise AssertionError(f"{graph} does not complete {SUITE}/{NUMBER}.")

    from libero.libero import benchmark
    from libero.libero.envs import OffScreenRenderEnv

    with redirect_stdout(io.StringIO()):
        suite = benchmark.get_benchmark(SUITE)()
    env = OffScreenRenderEnv(
        bddl_file_name=suite.get_task_bddl_file_path(NUMBER),
        camera_heights=256,
        camera_widths=256,
        hard_reset=False,
    )
    state = suite.get_task_init_states(NUMBER)[SEED]

    def own_loop() -> int:
        """With no policy to wait for."""
        env.reset()
        env.set_init_state(state)
        frames = (env.step([0] * 6 + [-1])[0]["agentview_image"] for _ in range(SETTLING_STEPS + steps))
        return sum(bool(frame.any()) for frame in frames) - SETTLING_STEPS

    seconds = race({"gap": episode, "LIBERO's loop": own_loop}, steps)
    env.close()
    yield Row(f"A LIBERO episode of {steps} steps, with perception", "s", seconds, "LIBERO's loop", 10)
