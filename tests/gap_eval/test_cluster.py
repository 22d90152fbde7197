"""A real scheduler and real worker processes, all on 127.0.0.1."""

import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import dask
import pytest
from distributed import Client, LocalCluster

from gap_core.errors import BadInput
from tests.gap_eval.dice import ACT, command, errors, game, gone, play, stalled, start, until


class Cluster:
    def __init__(self, stack, tmp_path_factory):
        self.stack, self.new_folder = stack, lambda: tmp_path_factory.mktemp("worker")
        local = LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0")
        self.scheduler, self.address = stack.enter_context(local).scheduler, local.scheduler_address
        self.workers = {}

    def add_worker(self):
        options = "--host 127.0.0.1 --dashboard-address 127.0.0.1:0 --no-dashboard --no-nanny --nthreads 1 --local-directory ."
        worker = subprocess.Popen(
            [sys.executable, "-m", "distributed.cli.dask_worker", self.address, *options.split()],
            cwd=self.new_folder(),
        )
        self.stack.enter_context(worker)
        self.stack.callback(worker.kill)
        self.workers[worker.pid] = worker


@pytest.fixture
def cluster(tmp_path_factory):
    with ExitStack() as stack:
        yield Cluster(stack, tmp_path_factory)


def test_one_process_two_and_a_cluster_that_loses_a_worker_give_the_same_outcomes(cluster, tmp_path):
    cluster.add_worker()
    cluster.add_worker()
    game(
        act=ACT.replace(
            "    visits.append", "    assert open('data/table.txt').read() == 'sent'\n    visits.append"
        )
    )
    for name, text in ("scenes/shifted.dice", "100"), ("data/table.txt", "sent"):
        Path(name).parent.mkdir()
        Path(name).write_text(text)
    marker = tmp_path / "stalled"
    fates = {101: "raise", 103: "segfault", 105: "stall", 108: "miss", 110: "raise", "stalled": str(marker)}

    def outcomes(**options):
        evaluation = play(fates, range(12), sim="scenes/shifted.dice", send="data", **options)
        return evaluation, [(o.case, o.failure, o.command) for o in evaluation.outcomes]

    def remove_the_originals(progress):
        for folder in "game", "scenes", "data":
            shutil.rmtree(folder, ignore_errors=True)

    marker.touch()
    one, expected = outcomes(processes=1)
    assert [error for error in errors(one) if error] == [
        "ValueError",
        "Crashed",
        "False -> abort",
        "ValueError",
    ]
    assert outcomes(processes=2)[1] == expected
    marker.unlink()

    until(lambda: len(cluster.scheduler.workers) == 2)
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(
            outcomes, processes=None, cluster=cluster.address, on_progress=remove_the_originals
        )
        worker, episode = stalled(marker)
        cluster.workers[worker].kill()
        remote, found = running.result()
    assert found == expected
    assert len(cluster.scheduler.workers) == 1 and gone(episode)
    assert "bad roll 110" in (remote.folder / "failures/seed_10/dag_trace.json").read_text()
    until(lambda: not any("gap" in name for name in cluster.scheduler.worker_plugins))


def test_an_episode_that_dask_gives_up_on_goes_to_a_late_worker_and_a_killed_client_leaves_nothing(
    cluster, tmp_path
):
    cluster.scheduler.allowed_failures = 0
    fates = {"0": "stall", "stalled": str(tmp_path / "stalled")}
    with start(*command(fates, "0", "--cluster", cluster.address)) as client:
        assert "has no workers" in client.stderr.readline()
        cluster.add_worker()
        first, _ = stalled("stalled")
        cluster.workers[first].kill()
        Path("stalled").unlink()
        cluster.add_worker()
        _, episode = stalled("stalled")
    until(lambda: gone(episode))
    with Client(cluster.address, set_as_default=False) as other:
        assert other.submit(abs, -1).result() == 1
    assert [
        name for name in (*cluster.scheduler.plugins, *cluster.scheduler.worker_plugins) if "gap" in name
    ] == []


def test_an_address_with_no_scheduler_is_refused():
    with socket.socket() as unused, dask.config.set({"distributed.comm.timeouts.connect": "100ms"}):
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(BadInput, match="Cannot reach a Dask scheduler"):
            play({}, [0], processes=None, cluster=f"127.0.0.1:{unused.getsockname()[1]}")
