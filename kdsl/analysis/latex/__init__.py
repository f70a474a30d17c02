"""A program as mathematics that stands alone: its formula, then a definition of everything in it."""

import re
from collections.abc import Iterator
from typing import Any

from kdsl.analysis.latex.lettering import for_pdflatex
from kdsl.analysis.latex.typesetting import BREAK, HEAD, WEAK_BREAK, WIDTH, Typesetter, unbroken
from kdsl.language.programs import as_program


def latex(source: Any) -> str:
    """`k(x, z) = ...` and its definitions, without dollar signs, for MathJax and for plain pdflatex."""
    formula, *definitions = Typesetter(as_program(source)).lines(for_pdflatex)
    rows = (
        r"\displaystyle " + r"\quad " * (at > 0) + row
        for line in (formula.removeprefix(HEAD), *definitions)
        for at, row in enumerate(_wrapped(line))
    )
    return HEAD + r"\begin{array}[t]{l} " + r" \\[1.5ex] ".join(rows) + r" \end{array}"


def latex_lines(source: Any) -> list[str]:
    """The formula, then one definition each, for matplotlib's mathtext."""
    return [unbroken(line) for line in Typesetter(as_program(source)).lines()]


def _wrapped(line: str) -> Iterator[str]:
    row, *pieces = (
        piece
        for part in line.split(BREAK)
        for piece in (part.split(WEAK_BREAK) if _width(part) > WIDTH else [unbroken(part)])
    )
    for piece in pieces:
        if _width(row + piece) > WIDTH:
            yield row
            row = "{}"  # so that a sign at its start stays binary
        row += f" {piece}"
    yield row


def _width(text: str) -> int:
    return len(re.sub(r"\\(math..|left|right|frac)|[{}_^ ]|(?<=\\)[a-zA-Z]+", "", text))
