"""Column names: making them usable, and finding the ones that a person typed."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import accumulate

Names = Sequence[str]


def tidy(text: str) -> str:
    """`text` on one line, with composed accents and no control characters."""
    text = re.sub(r"[\x00-\x1f\x7f-\x9f\ufeff]", " ", unicodedata.normalize("NFC", text))
    return " ".join(text.split())


def unique(names: Iterable[str]) -> list[str]:
    """`names` with each repeat numbered: a, a (2), a (3)."""
    uses: dict[str, int] = {}
    for name in names:
        candidate = name
        while candidate in uses:
            uses[name] += 1
            candidate = f"{name} ({uses[name]})"
        uses[candidate] = 1
    return list(uses)


def clipped(text: str, width: int = 60) -> str:
    return text if len(text) <= width else f"{text[: width - 1]}…"


def listed(names: Names, between: str = ", ", width: int = 240) -> str:
    """As many of `names` as fit in `width` characters, and the number of the rest."""
    ends = accumulate(len(name) + len(between) for name in names[:width])
    shown = max(sum(end <= width for end in ends), 1)
    rest = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return clipped(between.join(names[:shown]), width) + rest


class NameFinder:
    """Finds a table's columns whatever the case, spacing and underscores of what was typed."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self._by_key: dict[str, list[str]] = {}
        for name in names:
            self._by_key.setdefault(_key(name), []).append(name)

    def one(self, typed: str) -> str:
        found = self._by_key.get(_key(typed), [])
        if typed in found or len(found) == 1:
            return typed if typed in found else found[0]
        if found:
            raise ValueError(f"{typed!r} could be any of {listed(found)}: type one exactly")
        near = difflib.get_close_matches(_key(typed), self._by_key, n=1)
        near += [other for other in self._by_key if _key(typed) in other]
        hint = f"the columns are {listed(self._names)}"
        if near:
            hint = f"did you mean {clipped(self._by_key[near[0]][0])!r}?"
        garbled = "" if typed.isascii() else " (if names are garbled, add --encoding)"
        raise ValueError(f"no column {typed!r}: {hint}{garbled}")

    def many(self, arguments: Iterable[str]) -> list[str]:
        """The columns in `arguments`, each a name or several with commas between, once each."""
        found: list[str] = []
        for argument in arguments:
            parts = [argument] if _key(argument) in self._by_key else argument.split(",")
            found += [self.one(part) for part in parts if part.strip()]
        return list(dict.fromkeys(found))


def _key(name: str) -> str:
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())
