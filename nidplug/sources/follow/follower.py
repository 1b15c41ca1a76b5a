"""Follows a log, or a folder of logs, through every kind of rotation. No flow is lost or read twice."""

import io
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from nidplug.base.compression import READ_ERRORS, damage, decompressed
from nidplug.errors import InputError
from nidplug.flows import Flows
from nidplug.sources.follow.feed import IDLE_SECONDS, PATIENCE, Feed
from nidplug.sources.follow.followed import Followed, identify
from nidplug.sources.follow.rotations import live_logs, with_rotations
from nidplug.sources.interleave import Interleaved
from nidplug.sources.logs.eve import EveParser
from nidplug.sources.logs.folders import flow_logs_in
from nidplug.sources.logs.other_kinds import refuse_other_kinds
from nidplug.sources.logs.writers import by_writer, is_thread, writer_in_name
from nidplug.sources.reading import Reading

_GRACE_SECONDS = 60.0  # a writer may go on in a moved file until it is told to reopen
_OWN_START = re.compile(rb'\xef\xbb\xbf|#sep|#fields|\{"(ts|timestamp|_|@)|[^\n"]*orig_h')
_MOST_OPEN, _MOST_OPEN_BESIDE = 64, 16
_MOST_GONE = 2000


class _Busy(Exception):
    """A copy of the log is being read, as another writer's."""


