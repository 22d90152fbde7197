import json
from pathlib import Path

from click.testing import CliRunner
from mcap.writer import Writer
from rosbags.typesys import Stores, get_typestore

from gap.jobs import (
    ContextBinding,
    JobFactory,
    JobManager,
    JobResult,
    JobSpec,
    Message,
    StateChange,
    open_source,
)
from gap_core.cli import cli
from tests.graphs import ref, script, workflow, write

POSE = ContextBinding("/pose", "pose")
INFO = ContextBinding("/info", "info")
JOB = "s:/cam"
ROS2 = get_typestore(Stores.ROS2_HUMBLE)


def command(*arguments):
    """Run `gap` in this process, for the tests that need no process of their own."""
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


class Probe:
    """A unit whose outputs are all that it holds. It raises any value that is an exception."""

    def __init__(self):
        self.context_calls, self.data, self.context = [], [], {}

    def set_context(self, values):
        self.context_calls.append(values)
        self.context.update(values)

    def accumulate(self, data):
        self.data.append(data)
        for value in data.values():
            if isinstance(value, BaseException):
                raise value

    def finalize(self):
        return {**self.context, **self.data[-1]}


class Rig:
    """A manager with the spec `s`, which keeps every event and every unit that it makes."""

    def __init__(self, *bindings, unit=Probe, live=False, reader=None, sources=("/cam",), others=(), **more):
        self.events, self.units = [], []
        more.setdefault("max_wait_s", None)  # A busy test machine must not make a job drop frames.

        def make():
            self.units.append(unit())
            return self.units[-1]

        factory = JobFactory([JobSpec("s", make, "frame", bindings, **more), *others])
        self.manager = JobManager(factory, reader, on_event=self.events.append, live=live)
        for source in sources:
            self.manager.schedule("s", source)

    def tick(self, time, /, **values):
        self.manager.process(Message(f"/{name}", time, value) for name, value in values.items())

    def status(self, job=JOB):
        return self.manager.status(job)

    def states(self, job=JOB):
        return [each.state for each in self.events if isinstance(each, StateChange) and each.job == job]

    def results(self, job=JOB):
        return [each for each in self.events if isinstance(each, JobResult) and each.job == job]

    def outputs(self, job=JOB):
        return [each.outputs for each in self.results(job)]


def play(path, *bindings, **options):
    rig = Rig(*bindings)
    rig.manager.run(open_source(path, **options))
    return rig


def make(store, kind, *fields):
    return store.types[kind.replace("/", "/msg/")](*fields)


def header(store, stamp=(1, 2)):
    fields = make(store, "builtin_interfaces/Time", *stamp), "cam"
    has_sequence_number = len(store.fielddefs["std_msgs/msg/Header"][1]) == 3
    return make(store, "std_msgs/Header", *((0, *fields) if has_sequence_number else fields))


def write_mcap(path, messages, encoding="json", **options):
    """Each message is (stream, seconds, value). Bytes are written as they are."""
    with Path(path).open("wb") as file:
        writer, channels = Writer(file, **options), {}
        writer.start()
        for stream, time, value in messages:
            if stream not in channels:
                channels[stream] = writer.register_channel(stream, encoding, 0)
            payload = value if isinstance(value, bytes) else json.dumps(value).encode()
            writer.add_message(channels[stream], round(time * 10**9), payload, 0)
        writer.finish()
    return path


def jobs_file(folder="."):
    """Write the workflow `shift`, and return the contents of a jobs file for it."""
    graph = workflow({"add": script("scripts/add.py", x=ref("in.frame"), by=ref("in.pose"))})
    write(
        Path(folder, "shift"), graph, add="def run(ctx, x, by):\n    print('hi')\n    return {'sum': x + by}"
    )
    context = [{"stream": "/pose", "input": "pose", "sources": ["/cam"]}]
    return {
        "specs": {"s": {"workflow": "shift", "primary": "frame", "context": context}},
        "jobs": [{"spec": "s", "source": "/cam"}],
    }
