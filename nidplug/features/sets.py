"""The three feature sets by name, and the stream of inputs that a model gets from one of them."""

import importlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nidplug.base.stored import Part
from nidplug.errors import InputError
from nidplug.features import stream
from nidplug.features.classic.common import ClassicSet, Past
from nidplug.features.stream import Features, FeatureStream
from nidplug.flows import FROM_PACKAGE, Records
from nidplug.settings import DEFAULT_SCALE

CLASSIC = ("nsl-kdd", "unsw-nb15")
SETS = (stream.FEATURE_SET, *CLASSIC)
GREATEST = 1e12


def one_hot(column: str, word: str) -> str:
    """Names the input that is 1 where a column of words has this one."""
    return f"{column}={word}"


def column_of(name: str) -> str:
    return name.partition("=")[0]


def word_of(name: str) -> str | None:
    return name.partition("=")[2] if "=" in name else None


def classic_set(name: str) -> ClassicSet:
    found: ClassicSet = importlib.import_module(f"nidplug.features.classic.{name.replace('-', '_')}").SET
    return found


def learnable(name: str, source: int = FROM_PACKAGE) -> tuple[str, ...]:
    """The features of a set that a model may use, if it is trained on flows from this source."""
    if name not in CLASSIC:
        return stream.NAMES if name in SETS else ()
    chosen = classic_set(name)
    return tuple(feature for feature in chosen.available(source) if feature not in chosen.identifying)


class InputStream:
    """nidplug's own features are computed for any model, since windows and alerts are built on them."""

    def __init__(self, feature_set: str, names: Sequence[str], most_scale: int = DEFAULT_SCALE) -> None:
        if feature_set not in SETS:
            raise InputError(f"the model needs {feature_set}'s features, which no sensor gives")
        self._own, self._set_name = FeatureStream(most_scale=most_scale), feature_set
        self._set = classic_set(feature_set) if feature_set in CLASSIC else None
        self._past = Past(self._set.depth if self._set else 0)
        self.select(names)

    @property
    def until_mark(self) -> int:
        return self._own.until_mark

    def select(self, names: Sequence[str]) -> None:
        """The features that the model takes, in its order. One from an earlier release may take fewer."""
        self._names = tuple(names)

    def parts(self) -> dict[str, Part]:
        own: dict[str, Part] = {"context": self._own, "clocks": self._own.clocks}
        return own | ({self._set_name: self._past} if self._set else {})

    def extract(self, records: Records, details: Records | None) -> Features:
        if self._set is None:
            features = self._own.extract(records)
            if self._names == stream.NAMES:
                return features
            return replace(features, inputs=features.values[[stream.ROW[name] for name in self._names]])
        had = self._set.available(-1 if details is None else int(details["source"].min(initial=FROM_PACKAGE)))
        if lacking := dict.fromkeys(name for name in map(column_of, self._names) if name not in had):
            raise InputError(
                f"the model needs {', '.join(lacking)}, which this source lacks. Score the rows of nidplug's "
                "Zeek package (nidplug.log), or train the model on logs like these, or with --sensor"
            )
        assert details is not None
        columns = self._set.extract(self._past, records, details)
        inputs = np.stack(
            [
                np.minimum(
                    self._set.input(columns, column_of(name), word_of(name)), GREATEST, dtype=np.float64
                )
                for name in self._names
            ],
            dtype=np.float32,
        )
        return replace(self._own.extract(records), inputs=inputs)
