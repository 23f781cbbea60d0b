"""Tables as people save them, read into columns of numbers, dates and categories.

1. `open_source` opens a file by its suffix (`formats`, `text`, `sheets`) and finds the table in its
   first rows. `layout` has the rule for that, which looks only at the `shapes` of rows.
2. `read_table` takes the rows in blocks. Arrow parses text (`delimited`), `body` leaves out what is
   no data, and `columns` turns cells into floats by the `readings` that fit all of them.
3. `refuse_doubts` looks among the values for totals, codes and the like.

Whatever is left out is listed in a note. What can be read in two ways is refused, with its cause.
"""

from talweg.tables.columns import Column
from talweg.tables.doubts import refuse_doubts
from talweg.tables.formats import open_source
from talweg.tables.source import Dialect, Source, naming
from talweg.tables.table import Table, read_table

__all__ = [
    "Column", "Dialect", "Source", "Table", "naming", "open_source", "read_table", "refuse_doubts",
]  # fmt: skip
