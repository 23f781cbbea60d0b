"""Tables as people save them, read once into columns of numbers, dates and categories."""

from talweg.models.tables.columns import Column
from talweg.models.tables.doubts import refuse_doubts
from talweg.models.tables.formats import open_source
from talweg.models.tables.source import Dialect, Source, naming
from talweg.models.tables.table import Table, read_table

__all__ = [
    "Column", "Dialect", "Source", "Table", "naming", "open_source", "read_table", "refuse_doubts",
]  # fmt: skip
