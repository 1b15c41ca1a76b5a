import random
from ipaddress import ip_address, ip_network

import numpy as np
import pytest

from nidplug.base.addresses import to_pair
from nidplug.base.padded import digests, padded
from nidplug.errors import ModelError
from nidplug.flows import FLOW, NAME_BYTES, NAMED
from nidplug.names import table
from nidplug.names.ranges import Ranges
from nidplug.names.table import (
    CDN,
    HOSTING,
    KNOWN,
    LOCAL,
    NO_NAME,
    NO_RANGE,
    POPULAR,
    SERVICE,
    TRUSTED,
    TRUSTED_RANGE,
    UNKNOWN,
    Names,
)


def as_field(texts):
    records = np.zeros(len(texts), NAMED)
    records["name"] = padded(texts, NAME_BYTES)
    return records["name"]


def described(texts, known=()):
    return Names(known).describe(as_field(texts))


def addresses(texts):
    records = np.zeros(len(texts), FLOW)
    records["dst"] = [to_pair(ip_address(text)) for text in texts]
    return records["dst"]


@pytest.mark.parametrize(
    ("name", "domain", "standing", "is_shared"),
    [
        ("", "", NO_NAME, False),
        ("any.thing.google.com", "google.com", POPULAR, False),
        ("google.com.not-that-one.net", "not-that-one.net", UNKNOWN, False),
        ("news.bbc.co.uk", "bbc.co.uk", POPULAR, False),
        ("2.debian.pool.ntp.org", "ntp.org", POPULAR, False),
        ("shop.canamautoglass.ca", "canamautoglass.ca", KNOWN, False),
        ("co.uk", "co.uk", UNKNOWN, False),
        ("a.nobody.co.ck", "nobody.co.ck", UNKNOWN, False),  # a wildcard
        ("a.www.ck", "www.ck", UNKNOWN, False),  # its exception
        ("a.nobody.xn--55qx5d.cn", "nobody.xn--55qx5d.cn", UNKNOWN, False),
        ("t.example.attack", "example.attack", UNKNOWN, False),
        ("a.b.test", "b.test", UNKNOWN, False),
        ("www.example.com", "example.com", UNKNOWN, False),
        ("example.net", "example.net", UNKNOWN, False),
        ("a.b.example.org", "example.org", UNKNOWN, False),
        ("d0nobody.cloudfront.net", "d0nobody.cloudfront.net", UNKNOWN, True),
        ("a.nobody.workers.dev", "nobody.workers.dev", UNKNOWN, True),
        ("nobody.blob.core.windows.net", "nobody.blob.core.windows.net", UNKNOWN, True),
        ("nobody.eastus.cloudapp.azure.com", "nobody.eastus.cloudapp.azure.com", UNKNOWN, True),
        ("a.nobody.duckdns.org", "nobody.duckdns.org", UNKNOWN, True),
        ("nobody.trycloudflare.com", "nobody.trycloudflare.com", UNKNOWN, True),
        ("raw.githubusercontent.com", "raw.githubusercontent.com", POPULAR, True),
        ("a.raw.githubusercontent.com", "raw.githubusercontent.com", UNKNOWN, True),
        ("wpad", "wpad", LOCAL, False),
        ("cafe", "cafe", LOCAL, False),
        ("a.printer.local", "printer.local", LOCAL, False),
        ("4.3.2.10.in-addr.arpa", "10.in-addr.arpa", LOCAL, False),
        ("local.example.com", "example.com", UNKNOWN, False),
        ("192.0.2.7", "192.0.2.7", UNKNOWN, False),
        ("2001:db8::a", "2001:db8::a", UNKNOWN, False),
    ],
)
def test_a_name_has_a_domain_and_a_standing(name, domain, standing, is_shared):
    [found] = described([name])
    assert (name[found["domain_at"] :], found["standing"], found["is_shared"]) == (
        domain,
        standing,
        is_shared,
    )
    assert [found["key"], found["domain"]] == digests(padded([name, domain], NAME_BYTES)).tolist()


def test_domains_agree_with_the_public_suffix_list():
    library = pytest.importorskip("publicsuffixlist", reason="the extra `lists` is not installed")
    from nidplug.names.known import in_ascii
    from nidplug_training.names.lists import public_suffixes

    rules = [in_ascii(rule.lstrip("!").replace("*", "any")) for part in public_suffixes() for rule in part]
    names, psl = [f"c.b.a.{rule}" for rule in rules], library.PublicSuffixList()
    for name, found in zip(names, described(names), strict=True):
        ours, theirs = name[found["domain_at"] :], psl.privatesuffix(name)
        assert ours == theirs or (found["is_shared"] and ours.endswith(f".{theirs}"))


