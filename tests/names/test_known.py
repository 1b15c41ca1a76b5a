import random

import pytest

from nidplug.errors import InputError
from nidplug.names.table import read_known


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_entries_come_in_their_plain_form(encoding, tmp_path):
    lines = (
        "# ours",
        "*.Example.COM.  # and all under it",
        "",
        "example.com",
        ".bücher.example",
        "straße.de",
    )
    text = "\r\n".join([*lines, "192.0.2.7", "\t2001:DB8::/32"])
    (tmp_path / "known").write_bytes(text.encode(encoding))
    assert read_known(tmp_path / "known") == (
        "example.com",
        "xn--bcher-kva.example",
        "xn--strae-oqa.de",
        "192.0.2.7/32",
        "2001:db8::/32",
    )


@pytest.mark.parametrize(
    ("line", "why"),
    [
        *((line, "is no name") for line in (b"*", b"*example.com", b"a.*.com", b"a..com", b"a.com b.com")),
        (b"https://example.com/", "is no name"),
        (b"example.com:443", "is no name"),
        (b"192.0.2.300", "is no address"),
        (b"10.0.0.0/33", "is no address"),
        (b"10.0.0.1/8", "has bits set"),
        (b"b\xfccher.example", "not UTF-8"),
        (b"a." * 64 + b"com", "List a parent"),
    ],
)
def test_a_bad_line_is_named(line, why, tmp_path):
    (tmp_path / "known").write_bytes(b"example.com\n" + line)
    with pytest.raises(InputError, match=f"known, line 2: .*{why}"):
        read_known(tmp_path / "known")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"can't read .*known: No such file"):
        read_known(tmp_path / "known")


def test_any_line_is_refused_or_reads_back_the_same(tmp_path):
    rng, path = random.Random(0), tmp_path / "known"
    pieces = ("*", ".", ".", "a", "1", "10.0.0.0", "::", "/", "8", "%", "ü", "\0", " ", "#", "-")
    for _ in range(1000):
        path.write_text("".join(rng.choices(pieces, k=rng.randrange(1, 6))), "utf-8")
        try:
            entries = read_known(path)
        except InputError:
            continue
        path.write_text("\n".join(entries))
        assert read_known(path) == entries
