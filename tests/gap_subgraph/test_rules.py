from typing import TypedDict

import pytest

from tests.graphs import ABORT, DONE, by, call, codes, ref, steps, subgraph, tools_of, use, workflow


def calling(inner, site=None, branches=None):
    return workflow(
        {"s": site or use("sg"), "abort": ABORT}, "START s done", branches, subgraphs={"sg": inner}
    )


def routed(inner, **mapping):
    return workflow(
        {"s": use("sg"), "abort": ABORT}, "START s", {"s": by("exit", **mapping)}, subgraphs={"sg": inner}
    )


def with_exit(field, *values):
    return {**subgraph(steps("a")), "exit": {"router_field": field, "success_values": list(values)}}


def taking(type_name):
    return subgraph({}, inputs={"x": type_name})


GIVING = subgraph({"a": call("t.count")}, outputs={"x": ref("a.count")})
FALLIBLE = subgraph(steps("a"), on_error="failed")


class Counted(TypedDict):
    count: int


def count() -> Counted:
    return {"count": 1}


@pytest.mark.parametrize(
    ("expected", "graph"),
    [
        (["W7"], calling(subgraph({}), use("ghost"))),
        (["S1"], calling(subgraph(steps("a"), "a ok"))),
        (["S2"], calling(subgraph(steps("a"), "START ok; a ok"))),
        (["W3"], calling(subgraph({}, "START ok ghost"))),
        (["W5"], calling(subgraph(steps("a"), "START ok; START a"))),
        (["S5"], calling(subgraph({"a": call("t.step", value=ref("in.x"))}))),
        (["S5"], calling(subgraph({"a": call("t.step", value=ref("s.x"))}))),
        (["S6"], calling(subgraph({}, outputs={"x": ref("ghost.x")}))),
        (["S6"], calling(subgraph({}, outputs={"x": 5}))),
        (["S7"], calling(with_exit(None))),
        (["S8"], workflow({"s": use("sg")}, "START s", {"s": by(None, ok="done")}, subgraphs={"sg": subgraph({})})),
        (["S9"], routed(subgraph(steps("a"), on_error="a"), ok="done", a="abort")),
        (["S10", "W6"], routed(subgraph(steps("a"), None, {"a": by("go", x="bad")}, on_error="bad"), ok="done", bad="abort")),
        (["S11"], calling(with_exit(None, "a"))),
        (["S11"], calling(with_exit("go", "ok"))),
        (["top-level-only"], calling(subgraph({"stop": DONE}))),
        (["top-level-only"], calling(subgraph({"deeper": use("sg")}))),
        (["unknown-type"], calling(taking("Se3pose"))),
        ([], calling(taking("list[Se3Pose]"))),
        (["unknown-field"], calling(subgraph({"a": call("t.count")}, outputs={"x": ref("a.cuont")}))),
        (["unknown-field"], calling(subgraph({"a": call("t.step", value=ref("in.x.centre"))}, inputs={"x": "Se3Pose"}))),
        (["unknown-field"], workflow({"s": use("sg"), "b": call("t.step", value=ref("s.y"))}, subgraphs={"sg": GIVING})),
        (["unmapped-exit"], routed(FALLIBLE, ok="done")),
        ([], routed(FALLIBLE, ok="done", failed="abort")),
        ([], routed(FALLIBLE, ok="abort", failed="done")),
        ([], calling(FALLIBLE)),
        (["wrong-type"], calling(taking("float"), use("sg", x="far"))),
        (["unused-input"], calling(subgraph({}), use("sg", colour=1))),
        (["wrong-type"], workflow({"a": use("a"), "b": use("b")}, subgraphs={"a": GIVING, "b": taking("str")})),
        ([], workflow({"a": use("a"), "b": use("b")}, subgraphs={"a": GIVING, "b": taking("float")})),
        (
            ["shadowed-output"],
            workflow({n: use(n) for n in "abc"}, subgraphs={"a": GIVING, "b": GIVING, "c": taking("int")}),
        ),
        (["name-clash"], workflow({"s": use("sg"), "sg": call("t.step")}, subgraphs={"sg": GIVING})),
        (["dead-cycle"], calling(subgraph(steps("a"), "START a", {"a": by("go", x="a", y="ok")}))),
    ],
)  # fmt: skip
def test_each_rule_finds_its_fault_and_no_other(expected, graph):
    assert codes(graph, tools=tools_of(count=count)) == expected
