"""The typesetter's LaTeX as HTML, which wraps like any other text."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from markupsafe import Markup, escape

from kdsl.analysis.latex.lettering import CODE_POINT, GREEK
from kdsl.analysis.latex.typesetting import BREAK, WEAK_BREAK, Typesetter, unbroken
from kdsl.language.program import Program
from kdsl.language.syntax import Expression, Name, Number

TOKEN = re.compile(r"\\[A-Za-z]+ ?|\\.|.", re.DOTALL)
SIGNS = {
    **{f"\\{name}": letter for letter, name in GREEK.items()},
    **{r"\left": "", r"\right": "", r"\ ": " ", r"\Vert": "‖", r"\langle": "⟨", r"\rangle": "⟩", "-": "−"},
    **{r"\cdot": " · ", r"\times": " × ", r"\cdots": "⋯", r"\ldots": "…", r"\leq": "≤ ", r"\geq": "≥ "},
    **{r"\neq": "≠ ", r"\sum": "∑", r"\prod": "∏", r"\backslash": "\\", r"\wedge": "^", r"\sim": "~"},
}
WRAPPERS = {
    "_": "<sub>{}</sub>",
    "^": "<sup>{}</sup>",
    r"\mathit": "<var>{}</var>",
    r"\mathbf": "<strong>{}</strong>",
    r"\mathrm": "{}",
    r"\sqrt": '√<span class="root">{}</span>',
    r"\frac": '<span class="fraction"><span>{}</span><span>{}</span></span>',
}


class Formula(NamedTuple):
    head: list[list[Markup]]  # its terms, each with its factors
    definitions: list[Markup]  # of its own symbols
    glossary: list[Markup]  # of the notation


def formula(program: Program) -> Formula:
    """With each single number in the place of its `param`."""
    values = {name: p.value for name, p in program.params.items() if not isinstance(p.value, tuple)}

    def filled(node: Expression) -> Expression:
        return Number(values[node.name]) if isinstance(node, Name) and node.name in values else node

    setter = Typesetter(replace(program, body=program.body.rewritten(filled)))
    head, *lines = setter.lines(_in_own_letters)
    own = sum(definition.kind != "prelude" for definition in setter.used)
    rest = [html(unbroken(line)) for line in lines]
    return Formula(
        [list(map(html, term.split(WEAK_BREAK))) for term in head.split(BREAK)], rest[:own], rest[own:]
    )


def _in_own_letters(latex: str) -> str:
    """A browser has the characters for which LaTeX needs a code point."""

    def letter(found: re.Match[str]) -> str:
        return char if (char := chr(int(found[1], 16))).isprintable() else found[0]

    return re.sub(re.escape(CODE_POINT) + r"([0-9A-F]{4,6})\{\\rangle\}", letter, latex)


def html(latex: str) -> Markup:
    return _group(iter(TOKEN.findall(latex.replace(r"\sqrt{1}", "1"))), False)


def _group(tokens: Iterator[str], is_text: bool) -> Markup:
    """Up to the brace that closes it."""
    return Markup().join(_item(token, tokens, is_text) for token in iter(lambda: next(tokens, "}"), "}"))


def _item(token: str, tokens: Iterator[str], is_text: bool) -> Markup:
    token = token.rstrip() if token[1:2].isalpha() else token  # A space ends a command.
    if token == "{":
        return _group(tokens, is_text)
    if wrapper := WRAPPERS.get(token):
        is_text = is_text or token.startswith(r"\math")
        return Markup(wrapper).format(
            *(_item(next(tokens), tokens, is_text) for _ in range(wrapper.count("{}")))
        )
    if is_text:
        return escape(token if token == "-" else SIGNS.get(token, token.removeprefix("\\")))
    if token.isalpha():
        return Markup("<var>{}</var>").format(token)
    return Markup(",<wbr>") if token == "," else escape(SIGNS.get(token, token.removeprefix("\\")))
