"""A column of numbers, dates or durations along an axis of a picture."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axis import Axis
from matplotlib.dates import ConciseDateFormatter, date2num

from talweg.models import frames
from talweg.plot import style
from talweg.tables.readings import EPOCH


class Column(NamedTuple):
    name: object
    kind: str

    @property
    def origin(self) -> float:
        """Where a model's 0 lies on the axis: Matplotlib counts its days from another date."""
        return date2num(EPOCH) if self.kind == "date" else 0.0

    def places(self, values: Any) -> np.ndarray:
        return frames.numbers(values, self.kind) + self.origin

    def values(self, places: np.ndarray) -> np.ndarray:
        return frames.restored(places - self.origin, self.kind)

    def label(self, axis: Axis) -> None:
        axis.set_label_text(style.plain(self.name) + (" (days)" if self.kind == "time" else ""))
        if self.kind == "date":
            axis.axis_date()
            axis.set_major_formatter(ConciseDateFormatter(axis.get_major_locator()))
