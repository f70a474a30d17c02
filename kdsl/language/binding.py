"""Fitting a term to an input: names and slices become positions, and every width is checked.

A fitted map gives a column of levels a block of elements. Indices, names and plain vectors still count
columns, so `w * standard(x)` takes one weight a column; sums and `width` count elements.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

from kdsl.language.errors import KdslError, Span, error_at, suggestion
from kdsl.language.levels import GAP, level_value
from kdsl.language.quoting import quote
from kdsl.language.scales import TYPICAL, Block, Scale, applied
from kdsl.language.syntax import Selector, Slice
from kdsl.language.tables import MAX_FITTED_COLUMNS, Columns
from kdsl.language.terms import LEFT, RIGHT, Term, const, make, postorder, rebuilt

MAX_BUILT_WIDTH = 1_000_000
SMALL_WIDTHS = (1, 2, 3, 5, 10)
GAP_AS_LEVEL = const(GAP)


class Binder:
    """In a bound term, `pick` holds a position and `select` a tuple of them.

    No `width`, `level`, `weights` or `fitted` is left. What is still open gets stand-in constants.
    """

    def __init__(self, columns: Columns, spans: Mapping[Term, Span | None] | None = None) -> None:
        self.columns, self.spans = columns, spans or {}
        self.widths: dict[Term, int] = {}
        self.most_levels = 0
        self._origins: dict[Term, Sequence[int]] = {}
        # By the term as written:
        self._bound: dict[Term, Term] = {}
        self._names: dict[Term, Sequence[str | None] | None] = {}
        self._blocks: dict[Term, tuple[Block, ...]] = {}

    def bind(self, root: Term) -> Term:
        bound = self.members(root)
        if bound.is_vector and not root.is_vector:
            raise KdslError(
                f"`{quote(root)}` has a value for each level of a column; reduce it with `dot` or `sum`, "
                "or put the map after `on`"
            )
        return bound

    def members(self, root: Term) -> Term:
        """As `bind`, but a single column may become a vector."""
        for term in postorder([root], lambda term: term not in self._bound):
            if term not in self._bound:
                try:
                    bound, width = self._bind(term, [self._bound[arg] for arg in term.args])
                except KdslError as error:
                    raise error_at(self.spans.get(term), f"in `{quote(term)}`: {error}") from None
                self.widths[bound] = width
                self._bound[term] = bound
        return self._bound[root]

    def width(self, term: Term) -> int:
        return self.widths.get(term) or self.widths[self.members(term)]

    def blocks(self, term: Term) -> tuple[Block, ...]:
        """Of a term as written, one for each of its columns."""
        width = self.widths[self.members(term)]
        return self._blocks.get(term) or (Block(),) * width

    def origins(self, bound: Term) -> Sequence[int]:
        """The input column that each element is, or -1 where it is computed; empty if all are."""
        if bound not in self._origins:
            self._origins[bound] = self._traced(bound)
        return self._origins[bound]

    def _traced(self, bound: Term) -> Sequence[int]:
        match bound.op:
            case "x" | "z":
                return range(self.columns.width)
            case "where" if bound.args[1] is GAP_AS_LEVEL:
                return self.origins(bound.args[2])
            case "pick" | "select" if base := self.origins(bound.args[0]):
                return [base[at] for at in (bound.value if bound.is_vector else [bound.value])]
            case "concat" if any(map(self.origins, bound.args)):
                return [at for arg in bound.args for at in self.origins(arg) or [-1] * self.width(arg)]
        return ()

    def _bind(self, term: Term, args: list[Term]) -> tuple[Term, int]:
        match term.op:
            case "x" | "z":
                self._names[term] = self.columns.names
                return term, self.columns.width
            case "const" if term.is_vector:
                return term, len(term.value)
            case "level":
                return const(level_value(term.value)), 1
            case "place":
                self.most_levels = max(self.most_levels, len(term.value))
            case "weights":
                return self._built(const([1] * _fittable(self.columns.width)))
            case "width":
                return const(self.widths[args[0]]), 1
            case "pick" | "select":
                return self._select(term, args[0])
            case "concat":
                return self._concat(term, args)
            case "fitted":
                return self._fitted(term, args[0])
            case "esym" if args[1].op == "const" and not (args[1].value >= 0 and args[1].value.is_integer()):
                raise KdslError("the order is a whole number, 0 or more")
            case "sum" | "prod" | "esym":
                return rebuilt(term, args), 1
            case "eq" | "ne" if {arg.rows for arg in args} == {LEFT, RIGHT} or "" in _literals(term):
                args = list(map(self._comparable, args))
        count = 1 if term.op == "interp" else len(args)
        if self._blocks and any(arg in self._blocks for arg in term.args):
            args[:count] = self._aligned(term, args[:count])
        bound = rebuilt(term, args)
        if not bound.is_vector:
            return bound, 1
        widths = {self.widths[arg] for arg in args[:count] if arg.is_vector}
        if len(widths) > 1:
            raise self._mismatch(widths)
        return bound, widths.pop()

    def _built(self, term: Term) -> tuple[Term, int]:
        bound = self.members(term)
        return bound, self.widths[bound]

    def _comparable(self, cells: Term) -> Term:
        """So that a gap equals a gap."""
        if not cells.rows or (cells.op == "where" and cells.args[1] is GAP_AS_LEVEL):
            return cells
        return self.members(make("where", make("missing", cells), GAP_AS_LEVEL, cells))

    def _fitted(self, term: Term, values: Term) -> tuple[Term, int]:
        name, width = term.value.name, self.widths[values]
        scales = term.value.items or (TYPICAL.get(name, Scale()),) * _fittable(width)
        if len(scales) != width:
            raise KdslError(f"the map was fitted to {len(scales)} columns, and is given {width}")
        mapped, blocks = applied(name, scales, make("concat", values), marks=term.is_vector)
        if term.args[0] not in self._blocks:
            self._names[term] = self._names.get(term.args[0])
        self._keep(term, blocks)
        is_number = not term.is_vector and sum(block.size for block in blocks) == 1
        return self._built(make("pick", mapped, value=0) if is_number else mapped)

    def _keep(self, term: Term, blocks: Sequence[Block]) -> None:
        if any(block.size > 1 for block in blocks):
            self._blocks[term] = tuple(blocks)

    def _aligned(self, term: Term, args: list[Term]) -> list[Term]:
        """The operands, with one value for a column repeated over its block."""
        if _literals(term):
            raise KdslError("the fitted map has replaced the levels; compare the column outside the map")
        layouts = [self._blocks[arg] for arg in term.args if arg in self._blocks]
        if len(counts := set(map(len, layouts))) > 1:
            raise self._mismatch(counts)
        self._blocks[term] = blocks = tuple(max(column) for column in zip(*layouts, strict=True))
        members = sum(block.size for block in blocks)

        def stretched(written: Term, bound: Term) -> Term:
            if not bound.is_vector or (own := self.blocks(written)) == blocks:
                return bound
            if len(own) == members and written not in self._blocks:
                return bound  # It has a value for each level.
            if len(own) != len(blocks):
                raise self._mismatch({len(own), len(blocks)})
            if any(block.size not in (1, full.size) for block, full in zip(own, blocks, strict=True)):
                raise KdslError("it combines columns with different numbers of levels")
            triples = zip(accumulate((block.size for block in own), initial=0), own, blocks, strict=False)
            positions = [start + at % block.size for start, block, full in triples for at in range(full.size)]
            return self.members(make("select", bound, value=tuple(positions)))

        return list(map(stretched, term.args, args))

    def _mismatch(self, widths: set[int]) -> KdslError:
        sizes = " and ".join(map(str, sorted(widths)))
        return KdslError(
            f"vectors of {sizes} elements do not match (the input has {self.columns.width} columns)"
        )

    def _select(self, term: Term, base: Term) -> tuple[Term, int]:
        names, blocks = self._names.get(term.args[0]), self._blocks.get(term.args[0])
        count, selectors = (
            len(blocks) if blocks else self.widths[base],
            term.value if term.is_vector else [term.value],
        )
        positions = [at for selector in selectors for at in self._positions(selector, count, names)]
        if term.is_vector:
            self._names[term] = names and [names[at] for at in positions]
        if blocks:
            starts = list(accumulate((block.size for block in blocks), initial=0))
            # A number that is picked alone leaves its mark for gaps behind, and so stays a scalar.
            chosen = [Block() if blocks[at].marked and not term.is_vector else blocks[at] for at in positions]
            self._keep(term, chosen)
            positions = [
                starts[at] + n for at, block in zip(positions, chosen, strict=True) for n in range(block.size)
            ]
        is_vector = term.is_vector or len(positions) > 1
        if base.op == "select":
            base, positions = base.args[0], [base.value[at] for at in positions]
        if base.op == "const":
            values = [base.value[at] for at in positions]
            return const(values if is_vector else values[0]), len(values)
        if is_vector:
            return make("select", base, value=tuple(positions)), len(positions)
        return make("pick", base, value=positions[0]), 1

    def _concat(self, term: Term, args: list[Term]) -> tuple[Term, int]:
        bound, width = make("concat", *args), sum(self.widths[arg] for arg in args)
        if width > max(MAX_BUILT_WIDTH, 10 * self.columns.width):
            raise KdslError(f"a vector that the kernel builds has more than {MAX_BUILT_WIDTH:,} elements")
        if any(arg in self._blocks for arg in term.args):
            self._keep(term, [block for arg in term.args for block in self.blocks(arg)])
        if any(self._names.get(arg) for arg in term.args):
            self._names[term] = [
                name for arg in term.args for name in self._names.get(arg) or [None] * len(self.blocks(arg))
            ]
        return bound, width

    def _positions(self, selector: Selector, width: int, names: Sequence[str | None] | None) -> Iterable[int]:
        if isinstance(selector, str):
            if self.columns.names is None:
                raise KdslError(
                    "the columns have no names; pass a DataFrame or, where scikit-learn drops its names "
                    "(KernelRidge, KernelPCA, Gaussian processes), add a `columns` line that lists them in "
                    "the order of the data"
                )
            if names and selector in names:
                return [names.index(selector)]
            if selector in self.columns.names:
                raise KdslError(
                    f"`{selector}` is lost in the map; a name works only where `on` selects that column"
                )
            raise KdslError(f"there is no column `{selector}`{suggestion(selector, self.columns.names)}")
        counted = f"there {'is 1 column' if width == 1 else f'are {width} columns'}, counted from 0"
        if isinstance(selector, int):
            if not -width <= selector < width:
                raise KdslError(f"position {selector} is out of range: {counted}")
            return [selector % width]
        if any(end is not None and abs(end) > width for end in selector[:2]):
            raise KdslError(f"the slice is out of range: {counted}")
        if not (positions := range(width)[slice(*selector)]):
            raise KdslError("the slice is empty")
        return positions


def _literals(term: Term) -> list[str]:
    """The levels that its operands spell."""
    parts = postorder(term.args, lambda part: part.op == "concat")
    return [part.value for part in parts if part.op == "level"]


def _fittable(width: int) -> int:
    if width > MAX_FITTED_COLUMNS:
        raise KdslError(f"a fitted map or its weights take at most {MAX_FITTED_COLUMNS:,} columns")
    return width


def possible_columns(term: Term, declared: Columns | None) -> list[Columns]:
    """Some inputs that the term fits, narrowest first, for looking at a kernel without data."""
    if declared:
        return [declared]
    names: dict[str, None] = {}
    widths = set(SMALL_WIDTHS)
    for part in postorder([term]):
        if part.op in ("const", "concat") and part.is_vector:
            widths.add(len(part.value or part.args))
        for selector in {"pick": [part.value], "select": part.value}.get(part.op, ()):
            if isinstance(selector, str):
                names[selector] = None
            else:
                ends = selector[:2] if isinstance(selector, Slice) else [selector]
                widths |= {abs(end) + more for end in ends if end is not None for more in (0, 1)}
    fitting, failure = [], KdslError()
    for width in sorted({min(MAX_BUILT_WIDTH, max(1, len(names), width)) for width in widths}, reverse=True)[
        :16
    ]:
        spare = (f"column {at}" for at in range(len(names), width))
        columns = Columns(width, (*names, *spare) if names else None)
        try:
            Binder(columns).bind(term)
            fitting.append(columns)
        except KdslError as error:
            failure = failure if failure.args else error
    if not fitting:
        raise failure
    return fitting[::-1]
