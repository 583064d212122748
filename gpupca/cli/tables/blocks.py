"""A text file as blocks of whole rows in UTF-8."""

import codecs
import contextlib
import io
import lzma
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import chardet
import pyarrow as pa

BLOCK_BYTES = 1 << 23
_MOST_LINES_IN_A_CELL = 1000  # beyond that, an odd quote is an inch mark
_COMPRESSION = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}  # Arrow has no xz
# A table has few words. Given every code page to choose from, a detector takes Spanish for Thai.
_KNOWN = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp949", "cp1252"]


class Blocks:
    def __init__(self, path: Path, encoding: str | None, text: str | None = None) -> None:
        self._path, self._text = path, text
        if not encoding:
            sample = self._sample()
            encoding = chardet.detect(sample, include_encodings=_KNOWN)["encoding"]
            if not encoding and 0 in sample:
                raise ValueError(
                    f"{path} is a binary file of a kind that is not read: save it as CSV, Parquet, "
                    "Feather, .xlsx or .npy, or unpack it if it is not named .gz, .bz2, .xz or .zst"
                )
        try:
            "".encode(encoding := encoding or "utf-8")
        except LookupError:
            raise ValueError(f"unknown encoding {encoding!r}: try utf-8, cp949 or cp1252") from None
        # Windows saves "EUC-KR" with CP949's extra syllables.
        self.encoding = codecs.lookup(encoding).name.replace("euc_kr", "cp949")

    def first_lines(self, count: int, titles: int) -> list[str]:
        """The `titles` and so many more lines, or as few as five if they are very long."""
        with self._open(self.encoding) as file:
            lines = [*islice(file, titles + 5), *file.readlines(1 << 20)][: titles + count]
        return [line.removeprefix("\ufeff") for line in lines]

    def after(self, n_lines: int) -> Iterator[tuple[bytes, float]]:
        """Each block, with the share of the file read so far."""
        # Decoding CP949 costs as much as parsing it, and a block of plain digits does not need it.
        late = self.encoding == "cp949"
        with self._open("latin-1" if late else self.encoding) as file:
            list(islice(file, n_lines))
            while block := file.read(BLOCK_BYTES) + file.readline():
                parts, in_cell = [block], '"' in block and block.count('"') % 2
                while in_cell and len(parts) < _MOST_LINES_IN_A_CELL:
                    parts.append(file.readline())
                    in_cell ^= parts[-1].count('"') % 2
                if not (block := "".join(parts)).isascii() and late:
                    block = block.encode("latin-1").decode("cp949")
                yield block.removeprefix("\ufeff").encode(), self._raw.tell() / self._raw.size()

    def _sample(self) -> bytes:
        """The first words that are not ASCII, once each: digits and repeats mislead a detector."""
        with self._open("latin-1") as file:
            parts = iter(lambda: file.read(BLOCK_BYTES // 8).encode("latin-1"), b"")
            part = next((part for part in parts if not part.isascii() or 0 in part), b"")
        words = dict.fromkeys(re.findall(rb"[A-Za-z\x80-\xff]+", part))
        return part if 0 in part else b" ".join(word for word in words if not word.isascii())

    @contextlib.contextmanager
    def _open(self, encoding: str) -> Iterator[io.TextIOWrapper]:
        path, text = self._path, self._text
        self._raw = pa.OSFile(bytes(path)) if text is None else pa.BufferReader(text.encode())
        stream = pa.input_stream(self._raw, _COMPRESSION.get(suffix := path.suffix.lower()))
        try:
            with io.TextIOWrapper(
                lzma.LZMAFile(stream) if suffix == ".xz" else stream, encoding, newline=""
            ) as file:
                yield file
        except UnicodeError:
            raise ValueError(f"{path} is not {self.encoding} text: set --encoding") from None
        except (EOFError, lzma.LZMAError) as error:
            raise ValueError(f"{path} is damaged, or is not xz: {error}") from None
