"""From what a user hands over to a checked program, and one program from two."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from kdsl.language.binding import Binder
from kdsl.language.errors import KdslError, suggestion
from kdsl.language.expansion import Expander, expand, prelude_scope
from kdsl.language.forms import FORMS
from kdsl.language.program import Program, read_program
from kdsl.language.quoting import as_syntax
from kdsl.language.syntax import (
    Call,
    Declaration,
    Def,
    Expression,
    Index,
    Let,
    Name,
    Param,
    Selector,
    Slice,
    index,
    operation,
)
from kdsl.language.tables import MAX_TABLE_CHARACTERS, WEIGHTS, Columns, Tables, column_of, column_text
from kdsl.language.terms import postorder


@lru_cache(maxsize=128)
def parse(text: str) -> Program:
    """The program in a text, with its names and types checked. `str` of it parses back to an equal one."""
    if not isinstance(text, str):
        return as_program(text)
    program = read_program(text)
    term = (expander := Expander(program.inputs)).program(program)
    if program.inputs:
        Binder(program.inputs, expander.spans).members(expand(program) if program.tables.scales else term)
    return program


def as_program(source: Any) -> Program:
    """Takes a text, the path of a file, a program or a compiled kernel."""
    if isinstance(source, str):
        return parse(source)
    if isinstance(source, os.PathLike):
        return _read_file(Path(source))
    program = getattr(source, "program", source)
    if not isinstance(program, Program):
        raise KdslError(
            f"a kernel is a text, a Path, a program or a compiled kernel, not {type(source).__name__}"
        )
    return program


def _read_file(path: Path) -> Program:
    try:
        with path.open(encoding="utf-8") as file:
            return parse(file.read(MAX_TABLE_CHARACTERS + 1))
    except OSError as error:
        raise KdslError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise KdslError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except KdslError as error:
        raise KdslError(f"{path}: {error}") from None


class FittedApart(KdslError):
    """Two kernels whose tables disagree, and so cannot be one text."""


def combine(symbol: str, left: Program, right: Program) -> Program:
    """`left symbol right`. A name that the other side also uses gets a number: `gamma`, `gamma_2`."""
    if left.columns and right.columns and left.columns != right.columns:
        raise KdslError("the two kernels declare different `columns`")
    right = _renamed(right, {item.name for item in left.declarations} | _free_names(left), _all_names(left))
    left = _renamed(left, _free_names(right), _all_names(right))
    scales, columns = {**left.tables.scales, **right.tables.scales}, left.columns or right.columns
    inputs = {side.inputs for side in (left, right)} - {None}
    if len(inputs) > 1 or any(scales[key] != scale for key, scale in left.tables.scales.items()):
        raise FittedApart("the two kernels were fitted to different tables; combine their formulas, then fit")
    declarations = sorted(left.declarations + right.declarations, key=lambda item: not _is_weights(item))
    tables = Tables(None if columns else next(iter(inputs), None), scales)
    return Program(operation(symbol, left.body, right.body), tuple(declarations), columns, tables)


def for_columns(program: Program, columns: Columns, by_position: bool = False) -> Program:
    """The program, fixed to an input with these columns. `by_position` lets its names stand for others."""
    own, names = program.inputs, columns.names
    if not names and (not own or own.width == columns.width):
        return program
    if own and own.names and names and own != columns and not set(own.names) - set(names):
        body = operation("on", program.body, index(Name("x"), *own.names))
        plain = [_by_position(item, own) if _is_weights(item) else item for item in program.declarations]
        program = replace(program, body=body, declarations=tuple(plain))
    elif own and own != columns:
        if own.names and names and not by_position:
            missing = next(name for name in own.names if name not in names)
            raise KdslError(f"the data has no column `{missing}`{suggestion(missing, names)}")
        if own.width != columns.width:
            raise KdslError(f"the kernel declares {own.width} columns, and the data has {columns.width}")
        program = _with_columns(program, dict(zip(own.selectors, columns.selectors, strict=True)))
    return replace(program, columns=None, tables=replace(program.tables, inputs=columns))


def _with_columns(program: Program, new: dict[Selector, Any]) -> Program:
    def rename(node: Expression) -> Expression:
        if not isinstance(node, Index):
            return node
        return replace(
            node, selectors=tuple(new.get(s, s) if isinstance(s, str) else s for s in node.selectors)
        )

    declarations = tuple(
        replace(item, columns=tuple(new[column] for column in item.columns))
        if isinstance(item, Param)
        else _rewritten(item, lambda root, _: root.rewritten(rename))
        for item in program.declarations
    )
    keys = {column_text(old): column_text(name) for old, name in new.items() if not isinstance(old, Slice)}
    scales = _rekeyed(program.tables, lambda root: root.rewritten(rename)).scales
    tables = Tables(None, {(name, keys.get(key, key)): scale for (name, key), scale in scales.items()})
    return Program(program.body.rewritten(rename), declarations, None, tables)


def _is_weights(item: Declaration) -> bool:
    return isinstance(item, Param) and bool(item.columns)


def _by_position(weights: Any, columns: Columns) -> Param:
    values = dict(zip(weights.columns, weights.value, strict=True))
    return Param(weights.name, tuple(values.get(column, 0.0) for column in columns.selectors))


def without_names(program: Program, width: int, names: Any) -> Program:
    """With positions for its columns' names, for rows that have lost them. `names` may be lazy."""
    term = expand(program)
    selectors = (
        part.value if part.is_vector else [part.value]
        for part in postorder([term])
        if part.op in ("pick", "select")
    )
    if not any(isinstance(selector, str) for group in selectors for selector in group):
        return program
    if any(part.op in ("fitted", "weights") for part in postorder([term])):
        raise KdslError("on wide sparse data, a kernel with a fitted map takes its columns by position")
    bound = Binder(Columns(width, names)).bind(term)
    return parse(str(Program(as_syntax(bound), tuple(program.params.values()))))


