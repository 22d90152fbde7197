"""The engine's workloads, written for each peer. Every function builds one, and returns what runs it."""

from __future__ import annotations

import operator
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Annotated, Any, TypedDict

import dask.threaded
import py_trees
from burr.core import ApplicationBuilder, GraphBuilder, State, action, default, expr
from burr.core.parallelism import MapStates
from langgraph.graph import END, START, StateGraph

from benchmarks.timing import BLOCK_S, WORKERS

Runner = Callable[[], int]


def _names(count: int) -> list[str]:
    return [f"n{index}" for index in range(count)]


class _Count(py_trees.behaviour.Behaviour):
    """It passes no data, as the blackboard would slow py_trees down. It only counts, so that it can be checked."""

    def __init__(self, tally: list[int]) -> None:
        super().__init__("count")
        self.tally = tally

    def update(self) -> py_trees.common.Status:
        self.tally[0] += 1
        return py_trees.common.Status.SUCCESS


def _sequence(children: list[Any]) -> Any:
    return py_trees.composites.Sequence("sequence", memory=True, children=children)


def _ticking(root: Any, tally: list[int], ticks: int = 1) -> Runner:
    def run() -> int:
        tally[0] = 0
        for _ in range(ticks):
            root.tick_once()
        return tally[0]

    return run


def py_trees_chain(length: int) -> Runner:
    tally = [0]
    return _ticking(_sequence([_Count(tally) for _ in range(length)]), tally)


def py_trees_subgraph_line(visits: int) -> Runner:
    tally = [0]
    return _ticking(_sequence([_sequence([_Count(tally), _Count(tally)]) for _ in range(visits)]), tally)


def py_trees_subgraph_loop(visits: int) -> Runner:
    tally = [0]
    return _ticking(_sequence([_Count(tally), _Count(tally)]), tally, ticks=visits)


@action(reads=["value"], writes=["value"])
def _burr_add_one(state: State) -> State:
    return state.update(value=state["value"] + 1)


def _add(value: int) -> int:
    return value + 1


def _wait_and_add(value: int) -> int:
    time.sleep(BLOCK_S)
    return value + 1


def _burr_calling(function: Callable[[int], int]) -> Any:
    return action(reads=["value"], writes=["value"])(
        lambda state: state.update(value=function(state["value"]))
    )


def _burr_line(names: list[str], step: Any) -> Any:
    return (
        GraphBuilder().with_actions(**dict.fromkeys(names, step)).with_transitions(*pairwise(names)).build()
    )


def _burr_runner(graph: Any, first: str, last: str) -> Callable[..., int]:
    """The application is built once, as gap's executor is. A new state takes it back to its start."""
    builder = ApplicationBuilder().with_parallel_executor(lambda: ThreadPoolExecutor(WORKERS))
    application = builder.with_graph(graph).with_state(value=0).with_entrypoint(first).build()

    def run(value: int = 0) -> int:
        application.update_state(State({"value": value}))
        return application.run(halt_after=[last])[2]["value"]

    return run


def burr_chain(length: int, step: Any = _burr_add_one) -> Runner:
    names = _names(length)
    graph = _burr_line(names, step)
    return _burr_runner(graph, names[0], names[-1])


def burr_script_chain(length: int) -> Runner:
    return burr_chain(length, _burr_calling(_add))


def _burr_pair() -> Any:
    inner = _burr_runner(_burr_line(["a", "b"], _burr_add_one), "a", "b")
    return action(reads=["value"], writes=["value"])(lambda state: state.update(value=inner(state["value"])))


def burr_subgraph_line(visits: int) -> Runner:
    return burr_chain(visits, _burr_pair())


def burr_subgraph_loop(visits: int) -> Runner:
    finish = action(reads=[], writes=[])(lambda state: state)
    transitions = [("pair", "pair", expr(f"value < {2 * visits}")), ("pair", "finish", default)]
    graph = (
        GraphBuilder().with_actions(pair=_burr_pair(), finish=finish).with_transitions(*transitions).build()
    )
    return _burr_runner(graph, "pair", "finish")


def burr_fan_out(width: int, blocks: bool = False) -> Runner:
    body = _burr_calling(_wait_and_add) if blocks else _burr_add_one

    class Spread(MapStates):
        reads = writes = ["value"]  # noqa: RUF012

        def action(self, state: State, inputs: Any) -> Any:
            return body

        def states(self, state: State, context: Any, inputs: Any) -> Any:
            return (state for _ in range(width))

        def reduce(self, state: State, states: Any) -> State:
            return state.update(value=sum(each["value"] for each in states))

    graph = GraphBuilder().with_actions(spread=Spread()).with_transitions().build()
    return _burr_runner(graph, "spread", "spread")


class _Value(TypedDict):
    value: int


class _Sum(TypedDict):
    value: int
    total: Annotated[int, operator.add]


def _add_one(state: _Value) -> _Value:
    return {"value": state["value"] + 1}


def langgraph_line(length: int, step: Any = _add_one) -> Any:
    graph, names = StateGraph(_Value), _names(length)
    for name in names:
        graph.add_node(name, step)
    for source, target in pairwise([START, *names, END]):
        graph.add_edge(source, target)
    return graph.compile()


def _invoking(graph: Any, key: str = "value") -> Runner:
    return lambda: graph.invoke({"value": 0}, {"recursion_limit": 100_000, "max_concurrency": 8})[key]


def langgraph_chain(length: int) -> Runner:
    return _invoking(langgraph_line(length))


def langgraph_subgraph_line(visits: int) -> Runner:
    return _invoking(langgraph_line(visits, langgraph_line(2)))


def langgraph_subgraph_loop(visits: int) -> Runner:
    graph = StateGraph(_Value).add_node("pair", langgraph_line(2)).add_edge(START, "pair")
    graph.add_conditional_edges("pair", lambda state: "pair" if state["value"] < 2 * visits else END)
    return _invoking(graph.compile())


def langgraph_script_chain(length: int) -> Runner:
    return _invoking(langgraph_line(length, lambda state: {"value": _add(state["value"])}))


def langgraph_fan_out(width: int, blocks: bool = False) -> Runner:
    graph, body = StateGraph(_Sum), _wait_and_add if blocks else _add
    for name in _names(width):
        graph.add_node(name, lambda state: {"total": body(state["value"])})
        graph.add_edge(START, name).add_edge(name, END)
    return _invoking(graph.compile(), "total")


def dask_fan_out(width: int, blocks: bool = False) -> Runner:
    names, pool, body = _names(width), ThreadPoolExecutor(WORKERS), _wait_and_add if blocks else _add
    graph = {"value": 0, **dict.fromkeys(names, (body, "value")), "total": (sum, names)}
    return lambda: dask.threaded.get(graph, "total", pool=pool)
