"""The `gpupca` command. Each subcommand imports its libraries only when it runs."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import gpupca
from gpupca.cli import breakdown, options

_EXTRA_MODULES = {"chardet", "matplotlib", "pyarrow", "python_calamine"}
_LONGEST_MESSAGE = 900  # characters: a library's message may quote a whole row


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"gpupca: error: {message} (see `{self.prog} --help`)\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status. An error is one line on stderr."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    args = _parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say("warning", message)
            args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python flushes once more on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except (ImportError, MemoryError, OSError, RuntimeError, TypeError, ValueError) as error:
        _say("error", _explain(error))
        return 1
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="gpupca", description="Fast, accurate PCA on the CPU or a GPU.")
    parser.add_argument("--version", action="version", version=f"gpupca {gpupca.__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    options.add_parsers(subparsers)
    breakdown.add_parser(subparsers)
    return parser


def _explain(error: Exception) -> str:
    if isinstance(error, ImportError) and (error.name or "").split(".")[0] in _EXTRA_MODULES:
        return f"{error.name} is not installed: in your clone of gpupca, run pip install '.[cli]'"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) or type(error).__name__


def _say(kind: str, message: object) -> None:
    line = "".join(c if c.isprintable() else " " for c in str(message))
    if len(line) > _LONGEST_MESSAGE:
        line = f"{line[:300]} … {line[-300:]}"
    print(f"gpupca: {kind}: {line}", file=sys.stderr)