def names_in(item: Declaration | Program) -> set[str]:
    roots = [] if isinstance(item, Param) else [item.value if isinstance(item, Let) else item.body]
    if isinstance(item, Def):
        roots += [default for _, default in item.parameters if default]
    return {node.name for root in roots for node in root.walk() if isinstance(node, Name | Call)}


def without_unused(program: Program, params_too: bool = False) -> Program:
    used, kept = names_in(program), []
    for item in reversed(program.declarations):
        if item.name in used or (isinstance(item, Param) and not params_too):
            used |= names_in(item)
            kept.append(item)
    return replace(program, declarations=tuple(reversed(kept)))


def _rewritten(item: Declaration, rewrite: Callable[[Expression, frozenset[str]], Expression]) -> Declaration:
    """`rewrite` is given each of its expressions, and the names that parameters hide there."""
    if isinstance(item, Let):
        return replace(item, value=rewrite(item.value, frozenset()))
    if isinstance(item, Def):
        parameters = tuple(
            (name, default and rewrite(default, frozenset())) for name, default in item.parameters
        )
        return replace(item, parameters=parameters, body=rewrite(item.body, frozenset(dict(parameters))))
    return item


def _all_names(program: Program) -> set[str]:
    return names_in(program).union(*({item.name, *names_in(item)} for item in program.declarations))


def _free_names(program: Program) -> set[str]:
    """Those that may mean the prelude's or open weights, even where the program hides them further down."""
    names = _all_names(program)
    return {*filter(WEIGHTS.fullmatch, names), *(names & {*prelude_scope(), *FORMS})}


def _renamed(program: Program, clashing: set[str], taken: set[str]) -> Program:
    taken, new = taken | _all_names(program), dict[str, str]()

    def rename(root: Expression, hidden: frozenset[str] = frozenset()) -> Expression:
        return root.rewritten(
            lambda node: (
                replace(node, name=new.get(node.name, node.name))
                if isinstance(node, Name | Call) and node.name not in hidden
                else node
            )
        )

    declarations: list[Declaration] = []
    for item in program.declarations:
        item = _rewritten(item, rename)
        if item.name in clashing:
            numbered = (f"{item.name}_{number}" for number in range(2, len(taken) + 3))
            new[item.name] = next(name for name in numbered if name not in taken)
        declarations.append(replace(item, name=new.get(item.name, item.name)))
    return Program(
        rename(program.body), tuple(declarations), program.columns, _rekeyed(program.tables, rename)
    )


def _rekeyed(tables: Tables, rewrite: Callable[[Expression], Expression]) -> Tables:
    """With the values that maps are applied to rewritten, unless they are plain columns."""

    def key_of(text: str) -> str:
        return str(rewrite(read_program(text).body)) if column_of(text) is None else text

    return replace(
        tables, scales={(name, key_of(key)): scale for (name, key), scale in tables.scales.items()}
    )
