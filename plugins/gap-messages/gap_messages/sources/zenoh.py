"""Live streams from Zenoh: `zenoh:` for this machine's router, or `zenoh:ENDPOINT,...`."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import closing

from gap_messages.message import Message
from gap_messages.sources import Wanted
from gap_messages.sources.push import PushSource
from gap_messages.zenoh_link import ZenohLink, keys_of, zenoh_config

logger = logging.getLogger("gap")


class ZenohSource:
    live = True

    def __init__(self, address: str) -> None:
        self.endpoints = [each.strip() for each in address.partition(":")[2].split(",") if each.strip()]
        zenoh_config(self.endpoints)
        self._inbox = PushSource()

    @property
    def seen(self) -> set[str]:
        return self._inbox.seen

    def batches(self, wanted: Wanted) -> Iterator[list[Message]]:
        streams = sorted(wanted.context) + sorted(wanted.data - wanted.context)
        for stream in streams:
            keys_of(stream)
        link, warned = None, False
        while link is None:
            try:
                link = ZenohLink(self.endpoints)
            except ConnectionError as fault:
                if not warned:
                    logger.warning("%s Waiting for one.", fault)
                warned = True
                if (batch := self._inbox.take()) is None:  # This waits a moment.
                    return
                yield batch
        with closing(link):
            for stream in streams:
                link.subscribe(stream, self._inbox.put, last_value=stream in wanted.context)
            yield from self._inbox.batches(wanted)

    def close(self) -> None:
        """End the source, from any thread."""
        self._inbox.close()
