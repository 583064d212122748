"""Drawing the user's own words: as typed, and in a font that has their letters."""

import functools
import re
from collections.abc import Iterable
from typing import Any
from unicodedata import east_asian_width

import matplotlib
from matplotlib import font_manager

_MOST_LETTERS = 80  # more is a sentence, and would crowd out the picture


def shortened(text: str) -> str:
    """`text` on one line. A very long one loses its middle, as names often differ at the end."""
    text, half = " ".join(text.split()), _MOST_LETTERS // 2
    return text if len(text) <= _MOST_LETTERS else f"{text[:half]}…{text[1 - half :]}"


def wrapped(text: str, width: int) -> str:
    """`text` in even lines of up to `width` narrow letters, broken between words if it can be."""
    # A tab, which `shortened` never leaves, stands for the second half of a wide letter.
    cells = "".join(f"\t{c}" if east_asian_width(c) in "WF" else c for c in shortened(text))
    if len(cells) > width:
        attempts = [_lines(cells, most) for most in range(width // 2, width + 1)]
        cells = "\n".join(line.strip(" ") for line in min(attempts, key=_untidiness))
    return cells.replace("\t", "")


def _lines(text: str, most: int) -> list[str]:
    return re.findall(rf".{{1,{most}}}(?: |(?<=[_/-])|$)|.{{1,{most}}}", text)


def _untidiness(lines: list[str]) -> tuple[int, int]:
    """The words split, then the lines used."""
    return sum(line[-1] not in " _/-" for line in lines[:-1]), len(lines)


def literal(texts: Iterable[str]) -> dict[str, Any]:
    """Text properties under which `texts` are not read as mathematics, and every letter shows."""
    families = tuple(matplotlib.rcParams["font.family"])
    unusual = frozenset(c for text in texts for c in text if not c.isascii())
    extra = _families_for(unusual, font_manager.findfont(font_manager.FontProperties()))
    return {"parse_math": False, "usetex": False, "fontfamily": [*families, *extra]}


@functools.lru_cache(maxsize=256)
def _families_for(letters: frozenset[str], default_font: str) -> tuple[str, ...]:
    missing, families = _lacking(default_font, letters), []
    fonts = [f for f in font_manager.fontManager.ttflist if f.style == "normal" and f.weight == 400]
    # Plain faces first, before the serif and handwritten ones that have the same letters.
    fonts.sort(key=lambda f: (not ("Sans" in f.name or "Gothic" in f.name), len(f.name), f.name))
    for font in fonts:
        if not missing:
            break
        # The Last Resort font claims every letter, and draws a box.
        if "Last" not in font.name and (left := _lacking(font.fname, missing)) != missing:
            missing = left
            families.append(font.name)
    return tuple(families)


def _lacking(font_file: str, letters: frozenset[str]) -> frozenset[str]:
    try:
        font = font_manager.get_font(font_file)
    except (OSError, RuntimeError):  # listed in matplotlib's cache, but since removed
        return letters
    return frozenset(letter for letter in letters if not font.get_char_index(ord(letter)))
