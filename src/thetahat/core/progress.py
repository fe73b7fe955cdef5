"""A progress bar for long computations."""

import sys
import time
from typing import Any, Self

_DISPLAY_DELAY_SECONDS = 1.0


class ProgressBar:
    """Counts steps, up to `total` if that is known. It appears after a delay, and only in a terminal or a notebook."""

    def __init__(self, label: str, total: int | None) -> None:
        self._label = label
        self._total_steps = total
        self._completed_steps = 0
        self._start_time = time.monotonic()
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self, steps: int) -> None:
        self._completed_steps += steps
        if self._bar is None and time.monotonic() - self._start_time > _DISPLAY_DELAY_SECONDS and _is_interactive():
            from tqdm.auto import tqdm

            previous_steps = self._completed_steps - steps
            self._bar = tqdm(desc=self._label, total=self._total_steps, initial=previous_steps, leave=False, unit="")
        if self._bar is not None:
            self._bar.update(steps)


def _is_interactive() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
