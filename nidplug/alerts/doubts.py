"""Why a judge held back. Histories store these numbers, so a new one goes at the end."""

from collections.abc import Mapping
from enum import IntEnum
from typing import Self

import numpy as np
from numpy.typing import NDArray


class Doubt(IntEnum):
    words: str

    def __new__(cls, words: str) -> Self:
        doubt = int.__new__(cls, len(cls.__members__) + 1)
        doubt._value_, doubt.words = int(doubt), words
        return doubt

    TOO_FEW = "there was too little of it"
    INSIDE = "it stays within the site"
    WELL_KNOWN = "its destination is well known"
    TRUSTED = "its destination is in --known-names"
    COMMON = "many hosts go there"
    HALF_SEEN = "the sensor saw only one direction of it"
    NO_REQUEST = "it is no request, or goes to a group"
    REPLY = "it is a server's reply"
    RETRY = "it tries one service again and again"
    LOOKED_UP = "its host had looked the address up"
    PEERS = "it is one of many peers, and others answer"
    NO_LOGIN = "it is to no login service"
    INCOMPLETE = "hardly any attempt is completed"
    LOGGED_IN = "the login succeeded"
    PROGRAM_PACE = "it logs in at a program's pace"
    UPKEEP = "it asks for a name, the time or the like"
    FTP_DATA = "it is FTP's data"
    LITTLE_SENT = "too little was sent, or about as much came back"
    STREAM = "it is a stream, and no faster than video"
    CROWD = "it is one of the site's many clients"
    ORDINARY_TARGET = "most of the target's traffic is ordinary"
    LIKE_POLLING = "ordinary programs poll like this too"
    UNSTEADY = "it has no steady rhythm"
    TOO_BRIEF = "it has not gone on for long enough"
    TOO_SLOW = "its beats are over 20 minutes apart"
    USUAL_FOR_HOST = "this host has sent about as much before"
    RELAYED = "it is a proxy's or resolver's, on behalf of a client"
    ONLY_LONG = "a long connection shows nothing by itself"
    UNCHECKED = "it gives a popular name, and no lookup was seen that would show if that is forged"
    UNANSWERED = "it has had one flow, and nothing came back"


def words_of(doubt: int | None) -> str | None:
    return next((known.words for known in Doubt if known == doubt), None)


def first_of(doubts: Mapping[Doubt, NDArray[np.bool_]]) -> NDArray[np.uint8]:
    """For each row, the first of these that holds, or 0."""
    return np.select(list(doubts.values()), list(map(int, doubts))).astype(np.uint8)
