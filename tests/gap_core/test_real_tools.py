"""A tool tagged `real` does not act in a simulated run, unless the user allows it."""

from contextlib import suppress

import pytest

import gap
from gap_core.connector import Connector
from gap_core.errors import BadInput
from gap_core.tools import tool
from tests.graphs import call, tools_of, workflow

SWITCH = workflow({"switch": call("lamp.switch")})


class Simulator(Connector):
    simulated = True


class Lamp:
    switched = 0

    @tool(name="lamp.switch", tags="real")
    def switch(self):
        self.switched += 1

    def run(self, way, connector, **options):
        def catching(ctx):
            with suppress(Exception):
                ctx.tool("lamp.switch")

        def child():
            gap.execute(SWITCH, tools=[self], trace=False)

        graph = SWITCH if way == "node" else workflow({"it": call(f"t.{way}")})
        tools = [self, *tools_of(catching=catching, child=child)]
        return gap.execute(graph, connector, tools=tools, trace=False, **options)


@pytest.mark.parametrize("way", ["node", "catching", "child"])
def test_it_stops_a_simulated_run_however_it_is_called(way):
    lamp = Lamp()
    error = lamp.run(way, Simulator()).error
    assert isinstance(error, BadInput) and "lamp.switch, which acts on the real world" in str(error)
    assert not lamp.switched
    assert lamp.run(way, Simulator(), allow_real_tools=True).success and lamp.switched == 1


@pytest.mark.parametrize("connector", [None, Connector()], ids=["no arm", "a real arm"])
def test_it_acts_in_any_other_run(connector):
    lamp = Lamp()
    assert lamp.run("node", connector).success and lamp.switched == 1


def test_a_replay_needs_no_permission_and_does_not_call_it():
    lamp = Lamp()
    assert lamp.run("node", Simulator(), allow_real_tools=True, record="run.mcap").success
    assert lamp.run("node", None, replay="run.mcap").success and lamp.switched == 1
