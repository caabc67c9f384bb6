"""Times as seconds. A date is counted on the wall clock of its column's zone."""

import datetime as dt
from contextlib import suppress
from typing import cast
from zoneinfo import ZoneInfo

import numpy as np

from ..._backend import Array

DAY = 86_400
_EPOCH = dt.datetime(1970, 1, 1)
# Zones change their offsets on the quarter of an hour.
QUARTER = 900
# Python's dates end a day beyond these, in the years 1 and 9999.
_EARLIEST, _LATEST = -719_161 * DAY, 2_932_895 * DAY


def seconds(times: Array) -> Array:
    """Convert NumPy's dates or durations of any unit, which may be far from 1970."""
    if np.datetime_data(times.dtype)[0] in "YM":
        times = times.astype(f"{times.dtype.kind}8[s]")
    origin = np.zeros((), f"{times.dtype.kind}8[s]")
    found: Array = (times - origin) / np.timedelta64(1, "s")
    return found


def seconds_of(value: object) -> float:
    """Convert one time, on its own wall clock."""
    if isinstance(value, dt.date):
        span = (value.toordinal() - _EPOCH.toordinal()) * DAY
        return span + seconds_of(value.time()) if hasattr(value, "time") else span
    if isinstance(value, dt.time):
        span = 3600 * value.hour + 60 * value.minute + value.second
        return span + value.microsecond / 1e6
    if isinstance(value, dt.timedelta):
        return value.total_seconds()
    if hasattr(value, "start_time"):  # A period.
        return seconds_of(value.start_time)
    return float(seconds(np.array([value]))[0])


def first_days(years: Array | int, months: Array | int) -> Array:
    """Count the days from 1970 to the first of each month, which may be past 12."""
    # A year from March ends with its leap day.
    count = np.add(12 * years, months - 3).astype(np.int64)
    past, in_year = count // 12, (153 * (count % 12) + 2) // 5
    days: Array = 365 * past + past // 4 - past // 100 + past // 400 + in_year
    return days - 719_468


def calendar(times: Array) -> tuple[Array, Array, Array]:
    """Find years, months, and days of the month from 0, of which 30 is any last one."""
    days = (times // DAY).astype(np.int64)
    # 4,800 months have 146,097 days, so this is a day's month or the next.
    count = (days + 15) * 4800 // 146_097
    count -= days < first_days(1970, count + 1)
    first, after = (first_days(1970, count + each) for each in (1, 2))
    days = np.where(days + 1 == after, 30, days - first)
    return 1970 + count // 12, 1 + count % 12, days


def in_century(times: Array, first_year: int) -> Array:
    """Move dates by whole centuries, into the one that begins with ``first_year``."""
    years, months, _ = calendar(times)
    new = first_days(first_year + (years - first_year) % 100, months)
    moved: Array = times + DAY * (new - first_days(years, months))
    return moved


def zone_name(zone: dt.tzinfo) -> str:
    """Name a zone as pandas does: "Europe/Oslo", "dateutil/Europe/Oslo" or "+01:00"."""
    # Like pandas, go by the file of a zone from dateutil, if that is in the database.
    if "zoneinfo/" in (path := str(getattr(zone, "_filename", ""))):
        return "dateutil/" + path.rpartition("zoneinfo/")[2]
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return str(name)
    if zone.utcoffset(None) is None:  # It has rules but no name, so `tzinfo` raises.
        return repr(zone)
    offset = _EPOCH.replace(tzinfo=zone).isoformat()[19:25]
    return "UTC" if offset == "+00:00" else offset


def offsets(times: Array, zone: str | None, *, are_local: bool) -> Array | float:
    """Find how many seconds a zone's clocks are ahead of UTC at these times."""
    if zone is None:
        return 0.0
    info = tzinfo(zone)
    if (fixed := info.utcoffset(None)) is not None:
        return fixed.total_seconds()
    quarters, places = np.unique(np.nan_to_num(times) // QUARTER, return_inverse=True)
    starts = (quarters * QUARTER).tolist()
    return np.array([_offset(each, info, are_local) for each in starts])[places]


def _offset(time: float, zone: dt.tzinfo, is_local: bool) -> float:
    date = _EPOCH + dt.timedelta(seconds=min(max(time, _EARLIEST), _LATEST))
    date = date.replace(tzinfo=zone if is_local else dt.UTC)
    return (date.astimezone(zone).utcoffset() or dt.timedelta()).total_seconds()


def tzinfo(zone: str) -> dt.tzinfo:
    with suppress(ValueError):
        offset = zone.removeprefix("UTC") or "Z"
        return cast(dt.tzinfo, dt.datetime.strptime(offset, "%z").tzinfo)
    return ZoneInfo(zone.removeprefix("dateutil/"))
