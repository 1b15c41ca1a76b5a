"""Keeps a bus listening at its private sockets, whatever happens to their folders."""

import fcntl
import logging
import os
import socket
from contextlib import ExitStack, suppress
from pathlib import Path

import zmq

from nidplug.errors import LinkError
from nidplug.link.endpoints import PrivateSockets
from nidplug.link.folders import make_private

log = logging.getLogger(__name__)


class _Binding:
    """The sockets in one folder, and the lock that keeps a second engine from replacing them."""

    def __init__(self, place: PrivateSockets, folder: Path, ends: tuple[zmq.Socket[bytes], ...]) -> None:
        paths = place.paths(folder)
        make_private(folder)
        with ExitStack() as undo:
            lock_path = folder / f"{place.name}.lock"
            lock = os.open(lock_path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK, 0o644)
            undo.callback(os.close, lock)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise LinkError("another engine is listening there") from None
            self._files = {lock_path: os.fstat(lock)}
            if self._files[lock_path].st_nlink == 1:
                with suppress(PermissionError):  # the folder's next owner must be able to take it
                    os.fchmod(lock, 0o644)
            undo.callback(self._remove_files)
            for end, path in zip(ends, paths, strict=True):
                # In a folder that the user named, its permissions alone say who may connect.
                end.setsockopt(zmq.USE_FD, _listen(path, owner_only=place.folder is None))
                self._files[path] = path.lstat()
                end.bind(f"ipc://{path}")
                undo.callback(end.unbind, f"ipc://{path}")
            self.close = undo.pop_all().close

    def _is_ours(self, path: Path) -> bool:
        try:
            return os.path.samestat(path.lstat(), self._files[path])
        except OSError:
            return False

    def is_intact(self) -> bool:
        return all(map(self._is_ours, self._files))

    def _remove_files(self) -> None:
        for path in filter(self._is_ours, reversed(self._files)):
            with suppress(OSError):
                path.unlink()


def _listen(path: Path, owner_only: bool) -> int:
    """A listening socket's descriptor. ZeroMQ's own bind would leave its mode to the umask."""
    path.unlink(missing_ok=True)  # a killed engine's
    with socket.socket(socket.AF_UNIX) as listener:
        os.fchmod(listener.fileno(), 0o600)
        listener.bind(str(path))
        if not owner_only:
            path.chmod(0o666)
        listener.listen()
        listener.setblocking(False)
        return listener.detach()


class Listener:
    def __init__(
        self, place: PrivateSockets, incoming: zmq.Socket[bytes], outgoing: zmq.Socket[bytes]
    ) -> None:
        self._place, self._ends = place, (incoming, outgoing)
        self._bindings: dict[Path, _Binding] = {}
        self._problems: set[str] = set()

    def refresh(self) -> None:
        """Listen in every folder that has become usable, and again where a file has gone. Warns once."""
        folders = self._place.folders()
        for folder, binding in list(self._bindings.items()):
            if folder not in folders or not binding.is_intact():
                self._bindings.pop(folder).close()
        problems = set() if folders else {"this user has no home folder for its sockets; give --socket-dir"}
        for folder in folders:
            if folder in self._bindings:
                continue
            try:
                self._bindings[folder] = _Binding(self._place, folder, self._ends)
            except (LinkError, OSError) as error:
                problems.add(f"can't listen at {folder / self._place.name}: {error}")
            else:
                log.info("waiting for %s at %s", self._place.client, folder / self._place.name)
        for problem in problems - self._problems:
            log.warning("%s may not reach this engine: %s", self._place.client, problem)
        self._problems = problems

    def close(self) -> None:
        while self._bindings:
            self._bindings.popitem()[1].close()
