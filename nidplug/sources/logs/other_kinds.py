"""Files that are no text log: what each really is, and the cure."""

import io
import os
import re
from contextlib import suppress

from nidplug.base.compression import READ_ERRORS, damage, is_compressed
from nidplug.errors import InputError

PARQUET = b"PAR1"
MOST_ZEROS = 128 << 20
_ZEROS = bytes(1 << 16)
_EXPORT = "Export its rows as CSV, JSON lines or Parquet"
_KINDS = {
    PARQUET: "is a Parquet file, which can be scored but not followed",
    rb"\xd4\xc3\xb2\xa1|\xa1\xb2\xc3\xd4|\x4d\x3c\xb2\xa1|\xa1\xb2\x3c\x4d|\x0a\x0d\x0d\x0a": (
        "is a packet capture. Make its conn.log with: zeek -C -r FILE"
    ),
    rb"\xff\xfe\0\0|\xfe\xff\0\0\0|([^\0]\0\0\0){8}": "is UTF-32 text. Save it as UTF-8",
    rb"\xff\xfe|\xfe\xff|([^\0]\0){8}": "is UTF-16 text. Save it as UTF-8",
    rb"PK\x03\x04.{26}(\[Content_Types|_rels/|docProps/|xl/|mimetype)|\xd0\xcf\x11\xe0": (
        "is a workbook or another office file. Save the sheet as CSV"
    ),
    rb"PK(\x03\x04|\x05\x06)": "is a zip archive. Unpack it with `unzip`, and give the folder",
    rb".{257}ustar[\0 ]": "is a tar archive. Unpack it with `tar -xf`, and give the folder",
    rb"7z\xbc\xaf|Rar!\x1a": "is a 7-Zip or RAR archive. Unpack it, and give the folder",
    rb"\x04\x22\x4d\x18": "is compressed with LZ4. Pipe it in: lz4cat FILE | nidplug score -",
    rb"\x1f\x9d": "is compressed with `compress`. Pipe it in: zcat FILE | nidplug score -",
    rb"SQLite format 3\0": f"is an SQLite database. {_EXPORT}",
    rb"ARROW1\0|FEA1": f"is an Arrow or Feather file. {_EXPORT}",
    rb"Obj\x01": f"is an Avro file. {_EXPORT}",
    rb"\x0c\xa5[\x01\x02]\0": "is nfdump's NetFlow, which lacks what Zeek and Suricata log. Give their logs",
    rb"ElfFile\0": "is a Windows event log. Give Zeek's or Suricata's logs",
    rb"%PDF-": "is a PDF document. Give the log itself",
    rb"(?i:\s*<(!doctype html|html))": "is a web page, as a failed download leaves. Fetch the log again",
    rb"version https://git-lfs": "is a Git LFS pointer. Fetch the log with: git lfs pull",
    rb"(\xef\xbb\xbf)?\s*\[\s*[{\[\]]": "seems to be one JSON array. Write one record a line: jq -c '.[]' FILE",
}


def _skip_hole(file: io.BufferedReader) -> int:
    """A sparse file's hole costs nothing to pass, however large."""
    with suppress(OSError, ValueError):  # a pipe, an archive, or nothing but hole
        if file.tell() == 0:
            file.seek(0, os.SEEK_END)  # empties the buffer
            try:
                return file.seek(os.lseek(file.fileno(), 0, os.SEEK_DATA))
            except OSError:
                file.seek(0)
    return 0


def skip_zeros(stream: io.BufferedReader, name: str) -> int:
    """How many there were. After copytruncate, a writer that doesn't append leaves zeros before its text."""
    if not stream.peek(1).startswith(b"\0"):
        return 0
    hole = zeros = _skip_hole(stream) if isinstance(stream.raw, io.FileIO) else 0
    while (start := stream.peek(1)[: len(_ZEROS)]).startswith(b"\0"):
        count = len(start) if _ZEROS.startswith(start) else len(start) - len(start.lstrip(b"\0"))
        zeros += len(stream.read(count))
        if zeros - hole > MOST_ZEROS:
            raise InputError(
                f"{name} starts with over {MOST_ZEROS >> 20} MiB of zero bytes, so it is not a log. "
                "If text follows them, drop them with: tr -d '\\0'"
            )
    if not start:
        raise InputError(f"{name} holds nothing but zero bytes, so it is not a log")
    return zeros


def refuse_other_kinds(stream: io.BufferedReader, name: str, but: bytes | None = None) -> None:
    try:
        skip_zeros(stream, name)
        start = stream.peek(512)[:512]
    except READ_ERRORS as error:
        raise InputError(f"{name} can't be read: {damage(error)}") from error
    if but and start.startswith(but):
        return
    if is_compressed(start):
        raise InputError(f"{name} is compressed twice. Decompress it once")
    for pattern, advice in _KINDS.items():
        if re.match(pattern, start, re.DOTALL):
            raise InputError(f"{name} {advice}")
    if b"\0" in start:
        raise InputError(f"{name} is binary data, not a log")
