"""Our connectors, sinks and containers meet the contracts of `gap.testing`, and faulty ones do not."""

from unittest import SkipTest

import attrs
import pytest

import gap
import gap_codec as codec
from gap.connector import Connector
from gap.testing import ConnectorContract, ReplayTransportContract, TraceSinkContract, make_test_observation
from gap_core import hookimpl
from gap_core.api import load_plugins
from gap_core.events import CallStarted, TraceSink
from gap_core.replay import ReplayTransport
from gap_core.tools import tool

DOWN = {"w": 0, "x": 1, "y": 0, "z": 0}


class TestSimulator(ConnectorContract):
    motion = "robot.go_to_pose", {"pose": {"position": {"x": 0.35, "y": 0.1, "z": 0.4}, "rotation": DOWN}}

    def open(self):
        return gap.connector.sim("tabletop")


class TestTraceFolder(TraceSinkContract):
    def options(self, folder):
        return {"trace": True, "trace_dir": folder}


class TestConsole(TraceSinkContract):
    @pytest.fixture(autouse=True)
    def _capture(self, capsys):
        self.capsys = capsys

    def options(self, folder):
        return {"progress": True}

    def written(self, folder):
        return self.capsys.readouterr().err.encode()


class TestMcap(ReplayTransportContract):
    transport = load_plugins().transports[".mcap"]


class TestMpk(ReplayTransportContract):
    transport = load_plugins().transports[".mpk"]


def failures(contract, **members):
    """The names of the tests that a subclass with these members fails."""
    subject, failed = type("Subject", (contract,), members)(), set()
    for name in (name for name in dir(contract) if name.startswith("test_")):
        try:
            getattr(subject, name)()
        except SkipTest:
            pass
        except AssertionError:
            failed.add(name)
    return failed


def test_a_connector_that_ignores_a_stop_and_hides_from_guards_fails():
    class Reckless(Connector):
        angle = 0.0

        @tool(name="robot.go_home")
        def go_home(self):
            self.angle += 1

        @tool(name="robot.get_observation")
        def get_observation(self):
            observation = make_test_observation()[0]
            observation["arms"][0]["joint_state"]["positions"] += self.angle
            return observation

    assert failures(ConnectorContract, open=Reckless, motion=("robot.go_home", {})) == {
        "test_its_motions_are_counted_by_guards_and_take_the_usual_arguments",
        "test_a_stop_holds_the_arm_until_the_next_run",
    }


def test_a_sink_that_leaks_and_chokes_fails():
    @attrs.define(eq=False)
    class Careless:
        folder: object

        @hookimpl
        def gap_trace_sinks(self):
            return [TraceSink("careless", lambda setup: lambda run: self)]

        def handle(self, event):
            if isinstance(event, CallStarted):
                (self.folder / "log").write_bytes(codec.pack(event.request))

        def close(self, result):
            pass

    assert failures(TraceSinkContract, options=lambda self, folder: {"plugins": [Careless(folder)]}) == {
        "test_it_keeps_secrets",
        "test_it_takes_any_value_and_changes_none",
    }


def test_options_that_switch_no_sink_on_pass_nothing():
    every_test = {name for name in dir(TraceSinkContract) if name.startswith("test_")}
    assert failures(TraceSinkContract, options=lambda self, folder: {}) == every_test


def test_a_container_that_encodes_late_fails():
    class Writer(list):
        write, close = list.append, list.clear

        def __init__(self, path):
            self.path = path

        def finish(self, header):
            self.path.write_bytes(codec.pack([header, *self]))

    class Reader(list):
        read, close = list.__getitem__, list.clear

        def __init__(self, path):
            self.header, *self[:] = codec.unpack(path.read_bytes())

    assert failures(ReplayTransportContract, transport=ReplayTransport(".late", Writer, Reader)) == {
        "test_a_record_is_taken_as_it_was_and_each_read_is_fresh"
    }
