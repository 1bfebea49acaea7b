"""Reading a column of end dates, in whichever way a spreadsheet has written them."""

import re
import warnings
from collections.abc import Iterable
from datetime import date, datetime, timedelta

from dateutil import parser

from facespace.errors import RequestError
from facespace.times import NEVER, end_of

# A spreadsheet counts days from here, and shows the count where a cell has lost its format.
_FIRST_DAY = date(1899, 12, 30)
_DAY_COUNT = re.compile(r"[3-7][0-9]{4}")
_DAY_AND_MONTH = re.compile(r"([0-9]{1,2})([./-]) ?([0-9]{1,2})\2")
_MONTHS = 12
# The parser fills in what a text lacks. A part that follows these defaults was not in the text.
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 2)


class DateColumn:
    """Whether the day or the month comes first is learned from all the column's `cells`."""

    def __init__(self, cells: Iterable[str]) -> None:
        orders = {_is_day_first(cell) for cell in cells} - {None}
        self._is_day_first = orders.pop() if len(orders) == 1 else None

    def end(self, text: str) -> datetime | None:
        """The moment at which a cell's time is up, or None for never. A day counts whole."""
        if text.lower() == NEVER:
            return None
        if _DAY_COUNT.fullmatch(text):
            return end_of(_FIRST_DAY + timedelta(days=int(text)))
        is_day_first = self._order_of(text)
        try:
            # A zone that the parser does not know would only get a warning, and be ignored.
            with warnings.catch_warnings(action="error", category=parser.UnknownTimezoneWarning):
                one, other = (
                    parser.parse(text, default=d, dayfirst=is_day_first) for d in _DEFAULTS
                )
        except ValueError, OverflowError, parser.UnknownTimezoneWarning:
            one, other = _DEFAULTS
        if one != other:
            raise RequestError(f"{text[:40]!r} is not a whole date. Write it as in 2027-01-31.")
        # Spreadsheets add the time 00:00 to a plain date.
        return end_of(one if one.hour or one.minute else one.date())

    def _order_of(self, text: str) -> bool:
        """Whether the day comes first in this cell."""
        found = _DAY_AND_MONTH.match(text)
        if not found or int(found[1]) == int(found[3]):
            return False
        for is_day_first in _is_day_first(text), self._is_day_first:
            if is_day_first is not None:
                return is_day_first
        raise RequestError(
            f"{text[:40]!r} may start with the day or with the month, and the other dates do not "
            "tell. Write it as in 2027-01-31."
        )


def _is_day_first(text: str) -> bool | None:
    """None unless the text itself shows the order. Dates with dots start with the day."""
    if not (found := _DAY_AND_MONTH.match(text)):
        return None
    if int(found[3]) > _MONTHS:
        return False
    return True if int(found[1]) > _MONTHS or found[2] == "." else None
