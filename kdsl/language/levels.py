"""The number that stands for a cell. It depends on the cell alone, so any two tables agree on it.

Model files hold these numbers, so a change here needs a new format.
"""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from hashlib import blake2b

EPOCH = datetime(1970, 1, 1)
TRUTHS = {"false": 0.0, "true": 1.0}

_NUMBER = re.compile(r"-?[0-9][0-9.]{0,22}(e[-+][0-9]{2,3})?")
_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")


def level_value(text: str) -> float:
    """`20` is 20, `TRUE` is 1 and an ISO day is its date; other text gets a digest between 0 and 1."""
    with suppress(ValueError):
        if _NUMBER.fullmatch(text) and number_level(float(text)) == text:
            return float(text)
        if _DAY.fullmatch(text):
            return days_of(text)
    if (truth := TRUTHS.get(text.lower())) is not None:
        return truth
    return int.from_bytes(blake2b(ascii(text).encode(), digest_size=8).digest()) / 2**64


def number_level(value: float) -> str:
    """The spelling of a number as a level."""
    return repr(float(value) + 0.0).removesuffix(".0")


def days_of(text: str) -> float:
    """Days since 1970-01-01 for an ISO date or time; one with a zone is taken to UTC."""
    moment = datetime.fromisoformat(text)
    if moment.tzinfo:
        moment = moment.astimezone(UTC).replace(tzinfo=None)
    return (moment - EPOCH) / timedelta(days=1)


def date_text(days: float) -> str:
    """ISO, to the second."""
    return (EPOCH + timedelta(seconds=round(days * 86400))).isoformat(" ").removesuffix(" 00:00:00")


# What a gap counts as where it is compared, or is a level of its own. In a table it is NaN.
GAP = level_value("")
