"""A smoke test in Firefox. Playwright drives only its own build of that, so this speaks WebDriver BiDi."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from gap_trace.viz.export import export
from gap_trace.viz.library import Library
from tests.gap_viz.helpers import EVALUATION
from tests.graphs import WAIT_S

connect = pytest.importorskip("websockets.sync.client").connect

_UNTIL = """new Promise((done) => {
  const began = Date.now(), look = () => {
    const text = document.querySelector(%s)?.textContent;
    if (text?.includes(%s) || Date.now() - began > %d) done(text ?? "nothing");
    else setTimeout(look, 20);
  };
  look();
})"""


class Firefox:
    def __init__(self, socket):
        self.socket, self.faults = socket, []
        self.send("session.new", capabilities={})
        self.send("session.subscribe", events=["log.entryAdded"])
        self.context = self.send("browsingContext.getTree")["contexts"][0]["context"]

    def send(self, method, **params):
        self.socket.send(json.dumps({"id": 0, "method": method, "params": params}))
        while (answer := json.loads(self.socket.recv(3 * WAIT_S)))["type"] == "event":
            if answer["params"]["level"] == "error":
                self.faults.append(answer["params"]["text"])
        assert answer["type"] == "success", answer
        return answer["result"]

    def open(self, url):
        self.send("browsingContext.navigate", context=self.context, url=url, wait="complete")

    def press(self, key):
        strokes = [{"type": each, "value": key} for each in ("keyDown", "keyUp")]
        keyboard = {"type": "key", "id": "keyboard", "actions": strokes}
        self.send("input.performActions", context=self.context, actions=[keyboard])

    def expect(self, selector, text=""):
        until = _UNTIL % (json.dumps(selector), json.dumps(text), WAIT_S * 1000)
        found = self.send(
            "script.evaluate", expression=until, target={"context": self.context}, awaitPromise=True
        )["result"]["value"]
        assert self.faults == []
        assert found != "nothing"
        assert text in found


@pytest.fixture
def firefox(tmp_path):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if program is None:
        pytest.skip("It needs firefox-esr or firefox on PATH.")
    (profile := tmp_path / "profile").mkdir()
    (profile / "user.js").write_text('user_pref("network.dns.disabled", true);')
    command = [program, "--headless", "--profile", profile, "--remote-debugging-port", "0", "about:blank"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(found[0] for line in process.stderr if (found := re.search(r"ws://\S+", line)))
            with connect(f"{address}/session", proxy=None, open_timeout=WAIT_S) as socket:
                yield Firefox(socket)
        finally:
            process.terminate()


def test_each_kind_of_page_works_in_firefox(firefox, serve, demo_runs):
    slipped, good = demo_runs / "slipped", demo_runs / "good"
    firefox.open(serve(demo_runs).url)
    firefox.expect(".runs", "Checkpoint 'held' failed")

    Path("page.html").write_text(export(Library([slipped])).html, encoding="utf-8")
    for url in serve(slipped).url, Path("page.html").absolute().as_uri():
        firefox.open(url)
        firefox.expect(".graph .node.selected", "look")
        firefox.press("n")
        firefox.expect(".inspector:has(img)", "“held” failed")
        firefox.open(f"{url}#visit=grasp@0/lift@0")
        firefox.expect(".motion:has(canvas)", "planned path")

    firefox.open(serve(slipped, good).url)
    firefox.expect(".changes", "first difference")
    firefox.open(serve(slipped / "workflow.json").url)
    firefox.expect(".graph", "look_again")
    Path("out").mkdir()
    shutil.copy(EVALUATION, "out/results.jsonl")
    firefox.open(serve("out").url)
    firefox.expect(".rate", "1 of 2 succeeded")
