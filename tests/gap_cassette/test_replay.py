import collections
import itertools
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gap
from gap_cassette.cassette import Cassette
from gap_core import hookimpl
from gap_core.connector import Connector
from gap_core.errors import (
    BadInput,
    GraphValidationError,
    PlanningFailed,
    ReplayExhausted,
    ReplayMismatch,
    ToolError,
)
from gap_core.extensions import Extension
from gap_core.tools import ToolPack, tool
from tests.gap_cassette.helpers import SUFFIXES, echo, echoing, external, files, record, replay, run
from tests.graphs import ABORT, by, call, ref, subgraph, use, workflow

CATCHING = workflow(
    {"try": use("sg")},
    "START try",
    {"try": by("exit", ok="done", failed="done")},
    subgraphs={"sg": subgraph({"work": call("t.work")}, on_error="failed")},
)


def never(**arguments):
    raise AssertionError("A live tool ran.")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_results_come_back_exactly(suffix):
    rng = np.random.default_rng(0)
    value = {
        "depth": 1 + rng.random((120, 160), np.float32) / 100,
        "rgb": np.asfortranarray(rng.integers(0, 255, (99, 101, 3), np.uint8)),
        "image": Image.new("RGB", (200, 100), "red"),
        "plain": (1, 2.5, b"x", {3: None}, np.int16(4)),
    }
    record(lambda ctx: ctx.tool("ext.see"), f"run{suffix}", see=lambda: value)
    back = replay(lambda ctx: ctx.tool("ext.see"), f"run{suffix}").outputs["work"]
    for name in ("depth", "rgb", "image"):
        np.testing.assert_array_equal(back[name], value[name], strict=True)
    assert back["plain"] == value["plain"] and back["depth"].flags.writeable
    assert files() == [f"run{suffix}"]


def test_local_code_runs_for_real_and_a_live_external_tool_does_not():
    record(lambda ctx: ctx.tool("ext.read") + 1, read=lambda **arguments: 10)
    assert run(lambda ctx: ctx.tool("ext.read") * 2, external(read=never), replay="run.mcap").outputs == {
        "work": 20
    }


def test_a_recorded_tool_that_lost_its_mark_is_still_answered_from_the_cassette():
    record(lambda ctx: ctx.tool("ext.read"), read=lambda **arguments: 10)
    unmarked = tool("ext.read")(lambda **arguments: never())
    assert run(lambda ctx: ctx.tool("ext.read"), [unmarked], replay="run.mcap").outputs == {"work": 10}


def test_a_replay_touches_no_connector_and_loads_no_recorded_pack():
    class Arm(Connector):
        touched = 0

        def begin_run(self):
            self.touched += 1

        @tool("robot.where")
        def where(self):
            self.touched += 1
            return 3

    class Pack:
        loads = 0

        @hookimpl
        def gap_tools(self):
            return [ToolPack("ext", self.load)]

        def load(self):
            self.loads += 1
            return external(echo=echo)

    arm, pack = Arm(), Pack()
    graph = workflow({"a": call("robot.where"), "b": call("ext.echo", value=ref("a"))})
    for mode in ("record", "replay"):
        result = gap.execute(graph, arm, plugins=[pack], trace=False, **{mode: "run.mcap"})
        assert (result.outputs, arm.touched, pack.loads) == ({"a": 3, "b": 3}, 2, 1)


def test_values_are_kept_as_they_were_at_the_call():
    def grow(items):
        items.append(2)
        return items

    def work(ctx):
        result = ctx.tool("ext.grow", items=[1])
        result.append(3)
        return result

    record(work, grow=grow)
    with Cassette("run.mcap") as cassette:
        assert [(each.arguments, each.result) for each in cassette] == [({"items": [1]}, [1, 2])]
    assert replay(work).outputs == {"work": [1, 2, 3]}


