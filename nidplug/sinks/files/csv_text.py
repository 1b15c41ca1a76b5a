"""CSV that is safe to open in a spreadsheet."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv


def inert(texts: pa.StringArray) -> pa.StringArray:
    """With no control characters, and nothing that a spreadsheet would run as a formula."""
    if not pc.ascii_is_alnum(texts).false_count:
        return texts
    texts = pc.replace_substring_regex(texts, r"[\p{Cc}\p{Cf}]", "?")
    return pc.replace_substring_regex(texts, r"^(\s*[=+@-].)", r"'\1")


def csv_rows(table: pa.Table) -> pa.Buffer:
    """Arrow quotes all text or none, and quotes are only a nuisance to `cut` and `awk` unless needed."""
    text = pa.BufferOutputStream()
    try:
        pyarrow.csv.write_csv(
            table, text, pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
        )
    except pa.ArrowInvalid:
        text = pa.BufferOutputStream()
        pyarrow.csv.write_csv(table, text, pyarrow.csv.WriteOptions(include_header=False))
    return text.getvalue()
