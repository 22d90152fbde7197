"""What must hold for any workflow, tried on random ones that mix every kind of control flow."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gap
from gap.errors import GraspFailed, TaskCancelled
from gap_core.connector import Connector
from gap_core.tools import tool
from tests.graphs import ABORT, DONE, NOOP, WAIT_S, by, call, ref, subgraph, use, workflow

KINDS = ["plain", "parallel", "subgraph", "send", "loop", "stream", "child", "deadline", "caught", "check"]
FAILING = ["bad check", "bad exit", "bad copy", "bad inside", "crash"]


def chains(kinds):
    """Chains of blocks, which run side by side."""
    return st.lists(st.lists(st.sampled_from(kinds), min_size=1, max_size=3), min_size=1, max_size=3)


@pytest.fixture(autouse=True)
def _router():
    Path("fan.py").write_text("def run(ctx, to):\n    return {'route': [{'to': to, 'inputs': {}}] * 3}\n")


def graph_of(shape, apart=False):
    """With `apart`, each chain ends at a success end of its own, so that no join holds the others up."""
    nodes, wiring, conditional, subgraphs = {"abort": ABORT}, [], {}, {}
    act = call("t.act")
    for row, chain in enumerate(shape):
        last = "START"
        for column, kind in enumerate(chain):
            name = f"n{row}{column}"
            inner, after = f"{name}_inner", f"{name}_after"
            nodes[after] = NOOP
            wiring.append(f"{last} {name}")
            last = after
            if kind in ("plain", "child", "deadline", "crash"):
                nodes[name] = act if kind == "plain" else call(f"t.{kind}")
                wiring.append(f"{name} {after}")
            elif kind == "parallel":
                nodes |= {name: NOOP, inner: act, f"{inner}2": act}
                wiring.append(f"{name} {inner} {after}; {name} {inner}2 {after}")
            elif kind == "send":
                fan = {"type": "router", "script": "fan.py", "sends": [inner], "inputs": {"to": inner}}
                nodes |= {name: fan, inner: act}
                wiring.append(f"{name} {after}")
            elif kind == "bad copy":
                fan = {"type": "router", "script": "fan.py", "sends": [inner], "inputs": {"to": inner}}
                nodes |= {name: fan, inner: call("t.check", verdict="bad check")}
                conditional[inner] = by("go", **{"check": after, "bad check": "abort"})
            elif kind == "bad inside":
                body = {"a": call("t.check", verdict="bad check"), "retreat": act}
                routes = {"a": by("go", **{"check": "ok", "bad check": "retreat"})}
                subgraphs[name] = subgraph(body, "START a; retreat failed", routes, exits=("ok", "failed"))
                nodes[name] = use(name)
                conditional[name] = by("exit", ok=after, failed="abort")
            elif kind == "loop":
                nodes |= {name: act, inner: call("t.again")}
                wiring.append(f"{name} {inner}")
                conditional[inner] = by("go", again=name, on=after)
            elif kind == "stream":
                feed = {**call("t.feed"), "streaming": True}
                nodes |= {name: NOOP, inner: feed, f"{inner}2": call("t.act", seen=ref(f"{inner}.reading"))}
                wiring.append(f"{name} {inner}; {name} {inner}2 {after}")
            elif kind in ("check", "bad check"):
                nodes[name] = call("t.check", verdict=kind)
                conditional[name] = by("go", **{"check": after, "bad check": "abort"})
            else:
                body = {
                    "a": act,
                    "b": act if kind == "subgraph" else call("t.slip", fatal=kind == "bad exit"),
                }
                outputs = {f"{name}_out": ref("a.reading")}
                subgraphs[name] = subgraph(body, "START a ok; START b ok", on_error="failed", outputs=outputs)
                nodes[name] = use(name)
                conditional[name] = by("exit", ok=after, failed="abort" if kind == "bad exit" else after)
        nodes |= {f"done{row}": DONE} if apart else {}
        wiring.append(f"{last} done{row}" if apart else f"{last} done")
    return workflow(nodes, "; ".join(wiring), conditional, subgraphs=subgraphs)


class Arm(Connector):
    """It logs each call that reaches it, and each call gives another reading."""

    def __init__(self):
        self.log, self._readings = [], itertools.count()

    @tool(name="robot.move", tags=("sim_step",))
    def move(self, ctx, note=None):
        self.log.append(note)
        return {"reading": next(self._readings)}


class Tools:
    """`note` is asked before each call, and what it gives goes to the arm."""

    def __init__(self, note=lambda: None):
        self.note, self.chose_failure = note, False

    def executor(self, shape, arm=None, apart=False, **options):
        return gap.WorkflowExecutor(graph_of(shape, apart), arm, tools=[self], trace=False, **options)

    @tool(name="t.act")
    def act(self, ctx, seen=None):
        with suppress(TaskCancelled):  # As a careless script may.
            ctx.tool("robot.move", note=self.note())
        return {**ctx.tool("robot.move", note=self.note()), "seen": seen}

    @tool(name="t.again")
    def again(self, ctx):
        return {"go": "again" if ctx.visit < 1 else "on"}

    @tool(name="t.feed", streaming=True)
    def feed(self, ctx):
        ctx.publish(self.act(ctx))
        ctx.cancel_token.wait(WAIT_S)

    @tool(name="t.child")
    def child(self, ctx):
        return gap.execute(workflow({"a": call("t.act")}), tools=[self], trace=False).outputs

    @tool(name="t.deadline")
    def deadline(self, ctx):
        def act_and_stall(branch):
            self.act(branch.ctx)
            assert branch.cancel_token.wait(WAIT_S)

        with pytest.raises(TimeoutError):
            ctx.branch(catches=True).gather([act_and_stall], timeout_s=0.005)
        return self.act(ctx)

    @tool(name="t.check")
    def check(self, ctx, verdict):
        self.act(ctx)
        self.chose_failure |= verdict == "bad check"
        return {"go": verdict}

    @tool(name="t.slip")
    def slip(self, ctx, fatal):
        self.act(ctx)
        self.chose_failure |= fatal
        raise GraspFailed("It slipped.")

    @tool(name="t.crash")
    def crash(self, ctx):
        self.act(ctx)
        self.chose_failure = True
        raise OSError("The driver is gone.")


@settings(max_examples=60)
@given(chains(KINDS), st.integers(0, 12))
def test_no_call_that_is_made_after_a_stop_reaches_the_arm(shape, calls_before):
    arm, calls, stopped = Arm(), itertools.count(), threading.Event()

    def note():
        if next(calls) == calls_before:
            executor.cancel()
            stopped.set()
        return "late" if stopped.is_set() else "in time"

    with Tools(note).executor(shape, arm) as executor:
        result = executor.attempt()
    assert "late" not in arm.log
    assert isinstance(result.error, TaskCancelled) if stopped.is_set() else result.success


@settings(max_examples=25)
@given(st.lists(chains(KINDS + FAILING), min_size=2, max_size=4))
def test_the_calls_of_two_runs_never_mix_on_one_arm(shapes):
    arm, together = Arm(), threading.Barrier(len(shapes))

    def run(number):
        tools = Tools(lambda: number)
        with tools.executor(shapes[number], arm) as executor:
            together.wait(WAIT_S)
            return executor.attempt().success != tools.chose_failure

    with ThreadPoolExecutor(len(shapes)) as pool:
        assert all(pool.map(run, range(len(shapes))))
    assert sorted(number for number, _ in itertools.groupby(arm.log)) == list(range(len(shapes)))


@settings(max_examples=100)
@given(chains(KINDS + FAILING), st.booleans(), st.sampled_from([1, 8]))
def test_no_success_follows_a_chosen_failure(shape, apart, workers):
    tools = Tools()
    with tools.executor(shape, Arm(), apart, max_node_workers=workers) as executor:
        result = executor.attempt()
    assert result.success != tools.chose_failure
    if any({"bad check", "bad exit"} & set(chain) and "loop" not in chain for chain in shape):
        assert not result.success


@settings(max_examples=80)
@given(chains(KINDS + FAILING), st.booleans(), st.permutations([1, 8]))
def test_whatever_was_recorded_replays_to_the_same_outcome(shape, apart, workers):
    def outcome(arm, **options):
        with Tools().executor(shape, arm, apart, **options) as executor:
            result = executor.attempt()
        return result.outputs, str(result.error), sorted(map(str, result.caught_errors))

    for old in Path().glob("*.mcap"):
        old.unlink()
    live = outcome(Arm(), record="run.mcap", keep_failed=True, max_node_workers=workers[0])
    (cassette,) = Path().glob("*.mcap")  # That of a failed run has another name.
    replayed = outcome(None, replay=cassette, max_node_workers=workers[1])
    assert replayed == live
