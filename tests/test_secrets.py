"""Credentials reach nothing that a run leaves behind, and all other data stays as it is."""

import dataclasses
import json
import logging
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from mcap.reader import make_reader

import gap
from gap.errors import ReplayMismatch
from gap.tools import tool
from gap_core.cli import cli
from gap_trace.reader import open_trace
from tests.graphs import call, ref, script, workflow, write

KEY, OTHER_KEY = "Zq7Lm2Xw9Rt4Vb8N", "Hd3Kp6Yc1Sf5Jg0U"
ONE_NODE = workflow({"work": call("t.work")})


@dataclasses.dataclass
class Login:
    user: str
    passphrase: str


FORMS = {
    "key": lambda key: {"clientSecret": key},
    "capitals": lambda key: {"env": {"PLANNER_KEY": key}},
    "bare key": lambda key: {"key": key},
    "pw": lambda key: {"user": "ada", "pw": key},
    "pass": lambda key: {"db_pass": key},
    "nested": lambda key: {"cells": [{"vision": ({"api_key": key},)}]},
    "under a key": lambda key: {"credentials": {"user": "ada", "value": key}},
    "list": lambda key: {"api_keys": [key]},
    "basic auth": lambda key: {"auth": ("ada", key)},
    "bytes": lambda key: {"secret_key": key.encode()},
    "header": lambda key: {"headers": {"X-Api-Key": key}},
    "bearer": lambda key: {"headers": {"Authorization": f"Bearer {key}"}},
    "header pairs": lambda key: [("Accept", "*/*"), ("X-Auth-Token", key)],
    "header line": lambda key: f"GET /grasps HTTP/1.1\r\nAuthorization: Bearer {key}\r\n",
    "header bytes": lambda key: f"GET /grasps HTTP/1.1\r\nAuthorization: Bearer {key}\r\n".encode(),
    "cookie": lambda key: {"Cookie": f"theme=dark; sid={key}"},
    "user info": lambda key: f"postgresql://cell:{key}@db.example/parts",
    "query": lambda key: f"https://maps.example/tiles?zoom=3&key={key}",
    "signed url": lambda key: f"https://bucket.example/scan.ply?X-Amz-Signature={key}&v=2",
    "flag": lambda key: f"uploader --retries 3 --api-key={key}",
    "flag and space": lambda key: f"uploader --password {key} scan.ply",
    "argv": lambda key: ["uploader", "--token", key, "scan.ply"],
    "assignment": lambda key: f"DB_PASSWORD={key} ./sync",
    "json text": lambda key: json.dumps({"refresh_token": key}),
    "json bytes": lambda key: json.dumps({"refresh_token": key}).encode(),
}


def run(work, serve=None, inputs=None, **options):
    """Run the local tool `work(ctx)`, which may call `serve` as the external tool `ext.serve`."""
    tools = [tool("t.work")(work), *([tool("ext.serve", external=True)(serve)] if serve else [])]
    return gap.execute(ONE_NODE, tools=tools, inputs=inputs, **{"trace": False, **options})


def left_behind():
    """The names and contents of all files, with cassettes decompressed."""
    parts = []
    for path in filter(Path.is_file, Path().rglob("*")):
        parts += bytes(path), path.read_bytes()
        if path.suffix == ".mcap":
            with path.open("rb") as file:
                parts += (message.data for *_, message in make_reader(file).iter_messages())
    return b"\n".join(parts).decode("latin-1")


def traced_output():
    trace = open_trace("trace")
    return trace.details(trace.visit("work@0")).output.data


@pytest.mark.parametrize("form", FORMS)
def test_a_credential_that_a_script_sends_is_in_no_file_log_or_error(form, caplog):
    def refuse(request):
        logging.getLogger("gap").warning("Sending %s", request)
        raise PermissionError(f"{request!r} was refused")

    result = run(
        lambda ctx: ctx.tool("ext.serve", request=FORMS[form](KEY)),
        refuse,
        trace=True,
        record="run.mcap",
        keep_failed=True,
    )
    assert Path("run.failed.mcap").exists() and result.trace_path
    for text in left_behind(), caplog.text, str(result.error):
        assert "<redacted>" in text and KEY not in text


