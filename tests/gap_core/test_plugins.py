import json
import os
import textwrap
from types import SimpleNamespace

import pytest

import gap
from gap.errors import BadInput
from gap_core import hookimpl
from gap_core.api import load_plugins
from gap_core.events import CallFinished, NodeFinished, TraceSink
from gap_core.extensions import Extension
from gap_core.findings import error
from gap_core.hookspecs import hookspec
from gap_core.kinds import Action, Field, NodeKind
from gap_core.options import Option
from gap_core.tools import tool
from gap_core.validation import Rule
from tests.graphs import NOOP, Bench, call, cli, steps, tools_of, workflow, write

PACK = """
    from gap_core import hookimpl
    from gap_core.tools import tool

    @tool(name="{name}", summary="Says hello.")
    def hello(who: str = "you") -> str:
        return f"hello {{who}}"

    @hookimpl
    def {hook}():
        return [hello]
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays a distribution out as an installer does, where subprocesses will find it."""
    site = tmp_path / "site"
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)

    def lay_out(name, source):
        (info := site / f"{name}-1.2.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.2\n")
        (info / "entry_points.txt").write_text(f"[gap]\n{name} = {name}\n")
        (site / f"{name}.py").write_text(textwrap.dedent(source))

    return lay_out


def plugin(name="extra", **hooks):
    def giving(records):
        return hookimpl(lambda: records)

    return SimpleNamespace(__name__=name, **{hook: giving(records) for hook, records in hooks.items()})


def test_a_broken_plugin_is_named_with_its_error_and_breaks_nothing_else(install):
    install("good", PACK.format(name="good.hello", hook="gap_tools"))
    install("raises", "raise ImportError('no libfoo')")
    install("misspelt", PACK.format(name="misspelt.hello", hook="gap_tool"))
    install("usurper", PACK.format(name="robot.go_home", hook="gap_tools"))
    install("wrong", PACK.format(name="wrong.hello", hook="gap_validators"))
    listed = {each["name"]: each for each in json.loads(cli("plugins", "list", "--json").stdout)}
    assert (listed["good"]["version"], listed["good"]["provides"]) == ("1.2", {"gap_tools": ["good.hello"]})
    assert "no libfoo" in listed["raises"]["error"]
    assert "'gap_tool'" in listed["misspelt"]["error"]
    assert "only a connector" in listed["usurper"]["error"]
    assert "list of Rule" in listed["wrong"]["error"]
    assert [name for name, each in listed.items() if each["error"]] == [
        "misspelt",
        "raises",
        "usurper",
        "wrong",
    ]

    ran = cli("run", write("w", workflow({"a": call("good.hello")})), "--json", "--no-trace")
    assert json.loads(ran.stdout)["outputs"] == {"a": "hello you"}
    refused = cli("run", write("w", workflow({"a": call("raises.hello")})))
    assert refused.returncode == 2 and "no libfoo" in refused.stderr


def test_two_providers_of_one_tool_are_an_error_that_names_both_until_one_is_switched_off(
    install, monkeypatch
):
    for name in ("first", "second"):
        install(name, PACK.format(name="both.hello", hook="gap_tools"))
    folder = write("w", workflow({"a": call("both.hello")}))
    refused = cli("run", folder)
    assert refused.returncode == 2 and "'first' and plugin 'second'" in refused.stderr
    monkeypatch.setenv("GAP_DISABLE_PLUGINS", "second")
    assert cli("run", folder).returncode == 0


def test_two_providers_of_a_node_type_spoil_only_the_graphs_that_use_it():
    rival = plugin("rival", gap_node_executors=[NodeKind("noop", lambda *_: Action(print))])
    assert Bench().run(workflow(steps("a")), plugins=[rival]).success
    assert "'core' and 'rival' both give" in str(Bench().run(workflow({"a": NOOP}), plugins=[rival]).error)


def test_tools_given_for_a_run_are_for_that_run_alone_and_may_not_be_the_robots():
    graph = workflow({"a": call("t.one")})
    assert gap.execute(graph, tools=tools_of(one=lambda: 1), trace=False).success
    assert isinstance(gap.execute(graph).error, BadInput)
    assert "only a connector" in str(gap.execute(graph, tools=[tool(name="sim.step")(lambda: 1)]).error)
    assert "Mark it with @tool" in str(gap.execute(graph, tools=[len]).error)


def test_a_tool_given_for_the_run_wins_over_an_installed_one_and_the_run_says_so(caplog):
    installed = plugin(gap_tools=tools_of(who=lambda: "installed"))
    result = gap.execute(
        workflow({"a": call("t.who")}), plugins=[installed], tools=tools_of(who=lambda: "given")
    )
    assert result.outputs == {"a": "given"} and "not from plugin 'extra'" in caplog.text


