"""Large delimited text, parsed by pyarrow a block at a time on all cores.

It takes files with one row on each line, whose columns stay as the first rows show them. For any other the
caller goes cell by cell, which also names the line of a fault.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv

from kdsl.compiler.threads import parallel_map, workers
from kdsl.io.formats import quoting
from kdsl.io.sheet import Sheet
from kdsl.io.source import Bytes, is_utf8
from kdsl.table.cells import FEW_LEVELS, Cells, Spelt, Typed
from kdsl.table.dates import MICROSECONDS
from kdsl.table.memory import require_memory
from kdsl.table.spelling import MISSING, MISSING_NUMBER, SEPARATOR

BLOCK_BYTES = 1 << 20
PARTS = 12  # larger blocks parse faster, but all threads together may hold only one such part of the file
BYTES_PER_COLUMN = 4000  # pyarrow takes some microseconds for each column of each block
NUMBER, DATE, WORD = pa.float64(), pa.timestamp("us"), pa.dictionary(pa.int32(), pa.string())
POOL = pa.system_memory_pool()  # the default one holds on to what it has freed

_ISO = re.compile(r"[12]\d{3}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?")
_ALIGNING = re.compile(rb" (?:(?<![^ \n] )|(?![^\r\n]))")


class Irregular(Exception):
    pass


class Block(NamedTuple):
    start: int
    end: int
    rows: slice


class Blocks:
    def __init__(self, content: Bytes, start: int, width: int, separator: str) -> None:
        self.content, self.separator, self.names = content, separator, [*map(str, range(width))]
        tail = content[max(start, len(content) - 1000) :]
        end = len(content) - len(tail) + len(tail.rstrip(b"\r\n"))
        share = min(end // (PARTS * workers()), 4 * BLOCK_BYTES)
        size = max(share, BLOCK_BYTES, BYTES_PER_COLUMN * width)
        bounds = [start]
        while bounds[-1] < end:
            bounds.append(_line_start(content, bounds[-1] + size, end))
        counts = parallel_map(lambda nth: self._count_lines(*bounds[nth : nth + 2]), range(len(bounds) - 1))
        rows = np.cumsum([0, *counts]).tolist()
        self.blocks = [
            Block(bounds[nth], bounds[nth + 1], slice(*rows[nth : nth + 2])) for nth in range(len(counts))
        ]
        self.rows = rows[-1]

    def _count_lines(self, start: int, end: int) -> int:
        text = self.content[start:end]
        if not is_utf8(text) or text.startswith(BOM_UTF8):  # which pyarrow would drop
            raise Irregular
        return 1 + int(np.count_nonzero(np.frombuffer(text, np.uint8)[:-1] == ord("\n")))

    def read(
        self, types: dict[int, Any], space: Any, decimal: str = ".", gaps: Sequence[str] = ()
    ) -> dict[int, Spelt]:
        """Fill the rows of `space` with numbers, days and codes, and return the columns of words."""
        options = csv.ConvertOptions(
            column_types={self.names[at]: kind for at, kind in types.items()},
            include_columns=[self.names[at] for at in types],
            null_values=list(gaps),
            decimal_point=decimal,
            check_utf8=False,
        )
        numbers, dates, words = (
            {at: nth for nth, (at, kind) in enumerate(types.items()) if kind == each}
            for each in (NUMBER, DATE, WORD)
        )
        codes = {at: space[at].view(np.int64) for at in words}

        def fill(block: Block) -> list[Any]:
            batch = self._parse(block, options, list(words.values()))
            if numbers:
                space[list(numbers), block.rows] = _floats(batch.select(list(numbers.values())))
            for at, nth in dates.items():
                ticks = _floats(pa.record_batch([batch[nth].view(pa.int64())], ["ticks"]))
                np.divide(ticks[0], MICROSECONDS, out=space[at, block.rows])
            for at, nth in words.items():
                codes[at][block.rows] = _integers(batch[nth].indices)
            return [batch[nth].dictionary for nth in words.values()]

        found = zip(*parallel_map(fill, self.blocks), strict=True)
        spelt = parallel_map(lambda pair: self._joined(*pair), list(zip(codes.values(), found, strict=True)))
        return dict(zip(words, spelt, strict=True))

    def _parse(self, block: Block, options: Any, words: list[int]) -> Any:
        text = self.content[block.start : block.end]
        batch = self._batch(text, options)
        ends_in_quote = text.count(b'"', text.rfind(b"\n", 0, -1) + 1) % 2
        if ends_in_quote or batch.num_rows != block.rows.stop - block.rows.start:
            raise Irregular
        if all(
            map(_has_gaps, sorted(batch.columns, key=lambda column: column.type == WORD))
        ) and self._has_blank_row(text):
            raise Irregular
        if self.separator == " " and (
            b"\t" in text or (any(map(_has_gaps, batch.columns)) and _ALIGNING.search(text))
        ):
            raise Irregular  # white space that only aligns makes no gaps
        if words and b'"' in text:
            entries = b"\0".join(_text(batch[nth].dictionary) for nth in words).join([b"\0", b"\0"])
            if b'\0 "' in entries:  # pyarrow takes a quote after a space as it is
                raise Irregular
            gaps = [word for word in quoting.WORDS if f"\0{word}\0".encode() in entries]
            if gaps := [word for word in gaps if f'"{word}"'.encode() in text]:
                return self._batch(quoting.marked(text, self.separator, gaps), options)
        return batch

    def _batch(self, text: bytes, options: Any) -> Any:
        whole = csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=self.names)
        parsing = csv.ParseOptions(delimiter=self.separator)
        table = csv.read_csv(pa.BufferReader(text), whole, parsing, options, POOL)
        if not table.num_rows:
            raise Irregular
        batches = table.to_batches()
        return batches[0] if len(batches) == 1 else table.combine_chunks().to_batches()[0]

    def _has_blank_row(self, text: bytes) -> bool:
        return bool(re.search(rb'\n[%b \t"]+\r?(?:\n|\Z)' % re.escape(self.separator).encode(), b"\n" + text))

    def _joined(self, codes: np.ndarray, dictionaries: Sequence[Any]) -> Spelt:
        """Each block has its own codes so far."""
        whole = compute.dictionary_encode(pa.concat_arrays(dictionaries, POOL), memory_pool=POOL)
        renumbered = np.split(_integers(whole.indices), np.cumsum([*map(len, dictionaries)])[:-1])
        for block, new in zip(self.blocks, renumbered, strict=True):
            codes[block.rows] = new.take(codes[block.rows])
        return Spelt(_text(whole.dictionary).decode(), codes)


def read(
    content: Bytes,
    start: int,
    first_line: int,
    separator: str,
    sample: Sheet,
    decimal: str,
    missing: Sequence[str],
) -> Sheet | None:
    """The rows from the byte `start` on. `sample` holds the first of them."""
    gaps = {spelling for gap in MISSING_NUMBER for spelling in (gap, gap.upper(), gap.title())} | MISSING
    gaps = {before + gap for gap in gaps.union(missing) for before in ("", " ", quoting.MARK)}
    width = len(sample.columns)
    types = {at: _type(cells, decimal, gaps, at in (0, width - 1)) for at, cells in enumerate(sample.columns)}
    try:
        blocks = Blocks(content, start, width, separator)
        if blocks.rows * width > len(content):
            raise Irregular
        require_memory(8 * blocks.rows * width, f"a table of {blocks.rows:,} rows and {width:,} columns")
        space = np.empty((width, blocks.rows))
        words = blocks.read(types, space, decimal, sorted(gaps))
    except (Irregular, pa.ArrowException):
        return None
    if sample.header and len(words) == width and sample.header[0] in words[0].split():
        return None  # the header may be repeated

    def place(row: int) -> str:
        return f"line {first_line + row}"

    def spell(at: int) -> Spelt:
        spelt = blocks.read({at: WORD}, {at: np.empty(blocks.rows)})[at]
        return spelt._replace(text=spelt.text.replace(quoting.MARK, ""))

    columns = [
        Cells(cells.name, words[at], place)
        if at in words
        else Typed(
            cells.name,
            "date" if types[at] == DATE else "number",
            space[at],
            partial(spell, at),
            place,
            cells.spelt,
        )
        for at, cells in enumerate(sample.columns)
    ]
    return Sheet(columns, sample.header, blocks.rows, lambda at: words.get(at) or spell(at), space=space)


def _type(cells: Cells, decimal: str, gaps: set[str], may_be_label: bool) -> Any:
    """Classes are read as words, since their spelling is needed."""
    filled = set(cells.spelt.split()) - gaps
    if len(filled) <= 3 * FEW_LEVELS * may_be_label:
        return WORD
    number = rf" *[-+]?(?:\d+(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)? *"
    if re.fullmatch(rf"(?:{number}{SEPARATOR})*+", SEPARATOR.join([*filled, ""])):
        return NUMBER
    return DATE if all(map(_ISO.fullmatch, filled)) else WORD


def _line_start(content: Bytes, at: int, end: int) -> int:
    while at < end:
        window = content[at : at + 4096]
        if (found := window.find(b"\n")) >= 0:
            return min(at + found + 1, end)
        at += 4096
    return end


def _has_gaps(column: Any) -> bool:
    if column.type != WORD:
        return column.null_count > 0
    return bool(re.search(rb"\0\s*\0", b"\0%b\0" % _text(column.dictionary)))


# pyarrow's own conversions import pandas, which takes longer than reading the file.
def _floats(batch: Any) -> np.ndarray:
    return batch.to_tensor(null_to_nan=True, row_major=False, memory_pool=POOL).to_numpy().T


def _integers(array: Any) -> np.ndarray:
    return np.frombuffer(array.buffers()[1], np.int32, len(array))


def _text(strings: Any) -> bytes:
    """Joined by `SEPARATOR`."""
    _, offsets, data = strings.buffers()
    ends = np.frombuffer(offsets, np.int32, len(strings) + 1)
    return np.insert(np.frombuffer(data or b"", np.uint8, ends[-1]), ends[1:-1], 0).tobytes()
