"""What gap relies on in every connector."""

from __future__ import annotations

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any
from unittest import SkipTest

import numpy as np

import gap_codec as codec
from gap_authoring.testing.graphs import calling
from gap_core.api import execute
from gap_core.connector import Connector
from gap_core.errors import PipelineError, TaskCancelled
from gap_core.tools import Tool
from gap_core.types import pose_to_matrix

_STILL_RAD = 0.005
_MOTIONS = {
    "robot.go_to_pose": {"pose"},
    "robot.go_to_pose_cartesian": {"pose"},
    "robot.move_to_joints": {"joint_config"},
    "robot.execute_trajectory": {"trajectory"},
    "robot.go_home": set(),
    "robot.open_gripper": set(),
    "robot.close_gripper": set(),
    "sim.step": set(),
    "sim.apply_policy_action": {"action"},
}
"""Each with the parameters that it may require."""
_READINGS = {"robot.get_ee_pose": "pose", "robot.get_gripper_pose": "pose", "robot.get_gripper": "position"}


class ConnectorContract:
    """Subclass it as `TestSomething`, and define `open`. Nothing moves unless you set `motion`."""

    motion: tuple[str, Mapping[str, Any]] | None = None
    """A tool and its arguments, which move the joints of a newly opened arm."""

    def open(self) -> Connector:
        """A new connector. Each test opens one, and closes it."""
        raise NotImplementedError

    def test_it_gives_tools_with_names_of_their_own(self) -> None:
        with self.open() as connector:
            names = [Tool.of(each).name for each in connector.tools()]
        assert names, "It gives no tool."
        assert len(set(names)) == len(names), f"Two tools share a name: {sorted(names)}"

    def test_its_motions_are_counted_by_guards_and_take_the_usual_arguments(self) -> None:
        with self.open() as connector:
            tools = _tools(connector)
        for name in tools.keys() & _MOTIONS.keys():
            signature, usual = tools[name].signature, _MOTIONS[name]
            assert "sim_step" in tools[name].tags, f"{name} is not tagged sim_step, so no guard counts it."
            assert not signature.extra(usual), f"{name} does not take {usual}."
            assert not signature.missing(usual), f"{name} requires {signature.missing(usual)}."

    def test_its_readings_have_the_usual_form_and_can_be_recorded(self) -> None:
        with self.open() as connector:
            given = _tools(connector).keys()
            for name in given & _READINGS.keys():
                reading = _call(connector, name)
                assert _READINGS[name] in reading, f"The result of {name} has no {_READINGS[name]!r}."
                codec.pack(reading)
            if "robot.get_observation" in given:
                _check_observation(_call(connector, "robot.get_observation"))

    def test_it_can_be_observed_from_several_threads(self) -> None:
        with self.open() as connector, ThreadPoolExecutor(2) as threads:
            if (observe := connector.observer()) is None:
                raise SkipTest("It has no observer.")
            for observation in threads.map(lambda _: observe(), range(2)):
                _check_observation(observation)

    def test_its_world_can_be_recorded(self) -> None:
        with self.open() as connector:
            if (world := connector.world()) is None:
                raise SkipTest("It has no world.")
        data = codec.unpack(codec.pack(world.to_data()))
        assert type(world).from_data(data).to_data() == data, (
            "The world changes on its way through a cassette."
        )

    def test_a_stop_holds_the_arm_until_the_next_run(self) -> None:
        if self.motion is None:
            raise SkipTest("No motion is set.")
        name, arguments = self.motion
        with self.open() as connector:
            before = _joints(connector)
            connector.begin_run()
            connector.stop()
            # Called directly, as is a motion that had already passed the dispatcher when the stop came.
            with suppress(PipelineError, TaskCancelled):
                tool = _tools(connector)[name]
                tool.function(**arguments, **({"ctx": None} if tool.takes_context else {}))
            connector.begin_run()
            assert np.abs(_joints(connector) - before).max() < _STILL_RAD, "The arm moved after stop()."
            _call(connector, name, **arguments)
            assert np.abs(_joints(connector) - before).max() > _STILL_RAD, (
                "The arm did not move in the next run."
            )

    def test_it_can_be_stopped_when_idle_and_closed_twice(self) -> None:
        with self.open() as connector:
            connector.begin_run()
            connector.stop()
            connector.end_run()
            connector.close()


def _tools(connector: Connector) -> dict[str, Tool]:
    return {tool.name: tool for tool in map(Tool.of, connector.tools())}


def _call(connector: Connector, name: str, /, **arguments: Any) -> Any:
    result = execute(calling(name, **arguments), connector, trace=False)
    if result.error:
        raise result.error
    return result.outputs["call"]


def _joints(connector: Connector) -> Any:
    return np.array(_call(connector, "robot.get_observation")["arms"][0]["joint_state"]["positions"])


def _check_observation(observation: Any) -> None:
    codec.pack(observation)
    for camera in observation["cameras"]:
        name, rgb, depth = camera["name"], camera["rgb"], camera["depth"]
        assert rgb.dtype == np.uint8 and rgb.shape[2:] == (3,), f"The rgb of {name} is not uint8, H x W x 3."
        assert depth.dtype == np.float32 and depth.shape == rgb.shape[:2], (
            f"The depth of {name} is not float32, H x W."
        )
        assert np.shape(camera["intrinsics"]) == (3, 3), f"The intrinsics of {name} are not 3 x 3."
        pose_to_matrix(camera["pose"])
    for arm in observation["arms"]:
        assert 0 <= arm["gripper_fraction"] <= 1, "gripper_fraction is not between 0 and 1."
        assert np.isfinite(arm["joint_state"]["positions"]).all(), "A joint's position is not finite."
        pose_to_matrix(arm["ee_pose"])
