"""Simulated generators of labels. Each call makes a new one, with habits of its own, and gives a run of its labels."""

from collections.abc import Callable, Sequence
from random import Random
from string import ascii_lowercase as LETTERS
from string import digits as DIGITS

RUN = 20
_VOWELS, _CONSONANTS = "aeiouy", "bcdfghjklmnpqrstvwxz"
Words = Sequence[str]
"""Commonest first."""
Generator = Callable[[], str]


def _lengths(rng: Random, least: int, most: int) -> Callable[[], int]:
    shortest = round(rng.triangular(least, most, least))
    longest = shortest + rng.choice((0, 0, 2, 4, 8, 12))
    return lambda: rng.randint(shortest, longest)


def characters(rng: Random, _: Words) -> Generator:
    some = "".join(rng.sample(LETTERS, rng.randint(8, 22)))
    alphabet = rng.choice(
        (LETTERS, LETTERS, LETTERS, LETTERS + DIGITS, LETTERS + DIGITS[2:8], some, some + DIGITS)
    )
    weights = [rng.random() ** rng.choice((0, 1)) for _ in alphabet] if rng.random() < 0.3 else None
    length = _lengths(rng, 5, 28)
    return lambda: "".join(rng.choices(alphabet, weights, k=length()))


def hexadecimal(rng: Random, _: Words) -> Generator:
    length = rng.choice((8, 8, 10, 12, 16, 20, 24, 32, 40))
    return lambda: f"{rng.getrandbits(4 * length):0{length}x}"


def pronounceable(rng: Random, _: Words) -> Generator:
    vowels, consonants = _VOWELS[: rng.choice((5, 6))], rng.sample(_CONSONANTS, rng.randint(12, 20))
    syllables = rng.choice((["cv"], ["vc"], ["cv", "cvc"], ["cv", "vc"], ["cv", "cvv", "cvc", "v"]))
    length = _lengths(rng, 6, 18)

    def label() -> str:
        size = length()
        shape = "".join(rng.choices(syllables, k=size))[:size]
        return "".join(rng.choice(vowels if kind == "v" else consonants) for kind in shape)

    return label


def _vocabulary(rng: Random, words: Words) -> Words:
    return rng.sample(words[: rng.choice((500, 1000, 2000, 4000, 8000, 20_000))], 100)


def word_list(rng: Random, words: Words) -> Generator:
    vocabulary, joint = _vocabulary(rng, words), rng.choice(("", "", "", "", "", "-"))
    fewest, shortest = rng.choice(((2, 0), (2, 0), (2, 0), (2, 12), (2, 16), (3, 0), (3, 20), (4, 24)))

    def label() -> str:
        parts = rng.choices(vocabulary, k=fewest)
        while sum(map(len, parts)) < shortest:
            parts.append(rng.choice(vocabulary))
        return joint.join(parts)

    return label


def word_pieces(rng: Random, words: Words) -> Generator:
    vocabulary, length, keep = _vocabulary(rng, words), _lengths(rng, 10, 20), rng.choice((3, 4, 5))

    def label() -> str:
        text, size = "", length()
        while len(text) < size:
            text += rng.choice(vocabulary)[: rng.choice((keep, keep + 1, 20))]
        return text

    return label


def stem_and_noise(rng: Random, words: Words) -> Generator:
    stem = "".join(rng.choices(_vocabulary(rng, words), k=rng.randint(1, 3)))
    alphabet, length = rng.choice((LETTERS, LETTERS, LETTERS + DIGITS, DIGITS + "abcdef")), rng.randint(4, 8)
    form = rng.choice(("{0}{1}", "{1}{0}"))
    return lambda: form.format(stem, "".join(rng.choices(alphabet, k=length)))


SHARES = {characters: 5, hexadecimal: 1, pronounceable: 4, word_list: 7, word_pieces: 2, stem_and_noise: 1}


def simulate(runs: int, words: Words, seed: int) -> dict[str, list[str]]:
    """The labels of this many generators, by their kind."""
    rng = Random(seed)
    return {
        kind.__name__: [
            label()[:63]
            for label in (kind(rng, words) for _ in range(runs * share // sum(SHARES.values())))
            for _ in range(RUN)
        ]
        for kind, share in SHARES.items()
    }