@pytest.mark.parametrize("form", FORMS)
def test_a_credential_among_the_inputs_is_in_no_file_though_nothing_fails(form):
    graph = workflow({"work": call("ext.serve", request=ref("in.request"))})
    serve = tool("ext.serve", external=True)(lambda request: [request, f"Hello, {KEY}"])
    inputs = {"request": FORMS[form](KEY)}
    result = gap.execute(graph, tools=[serve], inputs=inputs, record="run.mcap")
    assert result.outputs["work"] == [inputs["request"], f"Hello, {KEY}"]
    assert "Hello, " in left_behind() and KEY not in left_behind()


@pytest.mark.parametrize("source", ["environment", "inputs", "workflow"])
@pytest.mark.parametrize("ending", ["return {'said': [key], key: 1}", "raise OSError('refused', key)"])
def test_a_given_credential_is_hidden_under_any_name_in_what_the_cli_prints_and_saves(
    source, ending, monkeypatch, tmp_path_factory
):
    argument = {"environment": None, "inputs": ref("in.planner_token"), "workflow": KEY}[source]
    code = f"""
        import os

        def run(ctx, vendor_token):
            key = vendor_token or os.environ["PLANNER_API_KEY"]
            {ending}
    """
    graph = workflow({"work": script("scripts/work.py", vendor_token=argument)})
    folder = write(tmp_path_factory.mktemp("workflow"), graph, work=code)
    if source == "environment":
        monkeypatch.setenv("PLANNER_API_KEY", KEY)
    flags = ["--inputs", f"planner_token={KEY}"] if source == "inputs" else []
    done = CliRunner().invoke(cli, ["run", str(folder), "--json", "--trace-dir", "trace", *flags])
    assert json.loads(done.stdout)["success"] == ending.startswith("return")
    for text in done.output, left_behind():
        assert "<redacted>" in text and KEY not in text


@pytest.mark.parametrize(
    ("line", "secret"),
    [
        (f"ctx.tool('ext.serve', token='{KEY}')", KEY),
        (f"VENDOR_KEY = '{KEY}'; ctx.tool('ext.serve', words=[VENDOR_KEY])", KEY),
        ("ctx.tool('ext.serve', password='marmalade')", "marmalade"),
    ],
)
def test_a_credential_that_is_written_in_a_script_is_in_no_file(line, secret, tmp_path_factory):
    graph = workflow({"work": script("scripts/work.py")})
    folder = write(tmp_path_factory.mktemp("workflow"), graph, work=f"def run(ctx): {line}")
    serve = tool("ext.serve", external=True)(lambda **given: 1)
    assert gap.execute(folder, tools=[serve], trace_dir="trace", record="run.mcap").success
    assert "def run" in left_behind() and secret not in left_behind()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PGPASSWORD", "hunter22"),
        ("DB_PASS", "hunter22"),
        ("ROBOT_PW", "hunter22"),
        ("NAS_PASS", KEY),
        ("SLACK_WEBHOOK_URL", f"https://hooks.example/services/T01/{KEY}"),
        ("CELL_TOKEN", "aaaa1111-2222-4333-8444-bbbbbb555555"),
    ],
)
def test_a_credential_in_the_environment_is_known_by_its_usual_names(name, value, monkeypatch):
    monkeypatch.setenv(name, value)
    run(lambda ctx: ["ada", value], trace=True, trace_dir="trace")
    assert traced_output() == ["ada", "<redacted>"]


