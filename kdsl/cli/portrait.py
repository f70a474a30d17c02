"""`kdsl plot`: a kernel's shape, Gram matrix and spectrum."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from kdsl.cli.console import shortened, tell
from kdsl.cli.fonts import make_legible
from kdsl.cli.options import DataOptions, claim_output, kernel_argument, on_file
from kdsl.compiler.kernel import Kernel, compile
from kdsl.io.files import atomic_write
from kdsl.language.binding import possible_columns
from kdsl.language.errors import KdslError
from kdsl.language.expansion import expand
from kdsl.language.program import Program
from kdsl.table.fitting import fitted
from kdsl.table.statistics import central_row, numeric_columns
from kdsl.table.table import Layout, Table

FORMATS = (".png", ".svg", ".pdf")
ROWS, CURVES = 300, 6


def run(kernel: str, source: DataOptions | None, output: Path, force: bool) -> None:
    program = kernel_argument(kernel)
    if output.suffix.lower() not in FORMATS:
        raise KdslError(f"the picture's name ends in one of {', '.join(FORMATS)}")
    with claim_output(output, force):
        figure = _drawn(*(_from_file(program, source) if source else _random_rows(program)))
        with atomic_write(output) as file:
            figure.savefig(file, format=output.suffix[1:].lower(), dpi=110)
    tell(f"wrote {output}")


def _drawn(program: Program, rows: Table, order: str) -> Figure:
    figure = Figure(figsize=(13, 4), layout="constrained")
    make_legible(figure.suptitle(shortened(str(program.body), 130), family="monospace"))
    shape, matrix, spectrum = figure.subplots(1, 3)
    gram = compile(program)(rows)
    _draw_shape(shape, compile(program), rows)
    figure.colorbar(matrix.imshow(gram, interpolation="nearest"), ax=matrix)
    matrix.set_title(f"Gram matrix, rows by {order}")
    _draw_spectrum(spectrum, gram)
    return figure


def _from_file(program: Program, source: DataOptions) -> tuple[Program, Table, str]:
    data = source.load(need_labels=False)
    program, _, rows = on_file(program, data)
    chosen = np.sort(np.random.default_rng(0).permutation(rows.shape[0])[:ROWS])
    if data.y is None:
        return program, rows[chosen], "line"
    return program, rows[chosen[np.argsort(data.y[chosen], kind="stable")]], "label"


def _random_rows(program: Program) -> tuple[Program, Table, str]:
    columns = possible_columns(expand(program), program.inputs)[0]
    values = np.random.default_rng(0).uniform(-3, 3, (ROWS, columns.width))
    rows = Table(values[np.argsort(values[:, 0])], Layout(*columns))
    try:
        compile(fitted(program, rows))(rows)
    except KdslError:
        rows = Table((rows.values + 3) / 2, rows.layout)  # Histograms and logarithms need positive rows.
    return fitted(program, rows), rows, "first column"


def _draw_shape(axes: Any, kernel: Kernel, rows: Table) -> None:
    """From a central row, along each of the numeric columns that change the kernel most."""
    layout, steps = rows.layout, np.linspace(0, 1, 300)
    numeric = [] if rows.is_sparse else numeric_columns(rows)[:200]
    if not numeric:
        axes.plot(np.sort(kernel(rows[:1], rows)[0])[::-1])
        axes.set(title="The first row against the others", xlabel="rank")
        return
    centre, curves, is_single = central_row(rows, 0.6), {}, layout.width == 1
    for column in numeric:
        moved, cells = centre[np.zeros(len(steps), int)], rows.column(column)
        moved.values[:, column] = np.linspace(np.nanmin(cells), np.nanmax(cells), len(steps))
        curves[layout.name(column)] = (
            moved.column(column) if is_single else steps,
            kernel(moved, centre)[:, 0],
        )
    shown = sorted(curves, key=lambda name: -np.ptp(curves[name][1]))[:CURVES]
    for text in axes.legend(
        [axes.plot(*curves[name])[0] for name in shown], [shortened(name, 30) for name in shown]
    ).get_texts():
        make_legible(text)
    axes.set(
        title="k(x, z) for a central z", xlabel="x" if is_single else "one column of x, across its range"
    )


def _draw_spectrum(axes: Any, gram: np.ndarray) -> None:
    values = np.linalg.eigvalsh((gram + gram.T) / 2)[::-1]
    ranks, rounding = np.arange(1, len(values) + 1), 1e-12 * np.abs(values).max()
    for sign, label, colour in ((1, "positive", "C0"), (-1, "negative", "C3")):
        if (chosen := sign * values > rounding).any():
            axes.semilogy(
                ranks[chosen], sign * values[chosen], ".", color=colour, label=f"{chosen.sum()} {label}"
            )
            axes.legend()
    axes.set(title="Eigenvalues above rounding, by size", xlabel="rank")
