"""The report's pictures, each an SVG file in a data URL, where nothing that it holds can run."""

from base64 import b64encode
from collections.abc import Sequence
from io import BytesIO
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kdsl.io.dataset import Data
from kdsl.model.metrics import Judged
from kdsl.search.estimators import EvolvedKernelModel
from kdsl.table.statistics import central_row

MOST_POINTS = 1000
GRID = 160


def formula(lines: Sequence[str]) -> str:
    figure, picture = Figure(), BytesIO()
    text = "\n".join(f"${line}$" for line in lines)
    figure.text(0, 0, text, math_fontfamily="cm", linespacing=1.6)
    figure.savefig(picture, format="svg", bbox_inches="tight", pad_inches=0.02)
    return _url(picture)


def front(model: EvolvedKernelModel) -> str:
    axes = _axes("size", model.outcome_.loss_name)
    axes.plot(
        [entry.size for entry in model.front_],
        [entry.loss for entry in model.front_],
        "o-",
        drawstyle="steps-post",
    )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _drawn(axes)


def history(model: EvolvedKernelModel) -> str:
    axes, losses = (
        _axes("generation", "loss of its best candidate"),
        [generation.best_loss for generation in model.history_],
    )
    axes.plot(np.arange(1, len(losses) + 1), losses, ".-" if len(losses) < 50 else "-")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _drawn(axes)


def residuals(folds: Sequence[Judged]) -> str:
    y, predictions = (np.concatenate(part) for part in list(zip(*folds, strict=True))[:2])
    axes, step = _axes("prediction", "target less prediction"), 1 + len(y) // MOST_POINTS
    axes.axhline(0, color="grey", linewidth=1)
    axes.plot(predictions[::step], (y - predictions)[::step], ".", alpha=0.6)
    return _drawn(axes)


def boundary(model: EvolvedKernelModel, data: Data, columns: Sequence[int]) -> str:
    """Predictions over two columns, with any others at their medians."""
    rows, layout = data.table.values, data.table.layout
    across, up = np.meshgrid(
        *(np.linspace(np.nanmin(rows[:, at]), np.nanmax(rows[:, at]), GRID) for at in columns)
    )
    grid = central_row(data.table)[np.zeros(GRID**2, int)]
    grid.values[:, columns] = np.column_stack([across.ravel(), up.ravel()])
    complete = np.flatnonzero(~np.isnan(rows[:, columns]).any(axis=1))
    shown = np.random.default_rng(0).permutation(complete)[:MOST_POINTS]
    assert data.y is not None
    surface, y = model.predict(grid), data.y[shown]
    colours: dict[str, Any] = (
        {"cmap": "viridis", "vmin": np.min(data.y), "vmax": np.max(data.y)} if model.is_regression else {}
    )
    if not model.is_regression:
        surface, y = (np.searchsorted(model.classes_, labels) % 10 for labels in (surface, y))
        colours = {"cmap": "tab10", "vmin": -0.5, "vmax": 9.5}
    axes, extent = (
        _axes(*map(layout.name, columns)),
        (across.min(), across.max(), up.min(), up.max()),
    )
    axes.imshow(
        surface.reshape(GRID, GRID), extent=extent, origin="lower", aspect="auto", alpha=0.35, **colours
    )
    points = axes.scatter(
        *rows[shown][:, columns].T, c=y, s=12, edgecolors="white", linewidths=0.3, **colours
    )
    for at, mark_dates in zip(columns, (axes.xaxis_date, axes.yaxis_date), strict=True):
        if layout.field(at).kind == "date":
            mark_dates()
    if model.is_regression:
        axes.figure.colorbar(points)
    elif len(model.classes_) <= 10:
        labels = data.schema.spell(model.classes_[np.unique(y)].tolist())
        for text in axes.legend(points.legend_elements(num=None)[0], labels, fontsize="small").get_texts():
            text.set_parse_math(False)
    return _drawn(axes)


def _axes(across: str, up: str) -> Any:
    axes = Figure(figsize=(5, 3.4), layout="constrained").subplots()
    axes.set_xlabel(across, parse_math=False)
    axes.set_ylabel(up, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _drawn(axes: Any) -> str:
    picture = BytesIO()
    axes.figure.savefig(picture, format="svg")
    return _url(picture)


def _url(picture: BytesIO) -> str:
    return "data:image/svg+xml;base64," + b64encode(picture.getvalue()).decode()
