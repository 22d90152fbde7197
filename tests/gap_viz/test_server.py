"""What the server answers, and what it keeps to itself."""

import io
import json
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest

from tests.gap_viz.helpers import asker, camera, get, looping, returning, traced
from tests.graphs import ABORT, WAIT_S, by, call, script, workflow, write

SECRET = "outside-the-trace"


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:9000", 200),
        ("127.0.0.1", 200),
        ("[::1]:1", 200),
        ("", 403),
        ("[", 403),
        ("example.test", 403),
        ("127.0.0.1.example.test", 403),
        ("192.0.2.1", 403),
    ],
)
def test_a_foreign_host_header_is_refused(serve, host, status):
    returning({})
    server = serve("trace")
    assert [get(server, path, host)[0] for path in ("/", "/api/home")] == [status, status]


def test_it_listens_on_this_machine_and_lets_only_its_own_scripts_run(serve):
    returning({})
    server = serve("trace")
    policy = get(server, "/")[2]["Content-Security-Policy"]
    assert (server.key, server.url) == (None, f"http://127.0.0.1:{server.server_address[1]}/")
    assert policy.startswith("default-src 'none'; script-src 'sha256-")
    assert "unsafe" not in policy
    assert "frame-ancestors 'none'" in policy


def test_beyond_this_machine_every_request_needs_the_key(serve):
    returning({})
    server = serve("trace", host="0.0.0.0")
    assert server.url.endswith(f"/?key={server.key}")
    for path in "/", "/api/home":
        queries = "", "?key=", "?key=%C3%A9", f"?key={server.key}"
        assert [get(server, path + query)[0] for query in queries] == [403, 403, 403, 200]
    assert get(server, f"/?key={server.key}", "example.test")[0] == 403


def test_no_path_leads_to_a_file(serve):
    returning({})
    Path("secret.txt").write_text(SECRET)
    server = serve("trace")
    run = asker(server).run
    for start in "/", "/api/", f"/api/{run}/", f"/api/{run}/node/", f"/api/{run}/picture/0/output/":
        for rest in (
            "../secret.txt",
            "%2e%2e%2fsecret.txt",
            str(Path("secret.txt").absolute()),
            "dag_trace.json",
            "-1",
        ):
            status, text, _ = get(server, start + rest)
            assert (status, SECRET in text) == (404, False)


def test_links_in_a_trace_lead_nowhere(serve):
    source = "import numpy\n\ndef run(ctx):\n    return {'depth': numpy.ones((20, 20))}\n"
    traced(write("flow", workflow({"a": script("scripts/a.py")}), a=source), "runs/trace")
    Path("secret.json").write_text(json.dumps(SECRET))
    np.save("secret.npy", np.ones((20, 20)))
    for name in (
        "scripts/a.py",
        "node_data/a/resolved_inputs.json",
        "node_data/a/assets/output_depth_depth.npy",
    ):
        Path("runs/trace", name).unlink()
        Path("runs/trace", name).symlink_to(
            Path("secret.npy" if name.endswith("npy") else "secret.json").absolute()
        )
    server = serve("runs")
    ask = asker(server)
    assert (ask("node/0")["source"], ask("visit/0")["inputs"]) == (None, None)
    assert "image" not in ask("picture/0/output/0")

    Path("runs/trace/dag_trace.json").rename("elsewhere.json")
    Path("runs/trace/dag_trace.json").symlink_to(Path("elsewhere.json").absolute())
    status, text, _ = get(server, f"/api/{ask.run}/summary")
    assert (status, "leads out of the trace's folder" in text) == (422, True)


def vast_header():
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        file, {"descr": "<f8", "fortran_order": False, "shape": (10**5, 10**5)}
    )
    return file.getvalue()


def test_an_asset_that_is_pickled_vast_or_damaged_is_not_loaded(serve):
    plane = np.ones((20, 20))
    returning(
        {
            "pickled": plane,
            "vast": plane * 2,
            "cloud": {"points": np.ones((50, 3))},
            "cut": camera("c", 1)["rgb"],
        }
    )
    assets = Path("trace/node_data/a/assets")
    np.save(assets / "output_pickled_depth.npy", np.array([{}], object))
    (assets / "output_vast_depth.npy").write_bytes(vast_header())
    with zipfile.ZipFile(assets / "output_cloud_cloud.npz", "w") as archive:
        archive.writestr("positions.npy", vast_header())
    (assets / "output_cut_rgb.png").write_bytes(b"\x89PNG")
    ask = asker(serve("trace"))
    faults = [ask(f"picture/0/output/{number}")["fault"] for number in range(4)]
    for fault, reason in zip(
        faults, ["allow_pickle", "reads up to 256", "reads up to 256", "is damaged"], strict=True
    ):
        assert reason in fault


def test_the_workflow_in_a_trace_is_checked_without_importing_anything(serve):
    planted = "open('imported', 'w').close()\n\ndef run(ctx):\n    pass\n"
    traced(write("flow", workflow({"a": script("scripts/a.py")}), a=planted))
    Path("imported").unlink()
    Path("trace/checkpoints").mkdir()
    Path("trace/checkpoints/a.py").write_text(planted)
    summary = asker(serve("trace/workflow.json"))("summary")
    assert (summary["findings"], summary["structure_only"], Path("imported").exists()) == ([], True, False)


def test_a_thread_waits_only_for_its_own_super_step(serve):
    both = threading.Barrier(2, timeout=WAIT_S)

    def step(ctx):
        if ctx.node_id in ("left", "right"):
            both.wait()

    nodes = {name: call("t.step") for name in ("before", "left", "right", "after")}
    traced(workflow(nodes, "START before left after done; before right after"), step=step)
    visits = {visit["node"]: visit for visit in asker(serve("trace"))("summary")["visits"]}
    waits = {
        name: (visit["waited_for"], visit["waited_until"])
        for name, visit in visits.items()
        if "waited_for" in visit
    }
    first, last = sorted((visits["left"], visits["right"]), key=lambda visit: visit["end"])
    assert waits == {first["node"]: (last["id"], last["end"])}


def test_a_cancelled_bystander_is_no_problem_but_a_failure_end_is(serve):
    both = threading.Barrier(2, timeout=WAIT_S)

    def step(ctx):
        both.wait()
        if ctx.node_id == "culprit":
            raise ValueError("no")
        ctx.cancel_token.wait(WAIT_S)
        ctx.cancel_token.raise_if_set()

    traced(
        workflow({"idle": call("t.step"), "culprit": call("t.step")}, "START idle done; START culprit done"),
        step=step,
    )
    summary = asker(serve("trace"))("summary")
    assert {visit["node"]: visit["mark"] for visit in summary["visits"]} == {
        "idle": "cancelled",
        "culprit": "error",
    }
    assert (summary["problem_count"], summary["first_problem"]) == (1, "culprit: ValueError: no")

    graph = workflow({"a": call("t.a"), "abort": ABORT}, "START a", {"a": by("go", yes="done", no="abort")})
    traced(graph, "gave-up", a=lambda: {"go": "no"})
    summary = asker(serve("gave-up"))("summary")
    assert (summary["problem_count"], summary["ending"]) == (2, "a: It gave 'no', which leads to 'abort'.")


def test_a_new_run_in_the_same_folder_replaces_the_old_one(serve):
    looping(2)
    ask = asker(serve("trace"))
    before = ask("summary")["version"]
    looping(4)
    assert ask("version")["version"] != before
    assert ask("summary")["visit_count"] == 5
