"""The values in lines of JSON as columns of text, by dotted path.

Arrow's reader needs one type and one nesting for each key, and can't give an object's text. Exports have neither.
"""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nidplug.base.arrays import from_numpy, string_buffers, to_numpy
from nidplug.base.jit import inlined, kernel
from nidplug.base.padded import step_digest
from nidplug.sources.logs.json_text import MAX_NESTING

_LONGEST_PATH = 200
_ROW, _PATH, _PARENT, _KEY, _KEY_END, _START, _END = range(7)  # of a member
_A_VALUE, _A_KEY, _A_COLON, _A_COMMA = range(4)  # what comes next
_QUOTE, _BACKSLASH, _COMMA, _COLON, _DOT, _SPACE = b'"\\,:. '
_OPEN, _CLOSE, _OPEN_LIST, _CLOSE_LIST = b"{}[]"
_ESCAPED = np.arange(256, dtype=np.uint8)
_ESCAPED[list(b"bfnrt")] = list(b"\b\f\n\r\t")

Bytes = NDArray[np.uint8]
Members = NDArray[np.int64]


@inlined
def _end_of_value(data: Bytes, at: int, stop: int) -> int:
    """Of a string, a number or a word. Past `stop` if a string is not closed."""
    if data[at] == _QUOTE:
        at += 1
        while at < stop and data[at] != _QUOTE:
            at += 2 if data[at] == _BACKSLASH else 1
        return at + 1
    while at < stop and data[at] > _SPACE and data[at] != _COMMA and data[at] | 32 != _CLOSE:
        at += 1
    return at


@kernel
def _scan(offsets: NDArray[np.int32], data: Bytes, members: Members, sound: NDArray[np.bool_]) -> int:
    """Lists the members of each sound line, and returns their count. A list's items all have its path."""
    keys = np.zeros((MAX_NESTING + 2, _START), np.int64)  # at each depth, the key in force
    objects = np.zeros(
        MAX_NESTING + 2, np.int64
    )  # and the member that is open there; -1 at the top, -2 for a list
    count = 0
    for row in range(len(sound)):
        at, stop, first, depth, due = int(offsets[row]), int(offsets[row + 1]), count, 0, _A_VALUE
        while at < stop and depth <= MAX_NESTING:
            byte, end = data[at], at + 1
            if byte <= _SPACE:
                pass
            elif depth == 0:
                if byte != _OPEN or due != _A_VALUE:
                    break
                depth, objects[1], due = 1, -1, _A_KEY
            elif byte | 32 == _CLOSE:
                is_list = objects[depth] == -2
                if is_list != (byte == _CLOSE_LIST) or due == _A_COLON or (due == _A_VALUE and not is_list):
                    break
                if objects[depth] >= 0:
                    members[objects[depth], _END] = end
                depth, due = depth - 1, _A_COMMA
            elif byte == _COMMA and due == _A_COMMA:
                due = _A_VALUE if objects[depth] == -2 else _A_KEY
            elif byte == _COLON and due == _A_COLON:
                due = _A_VALUE
            elif byte == _QUOTE and due == _A_KEY:
                end, due = _end_of_value(data, at, stop), _A_COLON
                path = step_digest(keys[depth - 1, _PATH], _DOT) if depth > 1 else 0
                for place in range(at + 1, min(end - 1, stop)):
                    path = step_digest(path, data[place])
                keys[depth, _ROW], keys[depth, _PATH], keys[depth, _PARENT] = row, path, objects[depth]
                keys[depth, _KEY], keys[depth, _KEY_END] = at + 1, end - 1
            elif due != _A_VALUE or byte == _COMMA:
                break
            elif byte == _OPEN_LIST:
                depth += 1
                objects[depth] = -2
                for part in range(_START):
                    keys[depth, part] = keys[depth - 1, part]
            else:
                for part in range(_START):
                    members[count, part] = keys[depth, part]
                if byte == _OPEN:
                    members[count, _PATH] ^= 1  # apart from the plain values of that path
                    depth, due = depth + 1, _A_KEY
                    objects[depth] = count
                else:
                    end, due = _end_of_value(data, at, stop), _A_COMMA
                members[count, _START], members[count, _END] = at, end
                count += byte != ord("n")  # null
            at = end
        sound[row] = at == stop and depth == 0 and due == _A_COMMA
        if not sound[row]:
            count = first
    return count