def test_an_executor_replays_from_the_start_each_time_and_on_any_thread():
    graph, count = workflow({"a": call("ext.next"), "b": call("ext.next")}), itertools.count()
    record(None, graph=graph, next=lambda: [next(count)])
    with (
        gap.WorkflowExecutor(graph, replay="run.mcap", trace=False) as executor,
        ThreadPoolExecutor(4) as pool,
    ):
        executor.execute().outputs["a"].append("changed")
        assert list(pool.map(lambda _: executor.execute().outputs, range(20))) == [{"a": [0], "b": [1]}] * 20


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_branches_find_their_calls_far_apart_in_a_long_cassette(suffix):
    def work(ctx):
        return [ctx.tool("ext.next") for _ in range(600)]

    nodes, count = {"a": call("t.work"), "b": call("t.work")}, itertools.count()
    recorded = record(work, f"run{suffix}", workflow(nodes, "START a b done"), next=lambda: next(count))
    side_by_side = workflow(nodes, "START b done; START a done")
    assert replay(work, f"run{suffix}", side_by_side, max_node_workers=1).outputs == recorded.outputs


@pytest.mark.parametrize("kind", [collections.Counter, collections.OrderedDict])
def test_a_result_that_would_come_back_as_another_type_is_not_recorded(kind):
    result = run(lambda ctx: ctx.tool("ext.see"), external(see=lambda: [kind(cup=1)]), record="run.mcap")
    assert f"collections.{kind.__name__}" in str(result.error) and files() == []


def test_the_calls_that_an_external_tool_makes_are_not_recorded():
    async def outer(ctx):
        return ctx.tool("ext.echo", value=1) + 1

    def work(ctx):
        return ctx.tool("ext.outer"), ctx.tool("ext.echo", value=5)

    record(work, outer=outer, echo=echo)
    assert replay(work).outputs == {"work": (2, 5)}


def test_named_tools_are_stored_even_if_never_called():
    nodes = {
        "work": call("t.work"),
        "other": call("ext.node"),
        "abort": ABORT | {"recovery": [{"tool": "ext.rescue"}]},
    }
    graph = workflow(
        nodes,
        "START work; other abort",
        {"work": by("go", yes="done", no="other")},
        requires={"tools": ["ext.needed"]},
    )
    record(
        lambda ctx: {"go": "yes"},
        graph=graph,
        **{name: lambda: 0 for name in ("node", "rescue", "needed", "idle")},
    )
    with Cassette("run.mcap") as cassette:
        assert (list(cassette.header.manifests), len(cassette)) == (
            ["ext.needed", "ext.node", "ext.rescue"],
            0,
        )
    assert replay(lambda ctx: {"go": "yes"}, graph=graph).success
    assert isinstance(replay(lambda ctx: {"go": "no"}, graph=graph).error, ReplayExhausted)


class Jammed(PlanningFailed):
    def __init__(self, joint):
        super().__init__(f"joint {joint} is jammed")
        self.joint, self.handle = joint, object()


@pytest.mark.parametrize(
    "error",
    [
        ToolError("ext.fail", "no"),
        Jammed(3),
        KeyError("x"),
        FileNotFoundError(2, "No such file", "a.txt"),
        UnicodeDecodeError("utf-8", b"\xff", 0, 1, "bad"),
        json.JSONDecodeError("bad", "{", 1),
        ValueError(Path("unencodable")),
        SystemExit(3),
    ],
    ids=lambda error: type(error).__name__,
)
def test_a_tools_exception_is_raised_again(error):
    def fail():
        raise error

    def work(ctx):
        try:
            ctx.tool("ext.fail")
        except type(error) as caught:
            return (
                type(caught),
                str(caught),
                [getattr(caught, key, None) for key in ("joint", "detail", "errno")],
            )

    assert record(work, fail=fail).outputs == replay(work).outputs


def test_an_exception_whose_class_is_not_loaded_keeps_its_name_and_known_base():
    kind = type("OutOfMemory", (RuntimeError,), {"__module__": "wave"})

    def fail():
        raise kind("on the GPU")

    run(lambda ctx: ctx.tool("ext.fail"), external(fail=fail), record="run.mcap", keep_failed=True)
    kind.__module__ = "gone"
    cause = replay(lambda ctx: ctx.tool("ext.fail"), "run.failed.mcap").error.cause
    assert (type(cause).__name__, type(cause).__bases__, str(cause)) == (
        "OutOfMemory",
        (RuntimeError,),
        "on the GPU",
    )
    assert "wave" not in sys.modules