@pytest.mark.parametrize("issued", [f"ghp_{KEY}", f"sk-{KEY}", f"eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{KEY}"])
def test_a_credential_in_an_issuers_format_needs_no_key(issued):
    run(lambda ctx: ctx.tool("ext.serve"), lambda: f"use {issued} today", trace=True, record="run.mcap")
    assert "use <redacted> today" in left_behind() and KEY not in left_behind()


def test_a_record_and_a_chained_exception_lose_their_credentials():
    def work(ctx):
        try:
            ctx.tool("ext.serve", login=Login("ada", KEY))
        except ValueError as error:
            raise RuntimeError("No login.") from error

    run(work, lambda login: int(login.passphrase), trace=True, record="run.mcap", keep_failed=True)
    assert "invalid literal" in left_behind() and KEY not in left_behind()


def test_a_given_credential_as_a_dicts_key_names_no_asset():
    result = run(lambda ctx: {KEY: np.zeros((4, 4, 3), "u1")}, inputs={"api_key": KEY}, trace=True)
    assert KEY in result.outputs["work"] and KEY not in left_behind()
    assert len(list(result.trace_path.rglob("*.png"))) == 1


def test_a_dicts_key_that_is_only_later_known_as_a_credential_names_no_asset():
    def work(ctx):
        ctx.tool("ext.serve", api_key=next(iter(ctx.tool("ext.serve"))))

    result = run(work, lambda api_key=None: {KEY: np.zeros((4, 4, 3), "u1")}, trace=True)
    assert list(result.trace_path.rglob("*.png")) and KEY not in left_behind()


@pytest.mark.parametrize("password", ["marmalade", 73914602])
def test_a_plain_password_is_hidden_under_its_key_and_in_messages(password):
    def refuse(password):
        raise PermissionError(f"{password} is wrong")

    options = {"trace": True, "record": "run.mcap", "keep_failed": True}
    error = run(lambda ctx: ctx.tool("ext.serve", password=password), refuse, **options).error
    assert "<redacted> is wrong" in str(error) and str(password) not in left_behind()


DATA = {
    "word": {"token": "green", "note": "the green token", "colours": ["green"]},
    "number": {"secret": 4711, "count": 4711, "text": "4711"},
    "bare token": {"token": "piece7b2c9d41", "seen": ["piece7b2c9d41"]},
    "pages": {"next_page_token": "CgVwYWdlMhAB7x", "url": "https://parts.example/?page_token=CgVwYWdlMhAB7x"},
    "other keys": {"action_token": "a81f3c07d2", "sort_key": "b92e4d18c3", "key": "c03f5e29b4"},
    "prose": {"text": "The password is on the label. Bearer of the token: nobody.", "has_secret": True},
    "status": {"auth": "not_required", "secret": "red_box", "credentials": "not-needed", "item": "red_box"},
    "digest": {"commit": "9fceb02d0ae598e95dc970b74767f19372d61af8", "max_tokens": 256},
}


@pytest.mark.parametrize("kind", DATA)
def test_data_is_traced_and_replayed_as_it_is_also_when_it_is_passed_on(kind):
    def work(ctx):
        return ctx.tool("ext.serve", **ctx.tool("ext.serve"))

    recorded = run(work, lambda **given: DATA[kind], record="run.mcap", trace=True, trace_dir="trace")
    assert traced_output() == DATA[kind] and "<redacted" not in left_behind()
    assert run(work, replay="run.mcap").outputs == recorded.outputs == {"work": DATA[kind]}


def test_a_word_that_is_also_a_password_is_data_elsewhere():
    def work(ctx):
        return ctx.tool("ext.serve", password="orange")

    seen = {"fruit": "orange", "labels": ["an orange cup"]}
    run(work, lambda password: seen, record="run.mcap", trace=True, trace_dir="trace")
    assert traced_output() == run(work, replay="run.mcap").outputs["work"] == seen


