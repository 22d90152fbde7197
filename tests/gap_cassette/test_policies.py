import numpy as np
import pytest

from gap_core.errors import ReplayExhausted, ReplayMismatch, ToolError
from tests.gap_cassette.helpers import SUFFIXES, record, replay
from tests.gap_cassette.test_arguments import SECRET, plain_bytes
from tests.gap_policy.test_policy import server  # noqa: F401 - a fixture


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_policys_answers_and_errors_replay_with_no_connection_and_no_key(server, suffix):  # noqa: F811
    def asking(*heights, api_key=None):
        def work(ctx):
            client, answers = ctx.policy_executor.client_for(server.url, api_key=api_key), []
            for height in heights:
                try:
                    answers.append(client.infer({"state": np.array([0, height])})["actions"].tolist())
                except ToolError as error:
                    answers.append(str(error))
            return [client.get_server_metadata(), *answers]

        return work

    server.answer = lambda seen: {"actions": seen["state"] * 2} if seen["state"][1] else "too low"
    live = record(asking(0.25, 0, api_key=SECRET), path := f"run{suffix}").outputs["work"]
    assert live[:2] == [{"model": "test"}, [0, 0.5]] and "too low" in live[2]
    assert SECRET.encode() not in plain_bytes(path)
    connections = len(server.connections)

    assert replay(asking(0.25, 0), path).outputs["work"] == live
    assert "observation.state[1] = 0.255" in str(replay(asking(0.255, 0), path).error)
    assert isinstance(replay(asking(0.25, 0, 1), path).error, ReplayMismatch | ReplayExhausted)
    assert len(server.connections) == connections
