"""A whole kernel: its formula, and the tables that fitting put below it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from kdsl.language.errors import KdslError
from kdsl.language.notation import is_plain, quoted
from kdsl.language.parser import read
from kdsl.language.syntax import Declaration, Def, Expression, Let, Param
from kdsl.language.tables import MAX_TABLE_CHARACTERS, Columns, Tables, read_tables, tables_text


@dataclass(frozen=True)
class Program:
    """Fitted weights come first among the declarations."""

    body: Expression
    declarations: tuple[Declaration, ...] = ()
    columns: tuple[str, ...] | None = None
    tables: Tables = field(default=Tables())

    def __str__(self) -> str:
        return "\n\n".join([self.formula, *tables_text(self.tables, self.weights)])

    def __repr__(self) -> str:
        return f"kdsl.parse({str(self)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return read_program, (str(self),)

    @property
    def formula(self) -> str:
        """The text without its tables: a program whose fitted maps and weights are open again."""
        names = (name if is_plain(name) else quoted(name) for name in self.columns or ())
        header = [f"columns {', '.join(names)}"] if self.columns else []
        return "\n".join(map(str, [*header, *self.declarations[len(self.weights) :], self.body]))

    @property
    def inputs(self) -> Columns | None:
        """The columns that it declares or was fitted to."""
        return Columns(len(self.columns), self.columns) if self.columns else self.tables.inputs

    @property
    def params(self) -> dict[str, Param]:
        return {item.name: item for item in self.declarations if isinstance(item, Param)}

    @property
    def weights(self) -> tuple[Param, ...]:
        return tuple(param for param in self.params.values() if param.columns)

    @property
    def values(self) -> dict[str, float]:
        """Of the `param`s, element by element."""
        return {name: value for param in self.params.values() for name, value in param.elements.items()}

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        return {name: p.bounds for p in self.params.values() if p.bounds for name in p.elements}

    @cached_property
    def size(self) -> int:
        """The number of nodes, those of `let` and `def` lines included."""
        lets = sum(item.value.size for item in self.declarations if isinstance(item, Let))
        return (
            self.body.size + lets + sum(item.body.size for item in self.declarations if isinstance(item, Def))
        )

    def with_values(self, values: Mapping[str, float]) -> Program:
        """The program with other values for some of its `values`."""

        def changed(param: Param) -> Param:
            new = tuple(values.get(name, value) for name, value in param.elements.items())
            return replace(param, value=new if isinstance(param.value, tuple) else new[0])

        declarations = (changed(item) if isinstance(item, Param) else item for item in self.declarations)
        return replace(self, declarations=tuple(declarations))


def read_program(text: str) -> Program:
    if len(text) > MAX_TABLE_CHARACTERS:
        raise KdslError(
            f"the kernel and its tables are over the limit of {MAX_TABLE_CHARACTERS:,} characters"
        )
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    formula, *tables = re.split(r"\n(?=[ \t]*@[^\W\d])", text, maxsplit=1)
    declarations, columns, body = read(formula)
    if body is None:
        raise KdslError(
            "a kernel ends with one expression in `x` and `z`, such as `rbf(0.5)`; this text has none"
        )
    program = Program(body, declarations, columns)
    if tables:
        fitted, weights = read_tables(tables[0], formula.count("\n") + 2, program.inputs)
        program = Program(body, weights + declarations, columns, fitted)
    return program
