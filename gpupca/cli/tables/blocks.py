"""A text file as blocks of whole rows in UTF-8."""

from __future__ import annotations

import codecs
import contextlib
import itertools
from collections.abc import Generator, Iterator
from pathlib import Path

import charset_normalizer
import pyarrow as pa

BLOCK_BYTES = 1 << 23
_COMPRESSION = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
# Given every code page to choose from, the detector takes Spanish for Polish.
_CANDIDATES = ["utf_8", "utf_16", "utf_16_le", "cp949", "cp1252"]
_ASCII_SUPERSETS = {"utf-8", "cp949", "euc_kr", "cp1252", "iso8859-1"}


def detect_encoding(path: Path) -> str:
    sample = _telling_bytes(path)
    found = charset_normalizer.from_bytes(sample, cp_isolation=_CANDIDATES, threshold=100)
    if not found:
        raise ValueError(f"{path} is not in UTF-8, UTF-16, CP949 or Windows-1252: add --encoding")
    # Bytes are not valid UTF-8 by chance, however odd the text.
    likeliest = "utf_16" if _is_wide(sample) else "utf_8"
    return min(found, key=lambda match: not match.encoding.startswith(likeliest)).encoding


def codec_name(encoding: str) -> str:
    try:
        "".encode(encoding)
    except LookupError:
        raise ValueError(f"unknown encoding {encoding!r}: try utf-8, cp949 or cp1252") from None
    # Windows saves "EUC-KR" with CP949's extra syllables.
    return codecs.lookup(encoding).name.replace("euc_kr", "cp949")


def row_blocks(path: Path, encoding: str) -> Generator[tuple[bytes, float]]:
    """Each block, with the share of the file read so far."""
    rest = b""
    for data, share_done in _utf8_blocks(path, encoding):
        data = rest + data
        end = _last_row_end(data)
        if end:
            yield data[:end], share_done
        rest = data[end:]
    if rest:
        yield rest + b"\n", 1.0


def _raw_blocks(path: Path) -> Generator[tuple[bytes, float]]:
    with pa.OSFile(bytes(path)) as file:
        size = file.size()
        with pa.input_stream(file, compression=_COMPRESSION.get(path.suffix.lower())) as stream:
            while data := stream.read(BLOCK_BYTES):
                yield data, file.tell() / size


def _utf8_blocks(path: Path, encoding: str) -> Iterator[tuple[bytes, float]]:
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        for data, share_done in _raw_blocks(path):
            # Decoding CP949 costs more than parsing it, and plain digits do not need it.
            plain = encoding in _ASCII_SUPERSETS and not decoder.getstate()[0]
            if plain and data.isascii():
                yield data, share_done
                continue
            split = _ascii_tail_start(data) if plain else len(data)
            yield decoder.decode(data[:split]).encode() + data[split:], share_done
        decoder.decode(b"", final=True)
    except UnicodeError as error:
        raise ValueError(f"{path} is not {encoding} text: set --encoding ({error})") from None


def _ascii_tail_start(data: bytes) -> int:
    """Where the lines after the first start, if they are all ASCII, or else the end."""
    start = data.find(b"\n", 0, 1 << 16) + 1
    return start if data[start:].isascii() else len(data)


def _telling_bytes(path: Path) -> bytes:
    """The first lines that are not plain ASCII, which alone say anything about the encoding."""
    with contextlib.closing(_raw_blocks(path)) as blocks:
        for data, share_done in itertools.islice(blocks, 32):
            if _is_wide(data[:4096]):
                return data[:4096]  # UTF-16, whose lines cannot be cut as bytes
            if data.isascii():
                continue
            for text in (data[: 1 << 16], data):
                whole = len(text) == len(data) and share_done == 1
                lines = text.splitlines(keepends=True)[: None if whole else -1]
                if odd := [line for line in lines if not line.isascii()]:
                    return b"".join(odd[:200])
    return b""


def _is_wide(sample: bytes) -> bool:
    return sample.count(0) > len(sample) // 8


def _last_row_end(data: bytes) -> int:
    """The end of the last line that does not end inside a quoted cell."""
    newline = b"\n" if b"\n" in data else b"\r"
    last = end = data.rfind(newline) + 1
    inside = b'"' in data and data.count(b'"', 0, end) % 2
    for _ in range(1000):
        if not inside:
            return end
        previous = data.rfind(newline, 0, end - 1) + 1
        inside ^= data.count(b'"', previous, end) % 2
        end = previous
    return last  # no cell has so many lines: the odd quote is an inch mark
