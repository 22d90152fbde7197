"""A replay holds a run to the order that the graph gave its calls, and never to one that timing did."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gap_core.errors import ReplayMismatch
from tests.gap_cassette.helpers import SUFFIXES, echo, external, record, replay, run
from tests.graphs import call, cli, subgraph, use, workflow

STEPS = {name: call("ext.echo", value=name) for name in ("close", "lift", "look", "turn")}


def graph_of(wiring):
    nodes = STEPS | {"wait": call("t.work")}
    return workflow({name: node for name, node in nodes.items() if name in wiring}, wiring)


def idle(ctx):
    pass


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_lifting_before_closing_fails_the_replay(suffix):
    record(idle, f"run{suffix}", graph_of("START close lift done"), echo=echo)
    error = replay(idle, f"run{suffix}", graph_of("START lift close done")).error
    assert isinstance(error, ReplayMismatch)
    assert "(visit close@0) called ext.echo after lift@0 had called ext.echo" in str(error)


def test_diff_shows_that_two_nodes_changed_places():
    record(idle, "old.mcap", graph_of("START close lift done"), echo=echo)
    record(idle, "new.mcap", graph_of("START lift close done"), echo=echo)
    done = cli("cassette", "diff", "old.mcap", "new.mcap")
    assert done.returncode == 1 and "it comes before close@0 in new.mcap" in done.stdout


@pytest.mark.parametrize(
    ("wiring", "passes"),
    [
        ("START look turn done; START close lift done", True),
        ("START close look done; START lift done; close turn done", False),
        ("START wait close lift done; START look turn done", True),
        ("START close look lift turn done", True),
        ("START look close turn lift done", True),
        ("START lift close done; START turn look done", False),
    ],
)
def test_calls_that_were_side_by_side_may_come_in_either_order(wiring, passes):
    record(idle, graph=graph_of("START close lift done; START look turn done"), echo=echo)
    error = replay(idle, graph=graph_of(wiring)).error
    assert error is None if passes else isinstance(error, ReplayMismatch)


def test_the_order_within_one_of_two_parallel_subgraphs_counts():
    def arms(*names):
        inner = {"left": subgraph({name: STEPS[name] for name in names}), "right": subgraph(STEPS)}
        return workflow(
            {name: use(name) for name in inner}, "START left done; START right done", subgraphs=inner
        )

    record(idle, graph=arms("close", "lift"), echo=echo)
    assert replay(idle, graph=arms("close", "lift"), max_node_workers=1).success
    assert "other way round" in str(replay(idle, graph=arms("lift", "close")).error)


def wired(names, chained):
    """Chains side by side: each node follows the one before it, or begins a chain of its own."""
    words = (
        name if follows else f"{{end}}; START {name}" for name, follows in zip(names, chained, strict=True)
    )
    return f"START {names[0]} {' '.join(list(words)[1:])} {{end}}"


CHAINS = st.lists(st.booleans(), min_size=1, max_size=4)


@settings(max_examples=15)
@given(st.lists(st.tuples(st.booleans(), CHAINS), min_size=1, max_size=3), st.permutations([1, 8]))
def test_an_unchanged_graph_of_any_shape_replays_with_any_number_of_workers(shape, workers):
    subgraphs = {}
    for index, (_, chained) in enumerate(shape):
        names = list(STEPS)[: len(chained)]
        wiring = wired(names, chained).format(end="ok")
        subgraphs[f"g{index}"] = subgraph({name: STEPS[name] for name in names}, wiring)
    wiring = wired(list(subgraphs), [follows for follows, _ in shape]).format(end="done")
    graph = workflow({name: use(name) for name in subgraphs}, wiring, subgraphs=subgraphs)
    assert run(idle, external(echo=echo), graph, record="run.mcap", max_node_workers=workers[0]).error is None
    assert replay(idle, graph=graph, max_node_workers=workers[1]).error is None
