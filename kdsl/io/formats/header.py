"""Whether a delimited file has a row of column names, and what stands above it."""

from itertools import pairwise

from kdsl.io.roles import LIKELY_LABEL_NAMES, name_key
from kdsl.io.schema import Schema
from kdsl.language.levels import TRUTHS
from kdsl.table import dates
from kdsl.table.spelling import MISSING, clean, is_number, is_word, to_number

SAMPLE_COLUMNS = 100
MOST_TITLE_ROWS = 20

Fields = list[str]


def used_width(fields: Fields) -> int:
    return next(place + 1 for place in reversed(range(len(fields))) if fields[place].strip())


def is_comment(fields: Fields) -> bool:
    return fields[0].lstrip(" ").startswith("#")


def find_header(rows: list[Fields], width: int, schema: Schema | None) -> tuple[Fields | None, int]:
    """The column names, if there are any, and the row where the data starts."""

    def is_title(fields: Fields) -> bool:
        is_alone = used_width(fields) == 1 and (len(fields) < width or (width > 2 and not schema))
        return (is_alone and is_word(fields[0])) or (is_comment(fields) and len(fields) != width)

    def is_preamble(fields: Fields) -> bool:
        """Looser than a title, and so skipped only if a header follows."""
        is_thin = 2 * len(set(fields) - {""}) <= width and not any(map(is_number, fields))
        return is_title(fields) or is_thin or len(fields) < width - 1 or used_width(fields) > width

    first = next((place for place, fields in enumerate(rows) if not is_title(fields)), len(rows))
    full = [
        place for place in range(len(rows))[first : first + MOST_TITLE_ROWS] if not is_preamble(rows[place])
    ]
    exact = [place for place in full if len(rows[place]) >= width]
    for place in dict.fromkeys([*exact[:1], *full[:1], first]):
        if place < len(rows) and (names := _as_header(rows[place], rows[place + 1 :], width, schema)):
            return names, place + 1
    return None, first


def _as_header(fields: Fields, below: list[Fields], width: int, schema: Schema | None) -> Fields | None:
    body = [other for other in below if len(other) == width and other != fields]
    if len(fields) == width - 1:
        # Either the data lines end in a separator, or they start with row names, as R writes them.
        fields = ["", *fields] if any(other[-1].strip() for other in body) else [*fields, ""]
    if len(fields) < width or used_width(fields) > width:
        return None
    names = [fields[0].removeprefix("# "), *fields[1:width]]
    return names if _is_header([*map(clean, names)], body, schema) else None


def _is_header(names: Fields, body: list[Fields], schema: Schema | None) -> bool:
    if schema and (verdict := _judge_by_training(names, schema)) is not None:
        return verdict
    places = sorted({*range(len(names))[:SAMPLE_COLUMNS], len(names) - 1})
    below = {at: [cell for fields in body if (cell := clean(fields[at])) not in MISSING] for at in places}
    numeric = {at for at, cells in below.items() if 2 * sum(map(is_number, cells)) > len(cells)}
    dated = {at for at in below.keys() - numeric if all(map(dates.has_shape, below[at][:5]))}
    words = {at for at in places if is_word(names[at]) and not (at in dated and dates.has_shape(names[at]))}
    numeric |= {at for at in dated if below[at]}
    new = {at for at in words if names[at] not in below[at]}
    if any(name_key(names[at]) in LIKELY_LABEL_NAMES - {"y"} for at in new):
        return True
    if 2 * len(new) < len(words):
        return False
    if _numbers_columns(names, below, new):
        return True
    if numeric:
        return 2 * len(new & numeric) >= sum(bool(names[at]) for at in numeric) and bool(new & numeric)
    return all(at in new for at in places if names[at])


def _numbers_columns(names: Fields, below: dict[int, Fields], new_words: set[int]) -> bool:
    """Whether the row's rising numbers are names: pandas' 0, 1, 2, or years or wavelengths beside a word."""
    numbers = {at: value for at in below if (value := to_number(names[at])) is not None}
    if len(numbers) < 3 or any(a >= b for a, b in pairwise(numbers.values())):
        return False
    has_fractions = any("." in cell for at in numbers for cell in below[at])
    if [names[at] for at in numbers][:10] == [*map(str, range(len(numbers)))][:10]:
        return has_fractions or len(numbers) > 5

    def is_foreign(at: int) -> bool:
        values = [value for cell in below[at] if (value := to_number(cell)) is not None]
        return len(values) >= 10 and not min(values) <= numbers[at] <= max(values)

    return bool(new_words) and 2 * sum(map(is_foreign, numbers)) > len(numbers)


def _judge_by_training(names: Fields, schema: Schema) -> bool | None:
    """A file to predict may have a single row, too few to show what its columns hold."""
    known = {name_key(column.name) for column in schema.columns if column.is_feature}
    found = known.intersection(map(name_key, names))
    if schema.has_header and (found == known or 2 * sum(map(is_word, found)) > len(known)):
        return True
    levels = {level for column in schema.columns for level in column.levels}
    return (
        False if any((name in levels and is_word(name)) or name.lower() in TRUTHS for name in names) else None
    )
