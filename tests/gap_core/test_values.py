"""What a node does to its inputs reaches nobody else."""

import dataclasses
import threading
from collections import OrderedDict, defaultdict, deque, namedtuple
from types import SimpleNamespace

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gap
from tests.graphs import call, codes, ref, run, script, tools_of, workflow, write

Pair = namedtuple("Pair", "first second")
Frozen = attrs.make_class("Frozen", ["inside"], frozen=True, slots=True)
Record = dataclasses.make_dataclass("Record", ["inside", ("close", bool, False)])  # A field, so no handle.

# Each puts a value in a container, and gets it out again.
CONTAINERS = [
    (lambda value: [value], lambda held: held[0]),
    (lambda value: (value,), lambda held: held[0]),
    (lambda value: deque([value]), lambda held: held[0]),
    (lambda value: Pair(1, value), lambda held: held.second),
    (lambda value: {"key": value}, lambda held: held["key"]),
    (lambda value: OrderedDict(key=value), lambda held: held["key"]),
    (lambda value: defaultdict(list, key=value), lambda held: held["key"]),
    (Frozen, lambda held: held.inside),
    (Record, lambda held: held.inside),
    (lambda value: SimpleNamespace(inside=value), lambda held: held.inside),
]


@settings(max_examples=60)
@given(st.lists(st.sampled_from(CONTAINERS), max_size=3), st.sampled_from([list, bytearray, np.array]))
def test_a_change_to_an_input_reaches_no_other_node_and_no_later_run(containers, buffer):
    value = buffer([7])
    for wrap, _ in containers:
        value = wrap(value)

    def spoil(held):
        assert type(held) is type(value)
        for _, unwrap in reversed(containers):
            held = unwrap(held)
        seen, held[0] = int(held[0]), 0
        return {"seen": seen}

    nodes = {"make": call("t.make"), "given": call("t.spoil", held=ref("in.value"))}
    nodes |= {name: call("t.spoil", held=ref("make.value")) for name in "ab"}
    tools = tools_of(make=lambda: {"value": value}, spoil=spoil)
    with gap.WorkflowExecutor(workflow(nodes), tools=tools, inputs={"value": value}, trace=False) as executor:
        runs = [executor.execute().outputs for _ in range(2)]
    assert {outputs[name]["seen"] for outputs in runs for name in ("given", "a", "b")} == {7}


@pytest.mark.parametrize(
    "handle", [threading.Event(), print, iter([1]), SimpleNamespace(lock=threading.Lock())]
)
def test_a_handle_is_shared_rather_than_copied(handle):
    graph = workflow({"a": call("t.check", value=ref("in.value"))})
    result = run(graph, None, {"inputs": {"value": [handle]}}, check=lambda value: value[0] is handle)
    assert result.outputs == {"a": True}


def generator():
    yield {}


async def async_generator():
    yield {}


@pytest.mark.parametrize("function", [generator, async_generator])
def test_a_generator_is_refused_before_the_run_or_else_when_it_is_returned(function):
    graph = workflow({"a": call("t.move")})
    assert codes(graph, tools=tools_of(move=function)) == ["generator"]
    assert "generator" in str(run(graph, move=lambda: function()).error)


def test_an_awaitable_that_is_no_coroutine_is_awaited_too():
    class Later:
        def __await__(self):
            yield
            return {"done": True}

    assert run(workflow({"a": call("t.move")}), move=lambda: Later()).outputs == {"a": {"done": True}}


def test_a_scripts_class_has_the_same_name_in_every_executor():
    source = "class Box: pass\ndef run(ctx):\n    return {'name': Box.__module__}\n"
    folder = write("shelf", workflow({"a": script("scripts/a.py")}), a=source)
    first, second = (gap.execute(folder, trace=False).outputs for _ in range(2))
    assert first == second == {"a": {"name": "gap_workflow_shelf.scripts.a"}}
