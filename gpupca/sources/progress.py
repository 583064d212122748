"""A progress bar for passes that turn out to be long."""

import sys
from collections.abc import Callable
from typing import Any

_PATIENCE_SECONDS = 1.5
# A pass over fewer values ends before a bar would appear, so it need not pay for making one.
_LONG_PASS = 2**27


class Progress:
    """A context that gives a function to call with each amount done, or None if nobody watches."""

    def __init__(
        self, wanted: bool | None, total: int | None, unit: str, values: float = _LONG_PASS
    ) -> None:
        self._bar: Any = None
        if wanted or (wanted is None and values >= _LONG_PASS and _on_terminal()):
            from tqdm import tqdm

            delay = 0 if wanted else _PATIENCE_SECONDS
            self._bar = tqdm(
                total=total, unit=f" {unit}", unit_scale=True, delay=delay, leave=False
            )

    def __enter__(self) -> Callable[[int], object] | None:
        return None if self._bar is None else self._advance

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def _advance(self, amount: int) -> None:
        with self._bar.get_lock():
            self._bar.update(amount)


def _on_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()
