"""A text file as blocks of whole rows in UTF-8."""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

BLOCK_BYTES = 1 << 23  # the first is an eighth of that, because it is read twice
_COMPRESSION = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
# A table has few words. Given every code page to choose from, a detector takes Spanish for Thai.
_KNOWN = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp949", "cp1252"]
_ASCII_SUPERSETS = {"ascii", "utf-8", "cp949", "cp1252", "iso8859-1"}


class Blocks:
    def __init__(self, path: Path, encoding: str | None, text: str | None = None) -> None:
        self._path, self._text, self.share_read = path, text, 0.0
        self.encoding = _codec_name(encoding or "ascii")  # until a block turns out to be more

    def __iter__(self) -> Iterator[bytes]:
        rest = b""
        for data in self._in_utf8():
            if end := _last_row_end(data := rest + data):
                yield data[:end]
            rest = data[end:]
        if rest:
            yield rest + b"\n"

    def first_lines(self, count: int, titles: int) -> list[str]:
        """The `titles` and so many more lines, or as few as five if they are very long."""
        lines: list[bytes] = []
        for block in self:
            if len(lines := lines + block.splitlines(keepends=True)) > titles + 4:
                break
        count = min(count, 5 + (1 << 20) // max(map(len, lines[:count]), default=1))
        return [line.decode() for line in lines[: titles + count]]

    def _in_utf8(self) -> Iterator[bytes]:
        path, text = self._path, self._text
        source = pa.OSFile(bytes(path)) if text is None else pa.BufferReader(text.encode())
        size, begun, decoder = source.size(), False, codecs.getincrementaldecoder(self.encoding)()
        try:
            with pa.input_stream(source, _COMPRESSION.get(path.suffix.lower())) as stream:
                while data := stream.read(BLOCK_BYTES if begun else BLOCK_BYTES // 8):
                    self.share_read, begun = source.tell() / size, True
                    # Plain digits need no decoding, which costs more than parsing them.
                    plain = data.isascii() and all(data[:2]) and not decoder.getstate()[0]
                    if not plain and self.encoding == "ascii":
                        import chardet

                        found = chardet.detect(data, max_bytes=len(data), include_encodings=_KNOWN)
                        self.encoding = _codec_name(found["encoding"] or "utf-8")
                        decoder = codecs.getincrementaldecoder(self.encoding)()
                    if not plain or self.encoding not in _ASCII_SUPERSETS:
                        data = decoder.decode(data).encode()
                    yield data.removeprefix(codecs.BOM_UTF8)
            decoder.decode(b"", final=True)
        except UnicodeError as error:
            raise ValueError(f"{path} is not {self.encoding}: set --encoding ({error})") from None


def _codec_name(encoding: str) -> str:
    try:
        "".encode(encoding)
    except LookupError:
        raise ValueError(f"unknown encoding {encoding!r}: try utf-8, cp949 or cp1252") from None
    # Windows saves "EUC-KR" with CP949's extra syllables.
    return codecs.lookup(encoding).name.replace("euc_kr", "cp949").removesuffix("-sig")


def _last_row_end(data: bytes) -> int:
    """The end of the last line that does not end inside a quoted cell."""
    newline = b"\n" if b"\n" in data else b"\r"
    # A final \r may be half of \r\n.
    last = end = data.rfind(newline, 0, len(data) - (newline == b"\r")) + 1
    inside = b'"' in data and data.count(b'"', 0, end) % 2
    for _ in range(1000):
        if not inside:
            return end
        previous = data.rfind(newline, 0, end - 1) + 1
        inside ^= data.count(b'"', previous, end) % 2
        end = previous
    return last  # no cell has so many lines: the odd quote is an inch mark
