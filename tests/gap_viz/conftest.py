import shutil
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest

import gap
from gap_robot_connector import example
from gap_trace.viz.library import Library
from gap_trace.viz.server import Server
from tests.gap_robot_connector.helpers import after_each_tick
from tests.graphs import WAIT_S

OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="package")
def browser():
    """One for this folder alone: Playwright keeps an event loop running, which other tests must not meet."""
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("It needs chromium or google-chrome on PATH.")
    api = pytest.importorskip("playwright.sync_api")
    api.expect.set_options(timeout=WAIT_S * 1000)
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE)


@pytest.fixture
def serve():
    with ExitStack() as stack:

        def start(*paths, host="127.0.0.1"):
            server = stack.enter_context(Server(Library([Path(path) for path in paths]), host, 0))
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield start


@pytest.fixture(scope="package")
def tab(browser):
    """One for all the tests, since each new one starts a process. The page stores nothing in the browser."""
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
    local = ("http://127.0.0.1:", "blob:", "file:")
    page.on("request", lambda request: request.url.startswith(local) or faults.append(request.url))
    return page, faults


@pytest.fixture
def page(tab, serve):
    """It fails its test on a script error, a breach of the page's policy, or a request to anywhere else."""
    page, faults = tab
    faults.clear()
    page.emulate_media(color_scheme="light")
    page.set_viewport_size({"width": 1366, "height": 768})
    yield page
    page.goto("about:blank")
    assert faults == []


@pytest.fixture
def view(page, serve):
    def open_page(*paths, at=""):
        page.goto(serve(*paths).url + at)
        return page

    return open_page


@pytest.fixture(scope="session")
def demo_runs(tmp_path_factory):
    """The demo twice on one seed: `good`, and `slipped`, where the first object is knocked out of the hand."""
    folder = tmp_path_factory.mktemp("demo")
    graph = shutil.copytree(example("pack-bin"), tmp_path_factory.mktemp("graph") / "pack-bin")
    # Checked at every exit, the slip fails a checkpoint.
    checks = graph / "checkpoints/grasp.py"
    checks.write_text(checks.read_text().replace('exits=["held"],', ""))
    for name in "good", "slipped":
        with gap.connector.sim("tabletop", seed=0) as sim:
            if name == "slipped":
                knock_out_once(sim)
            assert gap.execute(graph, sim, trace_dir=folder / name).success
    return folder


def knock_out_once(sim):
    box, grip, grips = sim.arm.episode.data.body("object_1"), sim.arm.grip, []
    sim.arm.grip = lambda fraction: (grip(fraction), grips.append(fraction))

    def knock():
        pushing = box.xpos[2] > 0.05 and grips.count(0) == 1 and sim.world().body("object_1").is_grasped()
        box.xfrc_applied[2] = -4 * pushing
        sim.arm.episode.model.actuator("arm/gripper").forcerange = (-1, 1) if pushing else (-70, 70)

    after_each_tick(sim, knock)
