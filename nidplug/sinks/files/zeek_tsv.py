"""The header of a Zeek TSV log that nidplug wrote."""

import time
from collections.abc import Mapping

MARK = rb"\n#open\t[\d-]+\tnidplug\n"


def header(path: str, types: Mapping[str, str]) -> str:
    lines = (
        ("#separator \\x09",),
        ("#set_separator", ","),
        ("#empty_field", "(empty)"),
        ("#unset_field", "-"),
        ("#path", path),
        # The mark rides on this line, because some readers count on a header of eight.
        ("#open", time.strftime("%Y-%m-%d-%H-%M-%S"), "nidplug"),
        ("#fields", *types),
        ("#types", *types.values()),
    )
    return "".join("\t".join(line) + "\n" for line in lines)