def swallowing(*names):
    def work(ctx):
        for name in names:
            try:
                ctx.tool(name, value=1)
            except Exception:
                return "swallowed"
        return "ended"

    return work


@pytest.mark.parametrize(
    ("calls", "fault", "says"),
    [
        (
            ["ext.echo", "ext.other", "ext.echo"],
            ReplayExhausted,
            "Node 'sg.work' (visit try@0/work@0) called ext.echo",
        ),
        (["ext.echo"], ReplayMismatch, "unused, the first being ext.other at try@0/work@0"),
        (["ext.other"], ReplayMismatch, "called ext.other, where run.mcap has ext.echo"),
        (["robot.go_home"], GraphValidationError, "run.mcap has no tool 'robot.go_home'"),
        (["ext.live"], GraphValidationError, "run.mcap has no tool 'ext.live'"),
    ],
)
def test_a_departure_fails_the_run_past_on_error_and_except(calls, fault, says):
    record(swallowing("ext.echo", "ext.other"), graph=CATCHING, echo=echo, other=lambda value: value)
    returned = []
    result = run(
        lambda ctx: returned.append(swallowing(*calls)(ctx)),
        external(live=never),
        CATCHING,
        replay="run.mcap",
    )
    assert type(result.error) is fault and says in str(result.error)
    assert "swallowed" not in returned and not result.caught_errors


def test_even_a_bare_except_does_not_save_a_departing_run():
    def work(ctx):
        try:
            ctx.tool("ext.echo", value=2)
        except BaseException:
            return "swallowed"

    record(echoing(1), echo=echo)
    assert isinstance(replay(work).error, ReplayMismatch)


@pytest.mark.parametrize("here", [(), external(later=lambda **arguments: never())])
def test_a_tool_that_was_absent_raises_the_same_ordinary_error(here):
    def work(ctx):
        try:
            ctx.tool("ext.later", value=1)
        except ToolError as error:
            return str(error)

    recorded = record(work).outputs
    assert "Nothing provides" in recorded["work"]
    assert run(work, here, replay="run.mcap").outputs == recorded


@pytest.mark.parametrize("name", ["robot.go_home", "ext.live", "ext.nowhere"])
def test_a_graph_that_names_an_unrecorded_tool_is_refused_before_it_runs(name):
    record(echoing(1), echo=echo)
    graph = workflow({"work": call("t.work"), "new": call(name)})
    error = run(never, external(live=never), graph, replay="run.mcap").error
    assert [(issue.code, issue.path) for issue in error.issues] == [("unrecorded-tool", "$.nodes.new.tool")]


def test_a_graph_is_validated_against_the_recorded_interface():
    def move(height: float):
        pass

    record(None, graph=workflow({"a": call("ext.move", height=1.0)}), move=move)
    for inputs in ({}, {"height": "high"}):
        assert gap.validate(workflow({"a": call("ext.move", **inputs)}), replay="run.mcap").errors


def typed(value: int = 0):
    pass


@pytest.mark.parametrize(
    ("now", "says"),
    [
        (lambda value=None, speed=1: 0, "'speed' is new"),
        (lambda: 0, "'value' is gone"),
        (lambda value=2: 0, "was Any = None, and is Any = 2"),
        (typed, "and is int = 0"),
    ],
)
def test_a_local_external_tool_with_another_signature_is_refused(now, says):
    record(echoing(1), echo=echo)
    error = run(echoing(1), external(echo=now), replay="run.mcap").error
    assert isinstance(error, GraphValidationError) and says in str(error)


