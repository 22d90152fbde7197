"""The AGENTS.md of a new workflow, followed as an agent would follow it."""

import json
import re
import shlex
from pathlib import Path

from tests.graphs import cli
from tests.test_docs import FENCE, unknown_to_the_cli


def test_its_commands_lead_from_a_faulty_script_to_a_passing_evaluation(monkeypatch):
    assert cli("new", "workflow", "my task").returncode == 0
    monkeypatch.chdir("my task")
    page = Path("AGENTS.md").read_text()
    assert len(page.splitlines()) <= 66
    blocks = {language: code for language, _, code in FENCE.findall(page)}
    Path("workflow.json").write_text(blocks["json"])
    script = Path("scripts/aim.py")
    script.write_text(blocks["python"].replace('hand["position"]', 'hand["place"]'))
    commands = (shlex.split(line.replace("0..19", "0"), comments=True) for line in blocks["sh"].splitlines())

    def next_command(name, status=0):
        program, *arguments = next(commands)
        done = cli(*arguments, "--json")
        assert (program, arguments[0], done.returncode) == ("gap", name, status), done.stderr
        return json.loads(done.stdout)

    assert "robot.get_gripper" in [each["name"] for each in next_command("tools")]
    assert "Se3Pose" in [each["name"] for each in next_command("tools")["types"]]
    assert next_command("validate")["findings"] == []
    next_command("run", status=1)
    (place,) = next_command("explain")["cause"]["visit"]["raised_at"]
    assert (place["file"], place["line"]) == ("scripts/aim.py", 4)
    script.write_text(blocks["python"])
    assert next_command("resume")["success"]
    assert next_command("eval")["success_rate"] == 1
    assert next(commands, None) is None
    for quoted in re.findall(r"`gap ([^`]+)`", page):
        assert unknown_to_the_cli(shlex.split(quoted)) == []
