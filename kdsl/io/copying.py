"""Columns as the file has them, to be written out again beside predictions."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from kdsl.io.formats.quoting import MARK
from kdsl.io.roles import find_column
from kdsl.io.sheet import Sheet
from kdsl.language.errors import KdslError
from kdsl.table.spelling import SEPARATOR, shown

LIBSVM_FIELDS = {
    "label": r"\s*([^\s:#]+)(?![^\s#])",
    "qid": r"[^#]*?\bqid:([^\s#]+)",
    "comment": r"[^#]*#\s*(.*\S)",
}


def copied(
    sheet: Sheet, wanted: Iterable[str | int], names: Sequence[str], rows: np.ndarray | slice
) -> dict[str, list[str]]:
    """To be called before `Sheet.table` takes over the columns' memory."""

    def cells(at: int) -> list[str]:
        spelt = sheet.verbatim(at)
        return spelt.by_row(np.array(spelt.text.replace(MARK, "").split(SEPARATOR), object))[rows].tolist()

    return {names[at]: cells(at) for at in [find_column(column, names) for column in wanted]}


def copied_fields(
    content: bytes, lines: np.ndarray, wanted: Iterable[str | int], indices: range
) -> dict[str, list[str]]:
    """From these lines of a LIBSVM file, where a feature that is not written is 0."""
    all_lines = content.splitlines()
    texts = [all_lines[line - 1].decode() for line in lines.tolist()]

    def column(name: str) -> tuple[str, list[str]]:
        if name in LIBSVM_FIELDS:
            pattern, absent = LIBSVM_FIELDS[name], ""
        elif re.fullmatch(r"f?[0-9]{1,16}", name) and (index := int(name.removeprefix("f"))) in indices:
            name, pattern, absent = f"f{index}", rf"[^#]*?(?<!\S)0*{index}:([^\s#]+)", "0"
        else:
            raise KdslError(
                f"there is no column {shown(name)}; a LIBSVM file has {', '.join(LIBSVM_FIELDS)}, "
                f"and f{indices.start} to f{indices.stop - 1}"
            )
        return name, [found[1] if found else absent for found in map(re.compile(pattern).match, texts)]

    return dict(column(str(name)) for name in wanted)
