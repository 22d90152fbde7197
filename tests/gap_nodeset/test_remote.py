import signal
import socket
import ssl
import subprocess
import threading
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest

from gap_core.errors import BadInput, TaskCancelled, ToolError
from gap_core.tools import tool
from gap_nodeset.protocol.tls import make_key
from tests.gap_nodeset.helpers import PACK, Caller, Notes, command, ends, fifo, serving
from tests.graphs import WAIT_S


@pytest.fixture(scope="module")
def key_file(tmp_path_factory):
    return tmp_path_factory.mktemp("keys") / "new" / "nodeset.key"


@pytest.fixture(scope="module")
def address(key_file):
    with serving(key_file) as (_, address):
        yield address


def port_of(address):
    return int(address.rpartition(":")[2])


def test_the_server_stays_on_this_machine_and_makes_a_private_key(address, key_file):
    assert address.startswith("tcp://127.0.0.1:")
    assert key_file.stat().st_mode & 0o777 == 0o600


def test_a_holder_of_the_key_is_served(address, key_file, monkeypatch):
    monkeypatch.setenv("GAP_NODESET_KEY_FILE", str(key_file))
    depth = np.random.default_rng(0).random((480, 640))
    with Caller(address) as served:
        assert np.array_equal(served("p.echo", value=depth), depth)
        assert served("p.relay", name="p.add", arguments={"a": 4}) == {"total": 5}
        started, stopped = fifo("started"), fifo("stopped")
        waiting = served.later("p.wait", started=str(started), stopped=str(stopped))
        started.read_text()
        served.executor.cancel()
        assert isinstance(waiting.exception(WAIT_S), TaskCancelled)
        assert stopped.read_text() == "cancelled"


def test_output_reaches_the_trace_once_without_any_clients_secrets(address, key_file):
    nodeset, notes, others_notes = f"{address},key_file={key_file}", Notes(), Notes()
    said = "héllo <redacted>\nfrom C, with no end \ufffd"
    with Caller(nodeset, plugins=[notes]) as served, Caller(nodeset, plugins=[others_notes]) as other:
        started, release = fifo("started"), fifo("release")
        blocked = {"started": str(started), "release": str(release)}
        two_calls = other.later("p.relay", name="p.block", arguments=blocked)
        started.read_text()
        served("p.say", text="héllo", api_key="hunter22")
        release.write_text("go")
        two_calls.result(WAIT_S)
    assert notes.text == others_notes.text == said


def test_a_client_that_reads_nothing_holds_up_no_other(key_file):
    asked, release, notes = threading.Event(), threading.Event(), Notes()

    @tool("here.stall")
    def stall():
        asked.set()
        release.wait()

    with serving(key_file, stderr=subprocess.DEVNULL) as (_, address):
        nodeset = f"{address},key_file={key_file}"
        with Caller(nodeset, tools=[stall], plugins=[notes]) as stalled, Caller(nodeset) as other:
            waiting = stalled.later("p.relay", name="here.stall", arguments={})
            try:
                assert asked.wait(WAIT_S)
                other.later("p.shout", lines=3000).result(WAIT_S)
            finally:
                release.set()
            waiting.result(WAIT_S)
    assert "this client fell behind" in notes.text


def test_a_secret_that_a_pack_asks_its_client_for_stays_out_of_the_output(key_file, capfd):
    vault = tool("here.vault")(lambda: {"access_token": "hunter22"})
    with serving(key_file) as (_, address), Caller(f"{address},key_file={key_file}", tools=[vault]) as served:
        served("p.show", name="here.vault")
    assert "{'access_token': '<redacted>'}" in capfd.readouterr().err


def test_a_crash_of_the_pack_is_explained_and_the_next_run_is_served(address, key_file):
    with Caller(f"{address},key_file={key_file}") as served:
        before = served("p.pid")
        with pytest.raises(ToolError, match=r"(?s)killed by signal 9.*CUDA error: device lost"):
            served("p.crash", log=str(Path("log").absolute()), signal=int(signal.SIGKILL))
        assert served("p.pid") != before


