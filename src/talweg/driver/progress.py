"""A progress bar for runs that last, on a terminal or in a notebook."""

from __future__ import annotations

import math
import sys
import threading
import time
from typing import Any

from talweg.driver.limits import Limits
from talweg.driver.loop import Run

DELAY = 1.5  # seconds before the bar appears
INTERVAL = 0.1  # seconds between redraws


class Bar:
    """Drawn from the loop itself, so there is no thread, and Rich is loaded only when it shows."""

    def __init__(self, limits: Limits, starts: int, unit: str, wanted: bool | None) -> None:
        self._limits, self._starts, self._unit = limits, starts, unit
        self._began = time.monotonic()
        self.due = self._began + DELAY if wanted or wanted is None else math.inf
        self._progress: Any = None
        self._cell: Any = None  # the display handle, in a notebook

    def draw(self, run: Run[object], finished: int, now: float) -> None:
        """Show `run`, which comes after `finished` other starts."""
        limits = self._limits
        iterations = run.iteration + (run.underway.share if run.underway else 0)
        done = finished + (iterations / limits.max_iter if limits.max_iter else 0)
        label = f"{self._unit} {iterations:,.{int(iterations % 1 > 0)}f}"
        if self._starts > 1:
            label = f"start {finished + 1}/{self._starts}, {label}"
        rate = "" if math.isnan(run.rate) else f"  rate {run.rate:.3g}"
        held_out = "".join(f"  validation {cost:.4g}" for cost in run.validation.costs[-1:])
        digits = 4 if held_out else 6  # so that the line fits in 80 columns
        self.show(done, label, f"cost {run.point.value:.{digits}g}{held_out}{rate}", now)

    def show(self, done: float, label: str, figures: str, now: float) -> None:
        """`done` counts the runs that have ended."""
        if self._progress is None and not self._open():
            self.due = math.inf
            return
        progress, elapsed = self._progress, now - self._began
        share = max(done / self._starts, elapsed / (self._limits.max_time or math.inf))
        figures += f"  {elapsed:.0f} s"
        progress.update(progress.task_ids[0], completed=share, description=label, figures=figures)
        if self._cell is None:
            progress.refresh()
        else:
            self._cell.update(progress.make_tasks_table(progress.tasks))
        self.due = now + INTERVAL

    def close(self) -> None:
        """Take the bar off the screen."""
        if self._cell is not None:
            self._cell.update({"text/plain": ""}, raw=True)
        elif self._progress is not None:
            self._progress.stop()

    def _open(self) -> bool:
        if threading.current_thread() is not threading.main_thread():
            return False
        notebook = "ipykernel" in sys.modules
        if not notebook and not (sys.stderr is not None and sys.stderr.isatty()):
            return False
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        console = Console(stderr=True)
        if not (console.is_jupyter or console.is_terminal):
            return False
        self._progress = Progress(
            TextColumn("{task.description}"),
            BarColumn(bar_width=24),
            TextColumn("{task.fields[figures]}"),
            console=console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=sys.stdout is not None and sys.stdout.isatty(),
        )
        # Without a budget of the user's, nobody knows how long the run is: the bar only pulses.
        bounded = self._limits.max_iter or self._limits.max_time or self._starts > 1
        self._progress.add_task("", total=1 if bounded else None, figures="")
        if console.is_jupyter:
            from IPython.display import display

            self._cell = display({"text/plain": ""}, raw=True, display_id=True)
        else:
            self._progress.start()
        return True
