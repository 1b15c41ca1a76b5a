import gzip

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

from nidplug.datasets.files import LAYOUTS, find_data_files
from nidplug.datasets.reader import read_rows
from nidplug.errors import InputError
from tests.support.datasets import kdd_file, kdd_row
from tests.support.logs import save


def read(*paths):
    return read_rows(find_data_files(paths))


def test_nsl_kdd_attacks_fall_into_the_papers_classes(tmp_path):
    labels = ("normal", "neptune", "httptunnel", "worm", " satan. ", "novel")
    (tmp_path / "any.txt.gz").write_bytes(gzip.compress("".join(map(kdd_row, labels)).encode()))
    rows = read(tmp_path)
    assert rows.labels.tolist() == ["Benign", "DoS", "U2R", "R2L", "Probe", "novel"]
    assert len(rows.columns) == 41


def test_a_word_unseen_in_training_sets_no_input(tmp_path):
    rows = read(
        save(tmp_path / "a", "".join(kdd_row("normal", service=name) for name in ("http", "ftp", "aol")))
    )
    names = rows[:2].input_names(["service"])
    assert names == ("service=ftp", "service=http")
    assert rows.inputs(names).T.tolist() == [[0, 1], [1, 0], [0, 0]]


def test_unsw_nb15_raw_files_and_partitions_read_alike(tmp_path):
    features = LAYOUTS["unsw-nb15"].features
    values = dict.fromkeys(features, "2") | {"proto": "udp", "state": "CON", "service": "-", "rate": "1.5"}
    partition = f"\ufeffid,{','.join(features)},attack_cat,label\n1,{','.join(values.values())},Backdoor,1\n"
    start = "10.0.0.1,0x0c,10.0.0.2,-,udp,CON," + "2," * 7 + "-," + "2," * 33
    raw = "\ufeff" + "".join(
        f"{start}{labels}\n" for labels in ("Backdoors,1", " Fuzzers ,1", ",0", ",1", ",")
    )
    rows = read(save(tmp_path / "part.csv", partition), save(tmp_path / "raw.csv", raw))
    assert rows.labels.tolist() == ["Backdoor", "Backdoor", "Fuzzers", "Benign", "Attack", ""]
    assert tuple(rows.columns) == features
    assert all(len(set(column)) == 1 for column in rows.columns.values())


def test_cic_ddos2019_has_two_spellings_and_infinities(tmp_path):
    features = LAYOUTS["cic-ddos2019"].features
    cleaned = dict.fromkeys(features, (1.0, 1.0)) | {"Label": ["LDAP", "UDP-lag"]}
    pyarrow.parquet.write_table(pa.table(cleaned), tmp_path / "a.parquet")
    header = ", ".join(("Source Port", *features, "Inbound", "Label")).replace(
        "Avg Packet Size", "Average Packet Size"
    )
    lines = [
        ",".join([value] * 79 + [label])
        for value, label in (("Infinity", "DrDoS_LDAP"), ("NaN", "BENIGN"), ("-1", "UDPLag"))
    ]
    save(tmp_path / "b.csv", "\n".join([header, *lines]))
    rows = read(tmp_path)
    assert rows.labels.tolist() == ["LDAP", "UDPLag", "LDAP", "Benign", "UDPLag"]
    assert tuple(rows.columns) == features
    np.testing.assert_allclose(rows.inputs(["Avg Packet Size"])[0], [1, 1, 1e12, 0, 0])


@pytest.mark.parametrize(
    ("old", "new"),
    [(",", ";"), (",", "\t"), ("\n", "\r"), ("\n", ",\n"), ("\n", "\n \n"), ("\n", "\n" + "," * 42 + "\n")],
)
def test_rows_as_a_spreadsheet_saves_them(tmp_path, old, new):
    text = kdd_row("normal", src_bytes=7) + kdd_row("satan", src_bytes=0.5)
    rows = read(save(tmp_path / "kdd.csv", text.replace(old, new)))
    assert (rows.labels.tolist(), rows.columns["src_bytes"].tolist()) == (["Benign", "Probe"], [7, 0.5])


def test_a_file_that_a_folder_leaves_out_is_named(tmp_path, warnings):
    kdd_file(tmp_path / "kdd.txt", 5), save(tmp_path / "cut.parquet", "PAR1")
    assert len(read(tmp_path)) == 5
    assert "cut.parquet" in warnings[0]


@pytest.mark.parametrize("flaw", ["0,tcp,http\n", kdd_row("normal", count="many")])
def test_a_damaged_file_is_refused_by_name(tmp_path, flaw):
    with pytest.raises(InputError, match=r"bad\.txt is not whole nsl-kdd data"):
        read(save(tmp_path / "bad.txt", kdd_row("normal") + flaw))


def test_logs_are_not_data_sets_and_do_not_mix_with_them(office_log, tmp_path):
    assert find_data_files([office_log, office_log.parent]) == []
    with pytest.raises(InputError, match="give them apart"):
        find_data_files([kdd_file(tmp_path / "kdd.txt"), office_log])
