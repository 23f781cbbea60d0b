"""Tables as people save them, read once into columns of numbers, dates and categories."""

from talweg.tables.columns import Column
from talweg.tables.doubts import refuse_doubts
from talweg.tables.formats import open_source
from talweg.tables.source import Dialect, Source, naming
from talweg.tables.table import Table, read_table

__all__ = [
    "Column", "Dialect", "Source", "Table", "naming", "open_source", "read_table", "refuse_doubts",
]  # fmt: skip
