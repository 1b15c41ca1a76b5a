"""A site's own list of the names and addresses that it trusts."""

import codecs
import re
import unicodedata
from ipaddress import ip_network
from pathlib import Path

from nidplug.base.addresses import Network
from nidplug.base.text import printable
from nidplug.errors import InputError
from nidplug.flows import NAME_BYTES

_NAME = re.compile(r"([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}")
_LIKE_AN_ADDRESS = re.compile(r"[0-9.]+(/.*)?|[0-9a-f]*:[0-9a-f]*:.*")


def in_ascii(name: str) -> str:
    """A lower-case name as DNS carries it."""
    # Python's "idna" codec is that of 2003, which turns straße into strasse: another owner's name.
    return ".".join(
        label if label.isascii() else "xn--" + label.encode("punycode").decode() for label in name.split(".")
    )


def parse_entry(entry: str) -> str | Network:
    text = unicodedata.normalize("NFKC", entry).strip().lower().replace("\N{IDEOGRAPHIC FULL STOP}", ".")
    shown = printable(entry.strip()[:100])
    if _LIKE_AN_ADDRESS.fullmatch(text):
        try:
            return ip_network(text)
        except ValueError as error:
            why = "has bits set past its prefix" if "host bits" in str(error) else "is no address or network"
            raise InputError(f"'{shown}' {why}") from None
    name = in_ascii(text.removeprefix("*").removeprefix(".").removesuffix("."))
    if not _NAME.fullmatch(name) or (text[0] == "*" and text[1] != "."):
        raise InputError(
            f"'{shown}' is no name, address or network. "
            "Write one a line, such as example.com, *.example.com or 192.0.2.0/24"
        )
    if len(name) >= NAME_BYTES:
        raise InputError(f"'{shown}' is longer than {NAME_BYTES - 1} bytes. List a parent of it")
    return name


def read_known(path: Path) -> tuple[str, ...]:
    """The file's entries, each once and in its plain form."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}") from None
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as PowerShell writes
    text = data.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
    entries = []
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if entry := line.partition("#")[0].strip():
            try:
                if "\N{REPLACEMENT CHARACTER}" in entry:
                    raise InputError("the text is not UTF-8")
                entries.append(str(parse_entry(entry)))
            except InputError as error:
                raise InputError(f"{path}, line {number}: {error}") from None
    return tuple(dict.fromkeys(entries))
