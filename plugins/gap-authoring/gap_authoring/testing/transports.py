"""What gap relies on in every container for cassettes."""

from __future__ import annotations

import random
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

import gap_codec as codec
from gap_core.replay import ReplayTransport

_HEADER = {"version": 2, "manifests": {"pack.verb": {"tags": ["é"]}}, "ending": None}


class ReplayTransportContract:
    """Subclass it as `TestSomething`, and set `transport`."""

    transport: ReplayTransport

    def test_its_name_is_a_suffix(self) -> None:
        assert Path(f"run{self.transport.name}").suffix == self.transport.name, "Write the name as '.abc'."

    def test_values_come_back_exactly(self) -> None:
        noise = np.random.default_rng(0)
        values = [
            [None, True, -0.0, float("nan"), 2**70, "é", b"\xff", (1, [2]), {3: "key"}],
            [np.float32(0.1), np.zeros((0, 3)), np.arange(6).reshape(2, 3).T],
            [noise.integers(0, 256, (240, 320, 3), np.uint8), noise.random((240, 320), np.float32)],
        ]
        records = [_record(value) for value in values]
        with self._written(records) as file, closing(self.transport.reader(file)) as reader:
            assert reader.header == _HEADER, "The header changed."
            assert len(reader) == len(records), "The number of records changed."
            for number, record in enumerate(records):
                assert codec.pack(reader.read(number)) == codec.pack(record), f"Record {number} changed."

    def test_it_holds_no_records_or_many_and_reads_them_in_any_order(self) -> None:
        for count in (0, 300):
            with (
                self._written(map(_record, range(count))) as file,
                closing(self.transport.reader(file)) as reader,
            ):
                order = random.Random(0).sample(range(count), count)
                assert len(reader) == count, "The number of records changed."
                assert [reader.read(number)["result"] for number in order] == order, "The order changed."

    def test_a_record_is_taken_as_it_was_and_each_read_is_fresh(self) -> None:
        def changing() -> Iterator[dict[str, Any]]:
            yield _record(array := np.zeros(10_000))
            array += 1

        with self._written(changing()) as file, closing(self.transport.reader(file)) as reader:
            assert not reader.read(0)["result"].any(), "The record was encoded after `write` returned."
            reader.read(0)["result"][:] = 1
            assert not reader.read(0)["result"].any(), "Two reads share one value."

    def test_a_file_that_is_not_whole_is_refused_as_it_opens(self) -> None:
        with self._written([_record(1)], finish=False) as file:
            unfinished = file.read_bytes()
        with self._written(map(_record, range(20))) as file:
            whole = file.read_bytes()
            cut = {f"cut to {size} bytes": whole[:size] for size in (0, 1, len(whole) // 2, len(whole) - 1)}
            for fault, content in {**cut, "unfinished": unfinished, "not a cassette": b"text " * 100}.items():
                file.write_bytes(content)
                opened = False
                with suppress(Exception), closing(self.transport.reader(file)):
                    opened = True
                assert not opened, f"It opened a file that is {fault}."

    def test_its_own_files_are_not_foreign(self) -> None:
        with self._written([_record(1)]) as file:
            assert not self.transport.is_foreign(file), "No recording could replace an earlier one."

    @contextmanager
    def _written(self, records: Iterable[dict[str, Any]], *, finish: bool = True) -> Iterator[Path]:
        with tempfile.TemporaryDirectory() as folder:
            (draft := Path(folder, "a draft é")).touch()
            with closing(self.transport.writer(draft)) as writer:
                for record in records:
                    writer.write(record)
                if finish:
                    writer.finish(dict(_HEADER))
            assert [*draft.parent.iterdir()] == [draft], "It wrote more than the one file."
            yield draft.rename(draft.with_name(f"run{self.transport.name}"))


def _record(result: Any) -> dict[str, Any]:
    return {"tool": "pack.verb", "at": "node@0", "arguments": {}, "result": result}
