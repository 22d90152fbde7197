"""A replay does not run a streaming node, so it must notice in other ways that one has changed."""

from pathlib import Path

import pytest

import gap
from gap.errors import ReplayMismatch
from gap.tools import tool
from tests.gap_cassette.helpers import echo, external
from tests.graphs import call, ref, script, workflow, write

SERVO = """
from .gains import GAIN

def run(ctx, height, speed):
    ctx.publish({"z": ctx.tool("ext.echo", value=GAIN * height)})
    ctx.cancel_token.wait(20)
"""
RECORDED = {"servo": SERVO, "gains": "GAIN = 2", "speed": 0.1, "height": 0.25}


def run(folder, servo, gains, speed, height, is_read, **options):
    nodes = {
        "servo": script("scripts/servo.py", height=ref("in.height"), speed=speed) | {"streaming": True},
        "then": call("ext.echo", value=ref("servo.z") if is_read else 0),
    }
    path = write(folder, workflow(nodes, "START servo; START then done"), servo=servo, gains=gains)
    return gap.execute(path, inputs={"height": height}, tools=external(echo=echo), trace=False, **options)


def replay_with(change, is_read):
    recorded = run("old", **RECORDED, is_read=is_read, record="run.mcap")
    assert recorded.success, recorded.error
    return run("new", **RECORDED | change, is_read=is_read, replay="run.mcap")


@pytest.mark.parametrize("is_read", [True, False])
@pytest.mark.parametrize(
    "change",
    [{"servo": SERVO.replace("*", "/")}, {"gains": "GAIN = -2"}, {"speed": 0.2}, {"height": 0.26}],
    ids=["script", "helper", "literal", "reference"],
)
def test_a_streaming_node_with_changed_code_or_inputs_fails_the_replay(change, is_read):
    error = replay_with(change, is_read).error
    assert isinstance(error, ReplayMismatch) and "servo" in str(error)


def test_comments_layout_and_rounding_are_no_change():
    servo = SERVO.replace("speed):", 'speed):\n    """Hover."""\n\n    # Once.')
    assert replay_with({"servo": servo, "height": 0.25 + 1e-9}, is_read=True).outputs["then"] == 0.5


OFFSET = """
STEP = 1

def scaled():
    return 2 * STEP

def offset():
    return scaled() + 3
"""


@pytest.mark.parametrize("has_source", [True, False])
@pytest.mark.parametrize("change", [("", ""), ("+ 3", "- 3"), ("2 *", "4 *"), ("= 1", "= 5")])
def test_a_changed_local_tool_that_a_streaming_script_called_fails_the_replay(change, has_source):
    def run_with(code, file, **options):
        if has_source:
            Path(file).write_text(code)
        names = {}
        exec(compile(code, str(Path(file).absolute()), "exec"), names)
        tools = [*external(echo=echo), tool("local.offset")(names["offset"])]
        return gap.execute(path, tools=tools, trace=False, **options)

    nodes = {
        "servo": script("scripts/servo.py") | {"streaming": True},
        "then": call("ext.echo", value=ref("servo.z")),
    }
    servo = "def run(ctx): ctx.publish({'z': ctx.tool('local.' + 'offset')}); ctx.cancel_token.wait(20)"
    path = write("flow", workflow(nodes, "START servo; START then done"), servo=servo)
    assert run_with(OFFSET, "old.py", record="run.mcap").outputs["then"] == 5
    error = run_with(OFFSET.replace(*change), "new.py", replay="run.mcap").error
    assert (
        (isinstance(error, ReplayMismatch) and "local.offset" in str(error)) if change[0] else error is None
    )
