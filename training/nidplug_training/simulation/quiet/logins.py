"""Guessing of passwords, and probing of web servers."""

from typing import Literal

from nidplug.alerts.classes import BRUTE_FORCE, SCAN
from nidplug_training.simulation.quiet import exchanges, names
from nidplug_training.simulation.quiet.exchanges import Request
from nidplug_training.simulation.quiet.logs import Logs, Truth

Service = Literal["ssh", "ftp", "basic", "form", "ntlm", "kerberos"]
_PORTS = {"ssh": 22, "ftp": 21, "basic": 80, "form": 80, "ntlm": 445, "kerberos": 88}
_ENDINGS = ("", "/", ".php", ".bak", ".zip", ".cgi", ".asp", "/.git/HEAD")


def login(logs: Logs, ts: float, host: str, server: str, service: Service, user: str, accepted: bool) -> None:
    """One attempt, in a connection of its own."""
    ends, duration = logs.ends(ts, host, server, _PORTS[service]), logs.near(0.02, 0.5)
    if service == "basic":
        status, more = 200 if accepted else 401, {"username": user}
        exchanges.http(logs, ends, [Request(ts, server, "/manager/html", down=460, status=status, more=more)])
    elif service == "form":  # a refusal is the form again; a success is a redirect
        status, page = (302, 0) if accepted else (200, 5200 + len(user))
        body = 60 + len(user) + logs.whole(5, 12)
        exchanges.http(logs, ends, [Request(ts, server, "/login.php", "POST", body, page, status)])
    elif service == "ssh":
        row = {"version": 2, "auth_success": accepted, "auth_attempts": 1, "client": "SSH-2.0-libssh_0.10.6"}
        row |= {"server": "SSH-2.0-OpenSSH_9.6p1", "cipher_alg": "aes256-ctr", "mac_alg": "hmac-sha2-256"}
        row |= {"compression_alg": "none", "kex_alg": "curve25519-sha256", "host_key_alg": "ssh-ed25519"}
        duration = logs.near(2.5, 0.3)  # sshd delays a refusal
        logs.add("ssh", ts + duration + 5, ends | row)
        exchanges.tcp(
            logs, ends, 1180 + 16 * logs.whole(0, 2), 4200 if accepted else 1750, duration, "ssh", 7
        )
    elif service == "ftp":  # Zeek logs a session without a transfer as it ends, with its last command
        code, message = (230, "Login successful.") if accepted else (530, "Login incorrect.")
        row = {
            "user": user,
            "password": "<hidden>",
            "command": "PASS",
            "reply_code": code,
            "reply_msg": message,
        }
        logs.add("ftp", ts + duration + 5, ends | row | {"arg": "<hidden>"})
        exchanges.tcp(logs, ends, 14 + len(user) + logs.whole(5, 12), 76, duration, "ftp", 3)
    elif service == "ntlm":
        row = {"username": user, "hostname": "DESKTOP", "domainname": "CORP", "success": accepted}
        logs.add("ntlm", ts + duration, ends | row | {"server_nb_computer_name": "FILES"})
        state = "SF" if accepted else "RSTO"
        exchanges.tcp(logs, ends, 760 + 2 * len(user), 890, duration, "gssapi,smb,ntlm", 3, state)
    else:
        row = {"request_type": "AS", "client": f"{user}/CORP.EXAMPLE", "service": "krbtgt/CORP.EXAMPLE"}
        row |= {"success": accepted, "till": 2136422885.0, "forwardable": True, "renewable": True}
        row |= {"cipher": "aes256-cts-hmac-sha1-96"} if accepted else {"error_msg": "KDC_ERR_PREAUTH_FAILED"}
        logs.add("kerberos", ts + duration, ends | row)
        exchanges.tcp(logs, ends, 300 + len(user), 1600 if accepted else 170, duration, "krb_tcp", 1, "RSTR")


def guessing(
    logs: Logs,
    host: str,
    service: Service = "ssh",
    attempts: int = 60,
    gap: float = 5.0,
    *,
    accounts: int = 1,
    server: str | None = None,
    succeeds: bool = False,
    start: float | None = None,
) -> Truth:
    """Passwords tried on a few accounts in turn. If it `succeeds`, the last is right."""
    server, users = server or logs.neighbour(host), [names.account(logs) for _ in range(accounts)]
    times = logs.beats(start, gap, 0.3, attempts)
    for number, ts in enumerate(times):
        login(logs, ts, host, server, service, users[number % accounts], succeeds and ts == times[-1])
    behaviour = "spraying" if accounts * 3 > attempts else "guessing"
    return logs.truth(BRUTE_FORCE, behaviour, host, [server], [], times[0])


def spraying(
    logs: Logs,
    host: str,
    service: Service = "kerberos",
    accounts: int = 40,
    gap: float = 10.0,
    *,
    server: str | None = None,
    succeeds: bool = False,
    start: float | None = None,
) -> Truth:
    """One password tried on many accounts, so that none is locked."""
    return guessing(
        logs, host, service, accounts, gap, accounts=accounts, server=server, succeeds=succeeds, start=start
    )


def web_scan(
    logs: Logs,
    host: str,
    requests: int = 300,
    gap: float = 0.1,
    *,
    per_connection: int = 50,
    name: str | None = None,
    server: str | None = None,
    start: float | None = None,
) -> Truth:
    """A list of paths, of which the server has few."""
    server, times = server or logs.neighbour(host), logs.beats(start, gap, 0.5, requests)
    sent = []
    for ts in times:
        status = logs.one_of([200, 301, 403]) if logs.chance(0.05) else 404
        path = f"/{names.words(logs, logs.whole(1, 2), '/')}{logs.one_of(_ENDINGS)}"
        sent.append(Request(ts, name or server, path, down=4000 if status == 200 else 270, status=status))
    browse(logs, host, server, sent, per_connection)
    return logs.truth(SCAN, "web_scan", host, [server], [name], times[0])


def browse(logs: Logs, host: str, server: str, requests: list[Request], per_connection: int) -> None:
    for first in range(0, len(requests), per_connection):
        ends = logs.ends(requests[first].ts, host, server, 80)
        exchanges.http(logs, ends, requests[first : first + per_connection])
