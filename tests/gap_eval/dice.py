"""A simulator that is only its seed, and a workflow whose fate on each seed is an input."""

import json
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from gap_eval import evaluate
from tests.graphs import ABORT, WAIT_S, by, call, ref, script, workflow, write

PLUGIN = """
from gap_core import hookimpl
from gap_core.connector import Connector, ConnectorFactory
from gap_core.options import Option
from gap_core.tools import tool

class Dice(Connector):
    def __init__(self, target, seed=0):
        self.seed = seed
        self.offset = int(open(target).read()) if target.endswith(".dice") else 0

    @tool(name="sim.roll", external=True)
    def roll(self) -> dict:
        return {"seed": self.seed + self.offset}

    def world(self):
        from gap.runtime.verify import World

        return World([], time_s=self.seed)

class Even(Dice):
    def task_problems(self):
        return [f"{self.seed} is odd"] if self.seed % 2 else []

class Filmed(Dice):
    def demonstration(self, fps):
        import os, time, numpy

        for number in range(3 if self.seed else 0):
            if self.seed == 100:
                time.sleep(1)
            assert self.seed != 101, "no lens"
            if self.seed == 102:
                os._exit(1)
            rgb = numpy.full((17, 33, 3), 100 * number, "u1")
            yield {"names": ["die"], "state": [self.seed], "action": [number], "images": {"arm/eye": rgb}}

class Cup(Dice):
    def __init__(self, target, seed=0):
        self.seed, self.offset = seed, 10 * int(target.rpartition("/")[2])

class Judged(Cup):
    def verdict(self):
        return {"problems": ["it rolled away"] * (self.seed == 2), "within_step_limit": self.seed > 0}

def cups(name):
    return dict.fromkeys([name.replace("*", str(number)) for number in (1, 2)], 3)

@hookimpl
def gap_connectors():
    seed = Option("seed", "", 0, "--seed", {"type": int})
    return [
        ConnectorFactory("dice", "sim", Dice, suffixes=(".dice",), options=(seed,)),
        ConnectorFactory("cup", "sim", Cup, options=(seed,), prefixes=("cup_",), tasks=cups),
        ConnectorFactory("judged", "sim", Judged, options=(seed,), prefixes=("judged_",), tasks=cups),
        ConnectorFactory("even", "sim", Even, options=(seed,)),
        ConnectorFactory("filmed", "sim", Filmed, options=(seed,)),
        ConnectorFactory("reel", "sim", Filmed, options=(seed,), prefixes=("reel_",), tasks=cups),
    ]
"""

ACT = """
import ctypes, os, signal, threading, time
from pathlib import Path

visits = []

def run(ctx, seed, fates):
    visits.append(seed)
    assert visits == [seed], "an earlier episode's state is left over"
    with open(fates.get("log", os.devnull), "a") as log:
        log.write(f"{seed}\\n")
    fate = fates.get(str(seed), "ok")
    print("the fate is", fate, fates.get("api_key"))
    if fate == "raise":
        raise ValueError(f"bad roll {seed} {fates.get('api_key', '')}".strip())
    if fate == "segfault":
        ctypes.string_at(0)
    if fate == "exit":
        os._exit(0)
    if fate == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if fate == "hang":
        ctypes.PyDLL(None).sleep(600)  # With the GIL held.
    if fate == "stall" and not os.path.exists(fates["stalled"]):
        Path(fates["stalled"] + ".new").write_text(f"{os.getppid()} {os.getpid()}")
        os.rename(fates["stalled"] + ".new", fates["stalled"])
        time.sleep(600)
    return {"good": fate != "miss"}
"""

GRAPH = workflow(
    {
        "roll": call("sim.roll"),
        "act": script("scripts/act.py", seed=ref("roll.seed"), fates=ref("in.fates")),
        "abort": ABORT,
    },
    "START roll act",
    {"act": by("good", true="done", false="abort")},
)


def install(site):
    (site / "dice_plugin.py").write_text(PLUGIN)
    (site / "dice-1.0.dist-info").mkdir()
    (site / "dice-1.0.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: dice\nVersion: 1.0\n")
    (site / "dice-1.0.dist-info/entry_points.txt").write_text("[gap]\ndice = dice_plugin\n")


def game(folder="game", act=ACT):
    write(folder, GRAPH, act=act)
    return folder


def play(fates, seeds, graph="game", **options):
    inputs = {"fates": {str(key): value for key, value in fates.items()}}
    return evaluate(graph, **{"sim": "dice", "processes": 1, **options}, seeds=seeds, inputs=inputs)


def command(fates, seeds, *more):
    return [
        "eval",
        "game",
        *(() if "--sim" in more else ("--sim", "dice")),
        "--seeds",
        seeds,
        "--inputs",
        f"fates={json.dumps(fates)}",
        *more,
    ]


@contextmanager
def start(*arguments):
    """Run `gap` for the length of the block, and then kill it."""
    with subprocess.Popen(
        ["gap", *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def names_in(folder):
    return sorted(entry.name for entry in Path(folder).iterdir())


def errors(evaluation):
    return [outcome.failure and outcome.failure.error for outcome in evaluation.outcomes]


def until(condition):
    """For what another process does, where there is no event to wait on."""
    deadline = time.monotonic() + 3 * WAIT_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def stalled(path):
    """The ids of the process that supervises a stalled episode, and of the episode's own."""
    until(Path(path).exists)
    return [int(word) for word in Path(path).read_text().split()]


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