def test_each_visit_of_a_loop_has_its_own_calls_and_a_renamed_node_has_none():
    def looping(name):
        return workflow({name: call("ext.next")}, f"START {name}", {name: by("go", again=name, stop="done")})

    answers = iter(["again", "again", "stop"])
    record(None, graph=looping("poll"), next=lambda: {"go": next(answers)})
    with Cassette("run.mcap") as cassette:
        assert [each.at for each in cassette] == ["poll@0", "poll@1", "poll@2"]
    assert isinstance(replay(None, graph=looping("renamed")).error, ReplayExhausted)
    assert replay(None, graph=looping("renamed"), match="order").outputs == {"renamed": {"go": "stop"}}


def test_matching_by_order_ignores_arguments_but_not_extra_or_unused_calls():
    def calling(*values):
        return lambda ctx: [ctx.tool("ext.echo", value=value) for value in values]

    record(calling(1, 2), echo=echo)
    assert replay(calling(8, 9), match="order").outputs == {"work": [1, 2]}
    assert isinstance(replay(calling(1, 2, 3), match="order").error, ReplayExhausted)
    assert isinstance(replay(calling(1), match="order").error, ReplayMismatch)


@pytest.mark.parametrize(("recorded", "replayed"), [(True, True), (True, False), (False, True)])
def test_an_optional_contact_may_be_made_in_only_one_of_the_runs(recorded, replayed):
    def looking(looks, live):
        def work(ctx):
            world = ctx.contact("test:world", live, optional=True) if looks else None
            return world, ctx.tool("ext.echo", value=1)

        return work

    record(looking(recorded, lambda ctx: "world"), echo=echo)
    assert replay(looking(replayed, never)).outputs == {
        "work": ("world" if recorded and replayed else None, 1)
    }


def test_a_streaming_producers_calls_are_exempt_and_its_snapshots_replay():
    def produce(ctx):
        while True:
            ctx.publish({"n": ctx.tool("ext.next")})
            ctx.cancel_token.wait(0.001)

    nodes = {"feed": call("t.work") | {"streaming": True}, "read": call("ext.echo", value=ref("feed.n"))}
    graph, count = workflow(nodes, "START feed; START read done"), itertools.count(7)
    recorded = record(produce, graph=graph, echo=echo, next=lambda: next(count))
    with Cassette("run.mcap") as cassette:
        assert "ext.next" not in [each.tool for each in cassette]
    assert replay(never, graph=graph).outputs == recorded.outputs


def test_a_kept_task_reaches_no_live_tool_on_replay():
    def work(ctx):
        ctx.keep(lambda branch: branch.ctx.tool("ext.live"), "kept")

    record(work, live=lambda **arguments: 0)
    assert run(work, external(live=never), replay="run.mcap").success


def test_an_unused_option_adds_nothing_to_a_run():
    seen = collections.Counter()

    class Spy:
        @hookimpl
        def gap_extensions(self):
            def count(sign):
                return lambda setup: seen.update(
                    parts=sign
                    * len([*setup.layers, *setup.visit_layers, *setup.starters, *setup.sink_openers])
                )

            return [Extension("before", count(-1), order=79), Extension("after", count(1), order=81)]

    assert run(lambda ctx: 0, plugins=[Spy()]).success and seen == {"parts": 0}


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"record": "a.mcap", "replay": "b.mcap"}, "not both"),
        ({"replay": "missing.mcap"}, "There is no cassette missing.mcap"),
        ({"replay": ""}, "Give the path of a cassette"),
        ({"record": True}, "Give the path of a cassette"),
        ({"record": "a.json"}, "'.mcap', '.mpk'"),
        ({"record": "file/a.mcap"}, "Cannot record to"),
        ({"record": "x" * 300 + ".mcap"}, "Cannot record to"),
        ({"record": "folder.mcap"}, "is not a cassette"),
        ({"replay": "a.mcap", "match": "loose"}, "'strict' or 'order'"),
        ({"match": "order"}, "Give replay"),
        ({"keep_failed": True}, "Give record"),
    ],
)
def test_bad_options_are_refused_before_the_run(options, says):
    Path("file").touch()
    Path("folder.mcap").mkdir()
    error = run(never, **options).error
    assert isinstance(error, BadInput) and says in str(error)
    assert files() == ["file", "folder.mcap"]