class Follower:
    def __init__(
        self,
        path: Path,
        reading: Reading,
        files: Callable[[], list[Path]] | None = None,
        beside: bool = False,
    ) -> None:
        """`files` lists the logs to follow if the path is a folder. If `beside`, they are side logs."""
        self.path, self._reading, self._beside = path, reading, beside
        self._files = files or partial(flow_logs_in, path)
        self._most_open = _MOST_OPEN_BESIDE if beside else _MOST_OPEN
        self._logs: dict[str, Followed] = {}
        self._passed_over: set[str] = set()
        self._seen: dict[Path, tuple[tuple[int, int, int], str | None]] = {}
        self._open: dict[str, Followed] = {}
        self._fresh = True
        self._live: set[Path] | None = None
        """If the path is a file's, the logs that are not its older rotations."""
        self._merging = Interleaved([])
        self._busy: set[str] = set()
        """The logs that are being read, side by side."""
        self.listing_seconds = 0.0

    def _candidates(self) -> list[Path]:
        if os.path.isdir(self.path):
            self._live = None
            return self._files()
        self._live = set(live_logs(self.path))
        return with_rotations(self.path)

    def _merged(
        self, paths: Iterable[Path], read: Callable[[Path], Iterator[list[Flows]]]
    ) -> Iterator[list[Flows]]:
        """One writer's files are read in turn, and those of several are merged by time."""
        writers = [chain.from_iterable(map(read, own)) for own in by_writer(paths)]
        if len(writers) < 2:
            return chain(*writers)
        self._merging = Interleaved(writers)
        return self._merging

    def poll(self, search: bool = True) -> Iterator[list[Flows]]:
        """All that is new. Without `search`, only in the files that are open."""
        by_name: dict[Path, list[str]] = {}
        for identity, log in self._open.items():
            assert log.stream is not None
            by_name.setdefault(Path(log.stream.name), []).append(identity)

        def read_on(path: Path) -> Iterator[list[Flows]]:
            nonlocal search
            for identity in by_name[path]:
                log = self._open[identity]
                assert log.stream is not None
                if log.continues_in(log.stream):
                    yield from log.read(log.stream)
                else:
                    search = True
                if time.monotonic() - log.feed.fed_at > IDLE_SECONDS and (held := list(log.feed.flush())):
                    yield held
                if time.monotonic() - log.feed.fed_at > _GRACE_SECONDS:
                    yield from self._let_go(identity)

        yield from self._merged(by_name, read_on)
        # A side log that isn't open may still have the names of the flows that are read next.
        if search or (self._beside and not self._open):
            yield from self._search()
            self._tell_if_threads_lack_flows()

    def _tell_if_threads_lack_flows(self) -> None:
        feeds = [log.feed for log in self._open.values() if is_thread(Path(log.feed.name))]
        if sum(feed.barren for feed in feeds) >= PATIENCE and not (
            self._beside or any(log.feed.has_flows for log in self._logs.values())
        ):
            self._reading.warn(
                f"threads {self.path}", f"no flows so far: {self.path}: {EveParser.without_flows}"
            )

    def _let_go(self, identity: str) -> Iterator[list[Flows]]:
        log = self._open.pop(identity)
        assert log.stream is not None
        log.stream.close()
        log.stream = None
        present = any(known == identity for _, known in self._seen.values())
        yield list(log.feed.flush() if present else log.feed.close())

    def _search(self) -> Iterator[list[Flows]]:
        started, stamps = time.monotonic(), {}
        for path in self._candidates():
            with suppress(OSError):
                status = path.stat()
                stamps[path] = status.st_ino, status.st_size, status.st_mtime_ns
        self.listing_seconds = time.monotonic() - started
        self._seen = {path: self._seen.get(path, ((0, 0, 0), None)) for path in stamps}
        changed = [path for path, stamp in stamps.items() if stamp != self._seen[path][0]]
        yield from self._merged(changed, lambda path: self._catch_up(path, stamps[path]))
        self._fresh = False
        present = {identity for _, identity in self._seen.values()} | self._open.keys()
        for identity in [identity for identity in self._logs if identity not in present][:-_MOST_GONE]:
            del self._logs[identity]

    def _catch_up(self, path: Path, stamp: tuple[int, int, int]) -> Iterator[list[Flows]]:
        self._seen[path] = (0, 0, 0), self._seen[path][1]  # until it has been read to its end
        try:
            yield from self._visit(path)
        except (FileNotFoundError, _Busy):
            return  # it is found again, under its next name if it was rotated just now
        except InputError as error:
            self._reading.skip("not following", str(error))
        except READ_ERRORS as error:
            self._reading.skip(str(path), f"can't be read: {damage(error)}")
        self._seen[path] = stamp, self._seen[path][1]

    def _visit(self, path: Path) -> Iterator[list[Flows]]:
        if path.exists() and not path.is_file():
            raise InputError(
                f"{path}: only files can be followed; pipe a stream into `nidplug run --watch -`"
            )
        raw, taken = path.open("rb"), None
        try:
            if len(raw.peek(4)) < 4:  # an archive in the making, perhaps, and too early to tell
                return
            text = decompressed(raw)
            if (found := identify(text, str(path))) is None:
                if text is raw:
                    raw.seek(0)
                    refuse_other_kinds(raw, str(path))
                return
            identity, start = found
            if self._live and path in self._live and is_thread(path):
                self._passed_over.discard(identity)  # it may have been taken for a rotation
            elif self._fresh and self._live and path not in self._live:
                self._passed_over.add(identity)  # rotated before anyone asked to follow
            if identity in self._passed_over:
                return
            if identity in self._busy:
                raise _Busy
            self._busy.add(taken := identity)
            identity, log, stream = self._resume(identity, start, raw, path)
            self._seen[path] = self._seen[path][0], identity
            if stream is None:
                return
            quiet = time.time() - os.fstat(raw.fileno()).st_mtime > _GRACE_SECONDS
            yield from log.read(stream)
            if log.stream is not None:
                return
            if stream is raw and not quiet:
                log.stream, self._open[identity] = raw, log
                idle = next((other for other in self._open if other.rstrip("+") not in self._busy), None)
                if len(self._open) > self._most_open and idle:
                    yield from self._let_go(idle)
                return
            yield list(log.feed.flush())
            if quiet:
                self._say_what_is_left(log, stream, path)
        finally:
            self._busy -= {taken}
            if not any(log.stream is raw for log in self._open.values()):
                raw.close()

    def _say_what_is_left(self, log: Followed, stream: io.BufferedReader, path: Path) -> None:
        stream.read1(1)  # raises if an archive is cut short
        if log.feed.lines.tail:
            place = f"{path}:{log.feed.lines.number}"
            self._reading.skip(place, "the line has no end yet, and waits for one")

    def _resume(
        self, identity: str, start: int, raw: io.BufferedReader, path: Path
    ) -> tuple[str, Followed, io.BufferedReader | None]:
        """The log, and the file's stream at the log's offset; None if the file has nothing new."""
        while True:
            if identity not in self._logs:
                self._logs[identity] = Followed(Feed(str(path), self._reading, self._beside), start)
            raw.seek(0)
            stream, log = decompressed(raw), self._logs[identity]
            if (continues := log.continues_in(stream)) is not False:
                break
            identity += "+"  # another log with the same first row, such as an edited copy
        if not log.overlap and not _OWN_START.match(stream.peek(1024)):
            # By then the log before may have been rotated, so it is known by the start of its name.
            folder_and_stem = str(path.with_name(path.name.partition(".")[0]))
            kin = (other.feed for other in reversed(self._logs.values()) if other is not log)
            own = (feed for feed in kin if writer_in_name(Path(feed.name).name) == writer_in_name(path.name))
            if before := next((feed for feed in own if feed.name.startswith(folder_and_stem)), None):
                log.feed.succeed(before)
        return identity, log, stream if continues else None

    def flush(self) -> Iterator[Flows]:
        yield from self._merging.release()
        held = [batches for log in self._logs.values() if (batches := list(log.feed.flush()))]
        yield from chain.from_iterable(Interleaved(iter([batches]) for batches in held))

    def close(self) -> None:
        for log in self._open.values():
            assert log.stream is not None
            log.stream.close()

    def state(self) -> dict[str, Any]:
        """Right at any yield of `poll`, after a flush."""
        return {
            "logs": {identity: log.state() for identity, log in self._logs.items()},
            "passed_over": sorted(self._passed_over),
            "files": {str(path): [stamp, identity] for path, (stamp, identity) in self._seen.items()},
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._fresh, self._passed_over = False, set(state["passed_over"])
        self._seen = {
            Path(path): (tuple(stamp), identity) for path, (stamp, identity) in state["files"].items()
        }
        for identity, saved in state["logs"].items():
            feed = Feed(saved["feed"]["name"], self._reading, self._beside)
            feed.restore(saved["feed"])
            self._logs[identity] = Followed(feed, int(saved["offset"]), bytes.fromhex(saved["overlap"]))