def test_a_hung_call_times_out_however_much_it_prints(key_file):
    notes = Notes()
    with (
        serving(key_file) as (_, address),
        Caller(f"{address},key_file={key_file},timeout_s=0.5", plugins=[notes]) as served,
        pytest.raises(ToolError, match="no answer within"),
    ):
        served("p.chatter")
    assert "still here" in notes.text


def test_ctrl_c_ends_the_server_and_its_pack(key_file):
    with serving(key_file) as (process, address), Caller(f"{address},key_file={key_file}") as served:
        pid = served("p.pid")
        process.send_signal(signal.SIGINT)
        assert process.wait(WAIT_S) == 130 and ends(pid)


def test_a_pack_that_does_not_load_is_bad_input(key_file):
    done = command("nodeset", "serve", "geometri", "--port", 0, "--key-file", key_file)
    assert done.exit_code == 2 and done.stderr.count("Did you mean 'geometry'") == 1


def test_a_key_saved_on_windows_works(address, key_file):
    Path("copy").touch(0o600)
    Path("copy").write_text(key_file.read_text(), "utf-8-sig", newline="\r\n")
    with Caller(f"{address},key_file=copy") as served:
        assert served("p.add", a=1) == {"total": 2}


def test_a_wrong_missing_or_exposed_key_is_named(address):
    with pytest.raises(BadInput, match=r"Cannot read the nodeset key .*other"):
        Caller(f"{address},key_file=other")
    make_key(Path("other"))
    with pytest.raises(BadInput, match="does not hold the key in"):
        Caller(f"{address},key_file=other")
    Path("other").chmod(0o644)
    with pytest.raises(BadInput, match="chmod 600"):
        Caller(f"{address},key_file=other")
    Path("other").write_text("hunter22")
    with pytest.raises(BadInput, match="is not a nodeset key") as caught:
        Caller(f"{address},key_file=other")
    assert "hunter22" not in str(caught.value)


@pytest.mark.parametrize("own_key", [False, True])
def test_a_client_without_the_key_is_not_even_greeted(address, own_key):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if own_key:
        make_key(Path("own"))
        context.load_cert_chain("own")
    connection, received = socket.create_connection(("127.0.0.1", port_of(address)), WAIT_S), b""
    with suppress(ssl.SSLError, ConnectionError), context.wrap_socket(connection) as secured:
        received = secured.recv(100)
    assert received == b""


def test_traffic_is_encrypted(address, key_file):
    seen = bytearray()

    def copy(source, target):
        with suppress(OSError), closing(source):
            while data := source.recv(1 << 16):
                seen.extend(data)
                target.sendall(data)

    def tap(listener):
        ends = listener.accept()[0], socket.create_connection(("127.0.0.1", port_of(address)))
        threading.Thread(target=copy, args=ends[::-1], daemon=True).start()
        copy(*ends)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=tap, args=[listener], daemon=True).start()
        with Caller(f"tcp://127.0.0.1:{listener.getsockname()[1]},key_file={key_file}") as served:
            assert served("p.echo", value="plain words" * 500) == "plain words" * 500
    assert len(seen) > 11_000 and b"plain words" not in seen and b"p.echo" not in seen


def test_a_call_to_a_server_that_dies_fails_and_is_not_sent_to_its_successor(key_file):
    started = fifo("started")
    with serving(key_file) as (process, address), Caller(f"{address},key_file={key_file}") as served:
        waiting = served.later("p.block", started=str(started), release=str(fifo("release")))
        started.read_text()
        process.kill()
        process.wait()
        assert isinstance(waiting.exception(WAIT_S), ToolError)
        with pytest.raises(ToolError, match="cannot be reached"):
            served("p.touch", path="touched")
        with serving(key_file, port_of(address)):
            assert served("p.thread") is True  # Behind either earlier call, had it been sent again.
    assert not Path("touched").exists()


def test_a_port_that_is_taken_is_bad_input(address, key_file):
    done = command("nodeset", "serve", PACK, "--port", port_of(address), "--key-file", key_file)
    assert done.exit_code == 2 and "Choose another --host or --port" in done.stderr
