"""Names for simulated servers and accounts."""

import string

from nidplug_training.simulation.quiet.logs import Logs

HEX, BASE32 = "0123456789abcdef", string.ascii_lowercase + "234567"
BASE36 = string.ascii_lowercase + string.digits
WORDS = (  # noqa: SIM905
    "able above action amber anchor angle animal answer apple autumn basket battle beach better bird black board "
    "bottle branch bread bridge bright brother butter camera candle castle center chair change circle clean cloud "
    "coast copper corner country cover dance delta desert dinner doctor dream early earth engine evening family "
    "father field finger flower forest friend garden glass golden grass green ground harbor heart heavy history "
    "horse island journey kitchen ladder language leader letter light little market meadow metal middle minute "
    "money morning mother mountain music nation night north number ocean office orange paper party pencil people "
    "picture planet pocket power quick quiet rabbit river road round school season shadow silver simple sister "
    "smoke sound spring square station stone storm street strong sugar summer table thunder travel valley village "
    "water weather wheel window winter wonder yellow young"
).split()
SUFFIXES = ("com", "com", "com", "net", "org", "info", "biz", "xyz", "top", "ru", "co.uk")
FAMOUS = ("www.google.com", "www.microsoft.com", "code.jquery.com", "www.amazon.com", "www.bing.com")
_PREFIXES = ("", "", "www.", "cdn.", "api.", "update.", "static.", "mail.")
_SHARED = ("azurewebsites.net", "herokuapp.com", "workers.dev", "duckdns.org", "ddns.net", "azureedge.net")


def words(logs: Logs, count: int, between: str = "") -> str:
    return between.join(logs.one_of(WORDS) for _ in range(count))


def rare_domain(logs: Logs) -> str:
    return (
        f"{words(logs, 2, logs.one_of(['', '', '-']))}{logs.text(logs.whole(1, 2))}.{logs.one_of(SUFFIXES)}"
    )


def rare_name(logs: Logs) -> str:
    return logs.one_of(_PREFIXES) + rare_domain(logs)


def shared_name(logs: Logs) -> str:
    """A name that anyone can have, under a popular parent."""
    if logs.chance(0.4):
        return f"d{logs.text(13, BASE36)}.cloudfront.net"
    return f"{words(logs, 2, '-')}.{logs.one_of(_SHARED)}"


def account(logs: Logs) -> str:
    return logs.text(1) + words(logs, 1) + logs.text(2, string.digits)