@inlined
def _unescape(data: Bytes, at: int, stop: int, out: Bytes, size: int) -> int:
    while at < stop:
        if data[at] != _BACKSLASH:
            out[size], at, size = data[at], at + 1, size + 1
        elif data[at + 1] != ord("u") or at + 6 > stop:
            out[size], at, size = _ESCAPED[data[at + 1]], at + 2, size + 1
        else:
            code = 0
            for place in range(at + 2, at + 6):
                code = code << 4 | ((data[place] & 15) + 9 * (data[place] >> 6)) & 15
            code = 0xFFFD if code >> 11 == 0x1B else code  # half a surrogate pair
            more = 0 if code < 0x80 else 1 if code < 0x800 else 2
            out[size] = code >> 6 * more | (0, 0xC0, 0xE0)[more]
            for place in range(more):
                out[size + 1 + place] = 0x80 | code >> 6 * (more - 1 - place) & 63
            at, size = at + 6, size + 1 + more
    return size


@kernel
def _gather(data: Bytes, members: Members, ends: NDArray[np.int32], out: Bytes) -> None:
    """Each row's values, with commas between them. `ends` is left alone for a row with none."""
    size = 0
    for at in range(len(members)):
        row, start, stop = members[at, _ROW], members[at, _START], members[at, _END]
        if at and row == members[at - 1, _ROW]:
            out[size], size = _COMMA, size + 1
        if data[start] == _QUOTE:
            size = _unescape(data, start + 1, stop - 1, out, size)
        else:
            for place in range(start, stop):
                out[size], size = data[place], size + 1
        ends[row] = size


class JsonMembers:
    def __init__(self, lines: pa.Array) -> None:
        offsets, self._data = string_buffers(lines)
        self.sound = np.zeros(len(lines), np.bool_)
        """Which lines hold one whole object."""
        members = np.empty(
            (len(self._data) // 2 + 1, _END + 1), np.int64
        )  # pages that stay unused cost nothing
        self._members = members[: _scan(offsets, self._data, members, self.sound)]
        self._codes = to_numpy(from_numpy(self._members[:, _PATH]).dictionary_encode().indices, np.int32)
        self._values: dict[str, int] = {}
        self.objects: dict[str, int] = {}
        paths: list[str] = []
        firsts = np.flatnonzero(np.diff(np.maximum.accumulate(self._codes), prepend=-1))
        for code, (_, _, parent, key, key_end, start, _) in enumerate(self._members[firsts].tolist()):
            name = self._data[key:key_end].tobytes().decode(errors="replace")
            paths.append((f"{paths[self._codes[parent]]}.{name}" if parent >= 0 else name)[:_LONGEST_PATH])
            (self.objects if self._data[start] == _OPEN else self._values)[paths[-1]] = code
        self.names = tuple(self._values)
        """The paths of all but objects."""

    def _text(self, members: Members, rows: int) -> pa.Array:
        ends, given = np.zeros(rows + 1, np.int32), np.zeros(rows, np.bool_)
        out = np.empty(int((members[:, _END] - members[:, _START] + 1).sum()), np.uint8)
        _gather(self._data, members, ends[1:], out)
        given[members[:, _ROW]] = True
        buffers = np.packbits(given, bitorder="little"), np.maximum.accumulate(ends), out
        return pa.Array.from_buffers(pa.binary(), rows, list(map(pa.py_buffer, buffers)))

    def column(self, place: int) -> pa.Array:
        """That of `names[place]`."""
        return self._text(self._members[self._codes == self._values[self.names[place]]], len(self.sound))

    def has(self, places: tuple[int, ...]) -> NDArray[np.bool_]:
        """Which lines have any of these of `names`."""
        found = np.zeros(len(self.sound), np.bool_)
        for place in places:
            found[self._members[self._codes == self._values[self.names[place]], _ROW]] = True
        return found

    def repeated_objects(self) -> list[str]:
        """The paths that any one line has several objects under, the outermost first."""
        chosen = self._data[self._members[:, _START]] == _OPEN
        pairs = np.sort(self._members[chosen, _ROW] << 32 | self._codes[chosen])
        repeated = set(np.unique(pairs[1:][np.diff(pairs) == 0] & 0xFFFFFFFF).tolist())
        return [path for path, code in self.objects.items() if code in repeated]

    def each_object(self, path: str) -> tuple[NDArray[np.int64], pa.Array]:
        """The line and the text of every object with this path."""
        members = self._members[self._codes == self.objects[path]]
        rows, members[:, _ROW] = members[:, _ROW].copy(), np.arange(len(members))
        return rows, self._text(members, len(members))
