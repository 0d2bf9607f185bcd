"""The time of day: as users give it, as files state it, and as tables show it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path

Moment = datetime | str | float

# A device whose clock was never set states the year 1904, 1970 or so.
FIRST_YEAR = 1990
# Apple's comes first, as its devices change the other one when a file is exported.
_TIME_TAGS = ("com.apple.quicktime.creationdate", "creation_time")
_NAMED_TIME = re.compile(
    r"(?<!\d)((?:19|20)\d\d)[-_.]?(\d\d)[-_.]?(\d\d)(?:[-_T ]{0,3}| at )"
    r"(\d\d)[-_.:h]?(\d\d)[-_.:m]?(\d\d)(?:\d{3})?(?!\d)(Z(?![a-z]))?"
)


def unix_time(moment: Moment) -> float:
    """A `datetime`, ISO 8601 text or Unix time as the last. Without a zone, it is local time.

    Examples:
        >>> unix_time("1970-01-01 02:00:30+02:00")
        30.0
    """
    if isinstance(moment, str):
        try:  # Python 3.10 reads neither Z nor an offset without a colon.
            text = re.sub(r"(:\d\d(?:\.\d+)?[+-]\d\d)(\d\d)$", r"\1:\2", moment.strip())
            moment = datetime.fromisoformat(re.sub("Z$", "+00:00", text))
        except ValueError:
            raise ValueError(
                f"a start time looks like 2026-05-17T08:30:00 or 2026-05-17T08:30:00+02:00,"
                f" got {moment!r}"
            ) from None
    return moment.timestamp() if isinstance(moment, datetime) else float(moment)


def iso_time(unix: float) -> str:
    """In ISO 8601 and UTC, to the nearest millisecond."""
    return datetime.fromtimestamp(unix + 0.0005, timezone.utc).isoformat(timespec="milliseconds")


def tagged_time(tags: Mapping[str, str]) -> float | None:
    """The Unix time at which a container's tags say that it was begun."""
    for name in _TIME_TAGS:
        with suppress(KeyError, ValueError):
            if int(tags[name][:4]) >= FIRST_YEAR:
                return unix_time(tags[name])
    return None


def named_time(path: Path) -> float | None:
    """The first date and time in a file's name, or in that and its folder's, as Unix time.

    Examples:
        >>> named_time(Path("gate_20010909T014640Z.mp4")), named_time(Path("clip12.mp4"))
        (1000000000.0, None)
    """
    for text in (path.stem, f"{path.absolute().parent.name}_{path.stem}"):
        for *fields, zone in _NAMED_TIME.findall(text):
            year, month, day, hour, minute, second = map(int, fields)
            with suppress(ValueError):
                moment = datetime(year, month, day, hour, minute, second)
                return moment.replace(tzinfo=timezone.utc if zone else None).timestamp()
    return None
