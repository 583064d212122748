"""Output files, which appear whole or not at all, and never in place of an input."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from gpupca.model.files import replacing

_SUFFIXES = {
    "--scores": (".csv", ".tsv", ".parquet", ".npy"),
    "--plot": (".png", ".svg", ".pdf", ".jpg", ".jpeg"),
}


@contextlib.contextmanager
def staged(outputs: Mapping[str, Path | None], inputs: Sequence[Path]) -> Iterator[dict[str, Path]]:
    """Temporary paths by option, for the outputs asked for. They replace those if all goes well."""
    wanted = {option: path for option, path in outputs.items() if path}
    taken = dict.fromkeys(inputs, "the input")
    for option, path in wanted.items():
        _check(option, path, taken)
        taken[path] = option
    with contextlib.ExitStack() as stack:
        yield {option: stack.enter_context(replacing(path)) for option, path in wanted.items()}


def _check(option: str, path: Path, taken: Mapping[Path, str]) -> None:
    for other, owner in taken.items():
        if path.resolve() == other.resolve() or (
            path.exists() and other.exists() and path.samefile(other)
        ):
            raise ValueError(f"{option} {path} would overwrite {owner}: choose another name")
        if other.is_dir() and path.resolve().is_relative_to(other.resolve()):
            raise ValueError(f"{option} {path} would become part of {owner}: choose another folder")
    if option in _SUFFIXES and path.suffix.lower() not in _SUFFIXES[option]:
        raise ValueError(f"{option} {path} must end in one of {', '.join(_SUFFIXES[option])}")
