"""The part of Zeek's `broker-bin-v1` encoding that the link uses: booleans, counts, strings and lists."""

from collections.abc import Sequence

FORMAT = b"broker-bin-v1"
_BOOL, _COUNT, _STRING, _LIST = 1, 2, 5, 14
_MOST_ARGUMENTS = 32

Scalar = bool | int | bytes
Value = Scalar | str | Sequence["Value"]


class MalformedEvent(ValueError):
    pass


def _length(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _length(number >> 7)


def _encode(value: Value) -> bytes:
    if isinstance(value, bool):
        return bytes([_BOOL, value])
    if isinstance(value, int):
        return bytes([_COUNT]) + value.to_bytes(8)
    if isinstance(value, str):
        return _encode(value.encode())
    if isinstance(value, bytes):
        return bytes([_STRING]) + _length(len(value)) + value
    return bytes([_LIST]) + _length(len(value)) + b"".join(map(_encode, value))


def encode_event(name: str, *arguments: Value) -> bytes:
    """A record is the list of its fields."""
    return _encode([1, 1, [name, arguments]])


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0

    def take(self, size: int) -> bytes:
        self._at += size
        if self._at > len(self._data):
            raise MalformedEvent("it ends too soon")
        return self._data[self._at - size : self._at]

    def length(self) -> int:
        number = 0
        for shift in range(0, 35, 7):
            byte = self.take(1)[0]
            number |= (byte & 127) << shift
            if byte < 128:
                return number
        raise MalformedEvent("a length is too large")

    def list_length(self) -> int:
        if self.take(1)[0] != _LIST or (length := self.length()) > _MOST_ARGUMENTS:
            raise MalformedEvent("it is no event")
        return length

    def scalar(self) -> Scalar:
        tag = self.take(1)[0]
        if tag == _BOOL:
            return self.take(1) != b"\0"
        if tag == _COUNT:
            return int.from_bytes(self.take(8))
        if tag == _STRING:
            return self.take(self.length())
        raise MalformedEvent(f"it holds a value of type {tag}")


def decode_event(payload: bytes) -> tuple[Scalar, list[Scalar]]:
    """An event's name and arguments. Any metadata after them is not read."""
    reader = _Reader(payload)
    if reader.list_length() != 3 or (reader.scalar(), reader.scalar()) != (1, 1) or reader.list_length() < 2:
        raise MalformedEvent("it is no event")
    return reader.scalar(), [reader.scalar() for _ in range(reader.list_length())]
