"""A program that kills traced, recording runs at random moments, and checks what each leaves.

Each run is a fork of this process, so none pays for the imports. Several folders are in use at once.
"""

import multiprocessing
import random
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import gap
from gap_core.tools import tool
from gap_trace.reader import find_traces, open_trace
from tests.gap_trace.helpers import files_in, loop

FORK = multiprocessing.get_context("fork")
FOLDERS = 10
EARLY_S = 0.03


@tool(name="t.sense", external=True)
def sense(count):
    return {"count": count}


def run(folder, go):
    @tool(name="t.a")
    def step(ctx):
        with (folder / "begun").open("a") as log:
            log.write(f"{time.time()}\n")
        time.sleep(0.02)
        return {"go": go, **ctx.tool("t.sense", count=ctx.visit)}

    options = {"trace_dir": folder / "trace", "record": folder / "run.mcap", "node_visit_cap": 1000}
    assert gap.execute(loop(), tools=[step, sense], **options).success


def contents(trace):
    return {name: (trace / name).read_bytes() for name in files_in(trace) if "earlier_traces" not in name}


def kill_in(folder, moments_s):
    """It returns how many visits it checked."""
    cassette, traces, checked = (folder / "run.mcap").read_bytes(), [contents(folder / "trace")], 0
    for moment_s in moments_s:
        (folder / "begun").write_text("")
        process = FORK.Process(target=run, args=(folder, "again"))
        process.start()
        while moment_s > EARLY_S and process.is_alive() and not (folder / "begun").read_text():
            time.sleep(0.005)  # On a busy machine, no run would otherwise get as far as a visit.
        time.sleep(moment_s)
        process.kill()
        process.join()
        assert process.exitcode == -9
        assert (folder / "run.mcap").read_bytes() == cassette
        # A visit has ended once the next has begun.
        due = len((folder / "begun").read_text().split()) - 1
        if due > 0:
            trace = open_trace(folder / "trace")
            assert (trace.state, trace.outcome, trace.workflow) == ("killed", None, loop())
            assert [trace.details(visit).output.data["count"] for visit in trace.visits[:due]] == [
                *range(due)
            ]
            assert {visit.status for visit in trace.visits[:due]} == {"ok"}
            traces.append(contents(folder / "trace"))
            checked += due
    run(folder, "stop")
    kept = [contents(open_trace(each).folder) for each in find_traces(folder / "trace/earlier_traces")]
    assert all(trace in kept for trace in traces)
    return checked


if __name__ == "__main__":
    chance = random.Random(0)
    # The early moments fall while a run claims its folder and opens its cassette.
    moments_s = [chance.uniform(*((0.05, 0.4) if n % 3 else (0, EARLY_S))) for n in range(int(sys.argv[1]))]
    folders = [Path(f"lane{n}").absolute() for n in range(FOLDERS)]
    for folder in folders:
        folder.mkdir()
        run(folder, "stop")
    with ProcessPoolExecutor(FOLDERS, FORK) as pool:
        print(sum(pool.map(kill_in, folders, [moments_s[n::FOLDERS] for n in range(FOLDERS)])))
