"""`kdsl gram`."""

import sys
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np

from kdsl.analysis.check import vet
from kdsl.cli.console import tell
from kdsl.cli.options import DataOptions, claim_output, kernel_argument, on_file
from kdsl.compiler.engines import engine_for
from kdsl.io.data import load_data
from kdsl.io.dataset import Data
from kdsl.io.files import atomic_write
from kdsl.language.notation import number_text
from kdsl.language.program import Program

BLOCK_VALUES = 2**22


def run(kernel: str, path: str, source: DataOptions, output: Path | None, force: bool) -> None:
    program = kernel_argument(kernel)
    with claim_output(output, force) if output else nullcontext():
        _write(program, path, source, output)


def _write(program: Program, path: str, source: DataOptions, output: Path | None) -> None:
    """The rows of `path` against those of `source`, a block at a time."""
    training = source.load(need_labels=False)
    data, training = (training, training) if path == source.path else _alike(path, source, training)
    program, intake, columns = on_file(program, training)
    rows = columns if data is training else intake._replace(kept=None).table(data.table)
    vet(program, columns)
    engine = engine_for(program, rows, columns)
    left, right = engine.prepare(rows)[:], engine.prepare(columns)
    step = max(1, BLOCK_VALUES // len(right))
    blocks = (engine.gram(left[start : start + step], right) for start in range(0, len(left), step))
    with atomic_write(output) if output else nullcontext(sys.stdout.buffer) as file:
        if output and output.suffix == ".npy":
            header = {"descr": "<f8", "fortran_order": False, "shape": (len(left), len(right))}
            np.lib.format.write_array_header_1_0(file, header)
            file.writelines(block.astype("<f8", copy=False).tobytes() for block in blocks)
        else:
            file.writelines(_precomputed(_numeric_labels(data), blocks, len(right)))
    if output:
        tell(f"wrote {output}: {len(left):,} x {len(right):,}")


def _alike(path: str, source: DataOptions, training: Data) -> tuple[Data, Data]:
    """Both files with the same columns. Of two LIBSVM files, either may have the higher index."""
    schema = training.schema
    if schema.indices and "-" not in (path, source.path):
        own = load_data(path, False, need_labels=False, **source.reading).schema.indices or schema.indices
        wider = replace(
            schema.indices,
            base=min(own.base, schema.indices.base),
            highest=max(own.highest, schema.indices.highest),
        )
        if wider != schema.indices:
            training = load_data(source.path, schema=replace(schema, indices=wider))
    return load_data(path, schema=training.schema), training


def _numeric_labels(data: Data) -> list[str]:
    if data.y is None:
        return ["0"] * len(data.table)
    if data.y.dtype.kind in "if":
        return [*map(number_text, _without_subnormals(data.y).tolist())]
    codes = {name: str(code) for code, name in enumerate(data.schema.classes)}
    tell("note: LIBSVM's labels are numbers, so " + ", ".join(map(" is ".join, codes.items())))
    return [codes.get(label, str(len(codes))) for label in data.schema.spell(data.y.tolist())]


def _precomputed(labels: list[str], blocks: Iterator[np.ndarray], width: int) -> Iterator[bytes]:
    """Each line is the label, the row's number as feature 0, and its kernel values."""
    line = "%s 0:%d" + "".join(f" {column}:%.17g" for column in range(1, width + 1)) + "\n"
    rows = (row for block in blocks for row in _without_subnormals(block))
    for number, (label, row) in enumerate(zip(labels, rows, strict=True), 1):
        yield (line % (label, number, *row.tolist())).encode()


def _without_subnormals(values: np.ndarray) -> np.ndarray:
    """LIBSVM takes C's report of an underflow for a wrong input."""
    return np.where(np.abs(values) <= sys.float_info.min, 0, values)
