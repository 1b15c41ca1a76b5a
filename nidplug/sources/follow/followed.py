"""One log that may still grow. It is known by its first row, whether renamed, copied or compressed."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from nidplug.base.compression import read_some
from nidplug.flows import Flows
from nidplug.sources.follow.feed import Feed
from nidplug.sources.logs.blocks import BLOCK_BYTES, ROW, identity_of
from nidplug.sources.logs.other_kinds import skip_zeros

_OVERLAP = 256


def identify(stream: io.BufferedReader, name: str = "the file") -> tuple[str, int] | None:
    """A log's identity and where its text starts, or None while it has no whole row."""
    try:
        hole = skip_zeros(stream, name)
    except EOFError:
        return None
    text = read_some(stream, 1 << 16)
    text += read_some(stream, 1 << 20 if not ROW.search(text) else 1 << 12)
    return (identity, hole) if (identity := identity_of(text)) else None


@dataclass
class Followed:
    feed: Feed
    offset: int
    overlap: bytes = b""
    """The bytes before the offset. A file that has others there is not this log."""
    stream: io.BufferedReader | None = field(default=None, repr=False)
    """Kept open, so that the log is read to its end even if it is moved out of sight."""

    def continues_in(self, stream: io.BufferedReader) -> bool | None:
        """None if the stream is too short to tell, as a copy in the making is. Leaves it at the offset."""
        try:
            if stream.seekable():
                stream.seek(self.offset - len(self.overlap))
            else:
                for left in range(self.offset - len(self.overlap), 0, -BLOCK_BYTES):
                    read_some(stream, min(left, BLOCK_BYTES))
        except EOFError:
            return None
        found = read_some(stream, len(self.overlap))
        return None if len(found) < len(self.overlap) else found == self.overlap

    def read(self, stream: io.BufferedReader) -> Iterator[list[Flows]]:
        """From the stream's position, which must be the offset. At each yield, `state` is up to date."""
        while data := read_some(stream, BLOCK_BYTES):
            self.offset, self.overlap = self.offset + len(data), (self.overlap + data)[-_OVERLAP:]
            yield list(self.feed.take(data))

    def state(self) -> dict[str, Any]:
        return {"offset": self.offset, "overlap": self.overlap.hex(), "feed": self.feed.state()}
