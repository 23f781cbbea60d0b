"""The labels of rows that sum up a table, and are no observations."""

import re

_TOTALS = r"totals?|totale|totaal|sum|summe|gesamt|insgesamt|mean|mittelwert|moyenne"
_AVERAGES = r"average|avg|median|(std?|standard)[. _]*(dev|deviation|err|error)"
_AROUND = r"(?i)((grand|sub|overall|column)[- ]?)?({})(\W*|\s*[(±].*)"

# These are no category wherever they stand alone,
TOTAL = re.compile(_AROUND.format(_TOTALS))
SUBTOTAL = re.compile(r"(?i)sub[- ]?totals?\b.*")
# these are none in a closing row,
SUMMARY = re.compile(_AROUND.format(f"{_TOTALS}|{_AVERAGES}"))
# and these may be names, so they close a table only beside another or after a gap.
STATISTIC = re.compile(
    r"(?i)\W*(s\.?d|std|s\.?e\.?m?|rsd|cv|var|variance|min|max|minimum|maximum|range|n|count)\W*"
    rf"|(.*\W)?({_TOTALS}|{_AVERAGES})(\W.*)?"
)
