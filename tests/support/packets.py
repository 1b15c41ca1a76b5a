"""Writes capture files. Checksums are left out, so Zeek reads them with -C."""

import base64
import random
import struct
from ipaddress import IPv4Address

FIN, SYN, RST, PSH, ACK = 1, 2, 4, 8, 16
START = 1_700_000_000.0
SCANNER, RESOLVER = "10.9.0.66", "10.9.0.53"
BEACON_HOST, BEACON_NAME, BEACON_SERVER = "10.9.0.21", "cdn.harbour-metrics.net", "45.77.12.9"
TUNNEL_HOST, TUNNEL_DOMAIN = "10.9.0.22", "quiet-pipe.org"
A, TXT = 1, 16


def sized(data, width=2):
    return len(data).to_bytes(width) + data


class Pcap:
    def __init__(self):
        self.frames = []

    def ip(self, at, src, dst, proto, body, ttl=64):
        addresses = IPv4Address(src).packed + IPv4Address(dst).packed
        header = struct.pack("!BBHHHBBH", 0x45, 0, 20 + len(body), 0, 0, ttl, proto, 0) + addresses
        self.frames.append((START + at, b"\2" * 12 + b"\x08\x00" + header + body))

    def tcp(self, at, src, dst, flags, seq=0, ack=0, data=b"", options=0, ttl=64, window=29200):
        header = struct.pack("!HHIIBBHHH", src[1], dst[1], seq, ack, (20 + options) << 2, flags, window, 0, 0)
        self.ip(at, src[0], dst[0], 6, header + b"\1" * options + data, ttl)

    def udp(self, at, src, dst, data):
        self.ip(at, src[0], dst[0], 17, struct.pack("!HHHH", src[1], dst[1], 8 + len(data), 0) + data)

    def unreachable(self, at, sender):
        """The ICMP error that quotes the last packet."""
        quoted = self.frames[-1][1][14:]
        self.ip(
            at, sender, str(IPv4Address(quoted[12:16])), 1, struct.pack("!BBHI", 3, 3, 0, 0) + quoted[:548]
        )

    def session(self, at, client, server, turns, pause=0.01):
        """`turns` are (from the client?, bytes). The SYN-ACK takes 20 ms, and its ACK 5 ms."""
        seq = {True: 1001, False: 5001}
        self.tcp(at, client, server, SYN, 1000, options=8)
        self.tcp(at + 0.02, server, client, SYN | ACK, 5000, 1001, options=8, ttl=57, window=8192)
        self.tcp(at := at + 0.025, client, server, ACK, 1001, 5001)
        ending = [(True, b"", FIN | ACK), (False, b"", FIN | ACK), (True, b"", ACK)]
        for forward, data, flags in [(*turn, PSH | ACK) for turn in turns] + ending:
            at += pause if data else 0.001
            self.tcp(
                at,
                *((client, server) if forward else (server, client)),
                flags,
                seq[forward],
                seq[not forward],
                data,
            )
            seq[forward] += len(data) + (flags & FIN)

    def lookup(self, at, client, name, answers=(), qtype=A):
        """`name` is bytes, and `answers` are addresses or TXT strings. With None, no reply comes."""
        question = b"".join(sized(label, 1) for label in name.split(b".")) + struct.pack("!BHH", 0, qtype, 1)
        self.udp(at, client, (RESOLVER, 53), struct.pack("!6H", client[1], 0x0100, 1, 0, 0, 0) + question)
        if answers is not None:
            bodies = [IPv4Address(one).packed if qtype == A else sized(one, 1) for one in answers]
            records = b"".join(struct.pack("!HHHI", 0xC00C, qtype, 1, 30) + sized(body) for body in bodies)
            header = struct.pack("!6H", client[1], 0x8180 if answers else 0x8183, 1, len(answers), 0, 0)
            self.udp(at + 0.01, (RESOLVER, 53), client, header + question + records)

    def tls(self, at, client, server, name, sent=300, received=200):
        """A TLS 1.3 session with one exchange."""

        def record(kind, body):
            return bytes([kind, 3, 3]) + sized(body)

        def hello(kind, ciphers, extensions):
            listed = b"".join(number.to_bytes(2) + sized(body) for number, body in extensions.items())
            return record(22, bytes([kind]) + sized(b"\3\3" + b"r" * 32 + b"\0" + ciphers + sized(listed), 3))

        offer = hello(1, sized(b"\x13\1") + b"\1\0", {0: sized(b"\0" + sized(name)), 43: b"\2\3\4"})
        choice = hello(2, b"\x13\1\0", {43: b"\3\4"})
        change = record(20, b"\1")
        turns = [(True, offer), (False, choice + change + record(23, b"c" * 1100))]
        turns += [(True, change + record(23, b"f" * 53)), (True, record(23, b"q" * sent))]
        self.session(at, client, server, [*turns, (False, record(23, b"a" * received))])

    def ftp(self, at, client, server, lines):
        self.session(at, client, server, [(not line[:1].isdigit(), line + b"\r\n") for line in lines])

    def save(self, path):
        with path.open("wb") as file:
            file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1))
            for at, frame in sorted(self.frames, key=lambda item: item[0]):
                file.write(
                    struct.pack("<IIII", *divmod(round(at * 1e6), 10**6), len(frame), len(frame)) + frame
                )
        return path


def scan_and_sessions(path):
    """102 flows: an HTTP session, an FTP session, and a scan of 100 ports."""
    pcap = Pcap()
    get = (True, b"GET / HTTP/1.1\r\nHost: example.org\r\n\r\n")
    page = (False, b"HTTP/1.1 200 OK\r\nContent-Length: 12\r\n\r\nhello, world")
    pcap.session(0, ("10.9.0.5", 50000), ("192.0.2.10", 80), [get, page, get, page])
    ftp = (
        *(b"220 ready", b"USER root", b"331 password", b"PASS guess", b"530 no"),
        *(b"USER anonymous", b"331 password", b"PASS a@example.org", b"230 welcome"),
    )
    pcap.ftp(1, ("10.9.0.5", 50001), ("192.0.2.21", 21), ftp)
    for number in range(100):
        pcap.tcp(2 + number / 100, (SCANNER, 40000), ("10.9.0.7", 1 + number * 9), SYN, options=4)
    return pcap.save(path)


def beacon_and_tunnel(path):
    """One host calls a rare name over TLS about once a minute for three hours. Another tunnels in TXT lookups."""
    pcap, chance, at = Pcap(), random.Random(12), 0.0
    for number in range(185):
        pcap.lookup(at, (BEACON_HOST, 20000 + number), BEACON_NAME.encode(), [BEACON_SERVER])
        ends = (BEACON_HOST, 40000 + number), (BEACON_SERVER, 443)
        pcap.tls(at + 0.02, *ends, BEACON_NAME.encode(), chance.randint(280, 340), chance.randint(180, 220))
        at += chance.uniform(48, 72)
    at = 1800.0
    for number in range(200):
        labels = [base64.b32encode(chance.randbytes(35)).lower() for _ in range(2)]
        name, answer = b".".join([*labels, TUNNEL_DOMAIN.encode()]), base64.b64encode(chance.randbytes(90))
        pcap.lookup(at, (TUNNEL_HOST, 30000 + number), name, [answer], TXT)
        at += chance.uniform(0.5, 5)
    return pcap.save(path)