def test_a_stranger_can_add_a_node_kind_a_rule_a_layer_and_a_sink():
    seen = []

    def attach(setup):
        setup.layers.append(
            lambda tool, inner: lambda ctx, arguments: inner(ctx, arguments) + setup.options["bonus"]
        )

    def twice(node, graph, compiler):
        return Action(lambda ctx, _: [ctx.run_copy(node.fields["target"], {"x": x}, x) for x in (0, 1)])

    def no_shouting(check):
        return [
            error("quiet", n.path, "Too loud.", "Hush.")
            for n in check.workflow.nodes.values()
            if n.name.isupper()
        ]

    sink = SimpleNamespace(handle=seen.append, close=seen.append)
    kind = NodeKind("twice", twice, {"target": Field(str)}, hands_to=lambda node, _: [node.fields["target"]])
    stranger = plugin(
        gap_node_executors=[kind],
        gap_validators=[Rule("quiet", no_shouting)],
        gap_extensions=[Extension("bonus", attach, (Option("bonus", default=0),))],
        gap_trace_sinks=[TraceSink("list", lambda setup: lambda run: sink)],
    )
    options = {"plugins": [stranger], "tools": tools_of(echo=lambda x: x), "trace": False}
    graph = workflow({"a": {"type": "twice", "target": "b"}, "b": call("t.echo")}, "START a done")
    result = gap.execute(graph, bonus=10, **options)
    assert result.outputs == {"a": [10, 11]}
    assert [event.ctx.address for event in seen if isinstance(event, NodeFinished)] == [
        "a@0/b#0@0",
        "a@0/b#1@0",
        "a@0",
        "done@0",
    ]
    assert [event.response for event in seen if isinstance(event, CallFinished)] == [10, 11]
    assert seen[-1] is result
    assert "Too loud" in str(gap.execute(workflow({"A": NOOP}), **options).error)


def test_a_sink_that_raises_never_stops_the_run():
    closed = []
    sink = SimpleNamespace(handle=lambda event: 1 / 0, close=closed.append)
    result = Bench().run(
        workflow(steps("a b")), plugins=[plugin(gap_trace_sinks=[TraceSink("x", lambda _: lambda _: sink)])]
    )
    assert result.success and "ZeroDivisionError" in result.trace_error and closed == [result]


def test_a_plugin_can_define_a_hook_for_other_plugins():
    owner = SimpleNamespace(__name__="owner", gap_flavours=hookspec(hookimpl(lambda: ["plain"])))
    plugins = load_plugins([plugin("guest", gap_flavours=["mint"]), owner])
    assert plugins.given("gap_flavours") == [("guest", "mint"), ("owner", "plain")]


@pytest.mark.parametrize(
    ("options", "variables", "said"),
    [
        ({"max_node_worker": 2}, {}, "Did you mean 'max_node_workers'"),
        ({"max_node_workers": 0}, {}, "max_node_workers is 0"),
        ({}, {"GAP_ITERATION_CAP": "lots"}, "GAP_ITERATION_CAP is 'lots'"),
        ({}, {"GAP_PARALLEL_CANCEL_GRACE_S": "nan"}, "GAP_PARALLEL_CANCEL_GRACE_S"),
    ],
)
def test_a_bad_option_or_variable_is_refused_by_name(options, variables, said, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    refusal = gap.execute(workflow({}), **options).error
    assert isinstance(refusal, BadInput) and said in str(refusal)


def test_visit_layers_lie_by_their_order_whichever_plugin_attaches_first():
    entered = []

    def extension(name, attaches_at, order):
        def layer(node, visit):
            return lambda ctx, inputs: entered.append((name, node.name)) or visit(ctx, inputs)

        return Extension(name, lambda setup: setup.visit_layers.append(layer, order), order=attaches_at)

    class Plugin:
        @hookimpl
        def gap_extensions(self):
            return [extension("inner", 1, 90), extension("outer", 2, 10)]

    assert Bench().run(workflow(steps("a")), plugins=[Plugin()]).success
    assert entered == [("outer", "a"), ("inner", "a"), ("outer", "done"), ("inner", "done")]


def test_an_executors_setup_cannot_be_changed_once_it_is_built():
    with (
        gap.WorkflowExecutor(workflow({}), trace=False) as executor,
        pytest.raises(RuntimeError, match="attach"),
    ):
        executor.setup.starters.append(print)
