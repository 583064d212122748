"""Output files, which appear whole or not at all, and never in place of an input."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from gpupca.cli.tables.writing import SUFFIXES
from gpupca.model.files import replacing

_SUFFIXES = {"--scores": SUFFIXES, "--plot": (".png", ".svg", ".pdf", ".jpg", ".jpeg")}


@contextlib.contextmanager
def staged(outputs: Mapping[str, Path | None], inputs: Sequence[Path]) -> Iterator[dict[str, Path]]:
    """Temporary paths by option, for the outputs asked for. They replace those if all goes well."""
    wanted = {option: path for option, path in outputs.items() if path}
    taken = {"the input": list(inputs)}
    for option, path in wanted.items():
        _check(option, path, taken)
        taken[option] = [path]
    with contextlib.ExitStack() as stack:
        yield {option: stack.enter_context(replacing(path)) for option, path in wanted.items()}


def _check(option: str, path: Path, taken: Mapping[str, Sequence[Path]]) -> None:
    for owner, others in taken.items():
        if any(_same_file(path, other) for other in others):
            raise ValueError(f"{option} {path} would overwrite {owner}: choose another name")
        if any(
            other.is_dir() and path.resolve().is_relative_to(other.resolve()) for other in others
        ):
            raise ValueError(f"{option} {path} would become part of {owner}: choose another folder")
    if option in _SUFFIXES and path.suffix.lower() not in _SUFFIXES[option]:
        raise ValueError(f"{option} {path} must end in one of {', '.join(_SUFFIXES[option])}")


def _same_file(a: Path, b: Path) -> bool:
    return a.samefile(b) if a.exists() and b.exists() else a.resolve() == b.resolve()