def test_any_bytes_give_a_label_within_the_name_and_a_probability():
    rng = random.Random(0)
    pieces = (".", ".", "com", "ck", "www", "local", "1", ":", "é", "\x01", "x" * 70, "cloudfront.net")
    rows = as_field(["".join(rng.choices(pieces, k=rng.randrange(12))) for _ in range(5000)])
    found, lengths = Names().describe(rows), np.count_nonzero(rows, axis=1)
    assert np.all((found["domain_at"] <= found["label_end"]) & (found["label_end"] <= lengths))
    assert np.array_equal(found["standing"] == NO_NAME, lengths == 0)
    chances = Names().generated(rows, found)
    assert np.all((chances >= 0) & (chances <= 1))


def test_strangers_are_seldom_taken_for_listed_names():
    standings = described([f"nobody-{number}.com" for number in range(50_000)])["standing"]
    assert standings.max() <= KNOWN
    assert np.mean(standings == KNOWN) < 3e-4


def test_a_site_trusts_a_name_with_all_under_it_and_nothing_else():
    known = ("*.Updates.example.com", "ours.cloudfront.net", "corp")
    trusted = ["updates.example.com", "a.b.updates.example.com", "ours.cloudfront.net", "dc.corp"]
    others = [
        "example.com",
        "myupdates.example.com",
        "updates.example.com.example.net",
        "yours.cloudfront.net",
    ]
    assert described(trusted + others, known)["standing"].tolist() == [TRUSTED] * 4 + [UNKNOWN] * 4
    assert np.array_equal(described(trusted, known)["domain"], described(trusted)["domain"])


def test_addresses_have_ranges():
    expected = {
        SERVICE: "8.8.8.8 1.1.1.1 17.253.1.1 142.250.1.1 52.96.0.1 2a00:1450:4001::1 2606:4700:4700::1111",
        CDN: "104.16.0.0 104.23.255.255 23.32.0.1 151.101.1.1 2606:4700::1",
        HOSTING: "34.36.0.1 52.0.0.1 172.232.0.1 159.65.0.1 2600:1f18::1",
        TRUSTED_RANGE: "203.0.113.0 203.0.113.127 8.8.4.4 2001:db8:1::5",
        NO_RANGE: "203.0.113.128 192.0.2.1 198.51.100.1 10.64.0.1 0.0.0.0 255.255.255.255 :: 2001:db8::1 ff02::1",
    }
    names = Names(["203.0.113.0/25", "8.8.4.4", "2001:db8:1::/48"])
    for kind, texts in expected.items():
        assert dict(zip(texts.split(), names.ranges(addresses(texts.split())), strict=True)) == dict.fromkeys(
            texts.split(), kind
        )


@pytest.mark.parametrize("seed", range(5))
def test_the_last_network_that_holds_an_address_gives_its_kind(seed):
    rng = random.Random(seed)
    starts = [ip_address(text) for text in ("0.0.0.0", "10.0.0.0", "255.240.0.0", "2001:db8::", "ffff::")]
    networks = [
        (
            ip_network((start + rng.getrandbits(20), start.max_prefixlen - rng.randrange(22)), strict=False),
            rng.randrange(5),
        )
        for start in rng.choices(starts, k=40)
    ]
    ends = [end for network, _ in networks for end in (network[0], network[-1])]
    probes = ends + [start + rng.getrandbits(20) for start in rng.choices(starts, k=200)]
    found = np.zeros(len(probes), np.uint8)
    Ranges.of(networks).mark(addresses(probes), found)
    assert found.tolist() == [
        next((kind for network, kind in reversed(networks) if probe in network), NO_RANGE) for probe in probes
    ]


@pytest.mark.parametrize("kept", [0, 1000])
def test_a_damaged_table_is_named(kept, tmp_path, monkeypatch):
    (tmp_path / "names.npz").write_bytes(table.INSTALLED.read_bytes()[:kept])
    monkeypatch.setattr(table, "INSTALLED", tmp_path / "names.npz")
    table._installed.cache_clear()
    with pytest.raises(ModelError, match=r"names\.npz is missing or damaged"):
        Names()


def chances(texts):
    rows = as_field(texts)
    return Names().generated(rows, Names().describe(rows))


@pytest.mark.parametrize(
    ("labels", "least", "most"),
    [
        ("xkqjwpzvtrhd bqmvhzodkfe wjrplxnyacu 5f3a9c01be77d2e4 q8x1vk3zr0mwp", 0.9, 1),
        ("kuvoxyqeb zajiwufoh nyqetuvak fexubozig wihaqojut", 0.8, 1),
        ("eitherbeyond laughagainst thoughtwithout certainbelieve morningalthough", 0.6, 1),
        ("millersbakery northside-dental stadtwerke-ulm bestcarparts hotelbellavista", 0, 0.2),
    ],
)
def test_runs_of_generated_labels_stand_out(labels, least, most):
    assert least <= chances([f"{label}.com" for label in labels.split()]).mean() <= most


def test_only_the_registrable_label_is_judged():
    assert len(set(chances(["bakery.com", "xkqjwpzvtrhd.bakery.co.uk", "bakery.duckdns.org"]))) == 1
    assert chances(["", "192.0.2.7"]).tolist() == [0, 0]
    assert len(chances([])) == 0