@pytest.mark.parametrize("form", FORMS)
def test_a_replay_with_another_credential_gives_what_a_live_run_with_it_would(form, monkeypatch):
    def sending(key):
        monkeypatch.setenv("PLANNER_API_KEY", key)
        return lambda ctx: ctx.tool("ext.serve", request=FORMS[form](key))

    assert run(sending(KEY), lambda request: [request, f"for {KEY}"], record="run.mcap").success
    assert KEY not in left_behind()
    for key in KEY, OTHER_KEY:
        assert run(sending(key), replay="run.mcap").outputs == {"work": [FORMS[form](key), f"for {key}"]}


@pytest.mark.parametrize("password", [KEY, "marmalade"])
def test_a_login_that_a_result_repeats_replays_with_its_user(password):
    graph = workflow({"work": call("ext.serve", auth=ref("in.auth"))})
    serve = tool("ext.serve", external=True)(lambda auth: {"auth": auth, "user": auth[0]})
    options = {"inputs": {"auth": ("cell_one", password)}, "tools": [serve]}
    recorded = gap.execute(graph, record="run.mcap", **options)
    assert "cell_one" in left_behind() and password not in left_behind()
    assert gap.execute(graph, replay="run.mcap", **options).outputs == recorded.outputs


@pytest.mark.parametrize("name", ["blue_cube", "wrist-cam", "camera01", "resnet50v2", "LeftCamera2"])
@pytest.mark.parametrize("key", ["token", "image_key", "key", "first_pass"])
def test_a_name_under_a_doubtful_key_is_recorded_and_compared(key, name, monkeypatch):
    def picking(name):
        return lambda ctx: ctx.tool("ext.serve", url=f"/pick?key={name}", **{key: name})

    monkeypatch.setenv("CAMERA_KEY", name)
    run(picking(name), lambda **given: given[key], record="run.mcap")
    monkeypatch.delenv("CAMERA_KEY")
    assert "<redacted" not in left_behind()
    assert run(picking(name), replay="run.mcap").outputs == {"work": name}
    assert isinstance(run(picking("red_cube"), replay="run.mcap").error, ReplayMismatch)


def test_a_tools_default_is_recorded_unless_it_is_a_credential():
    def serve(key="wrist_cam", token=KEY, password="marmalade"):
        return 1

    assert run(lambda ctx: ctx.tool("ext.serve"), serve, record="run.mcap").success
    assert KEY not in left_behind() and "marmalade" not in left_behind()
    changed = run(
        lambda ctx: ctx.tool("ext.serve"), lambda key="top_cam", token=KEY, password="": 1, replay="run.mcap"
    )
    assert "top_cam" in str(changed.error)


def test_a_session_that_a_service_issued_replays_and_the_call_around_it_is_compared():
    def fetching(part):
        def work(ctx):
            session = ctx.tool("ext.serve", url="/login")["access_token"]
            return ctx.tool("ext.serve", url=f"/{part}", headers={"Authorization": f"Bearer {session}"})

        return work

    run(
        fetching("bolt"), lambda url, headers=None: 3 if headers else {"access_token": KEY}, record="run.mcap"
    )
    assert KEY not in left_behind()
    assert run(fetching("bolt"), replay="run.mcap").outputs == {"work": 3}
    assert isinstance(run(fetching("nut"), replay="run.mcap").error, ReplayMismatch)


WORDS = st.sampled_from(["green", "token", "secret", "password", "left bin", "4711", ""])
PLAIN_DATA = st.recursive(
    WORDS | st.integers(-9, 10**9) | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=40)
@given(
    PLAIN_DATA, st.from_regex(r"[A-Z][0-9][A-Za-z0-9]{14,30}", fullmatch=True), st.sampled_from(list(FORMS))
)
def test_any_plain_result_replays_unchanged_beside_any_credential(data, key, form):
    def work(ctx):
        return ctx.tool("ext.serve", request=FORMS[form](key))["data"]

    assert run(work, lambda request: {"data": data, "echo": request}, record="run.mcap").success
    assert key not in left_behind()
    assert run(work, replay="run.mcap").outputs == {"work": data}
