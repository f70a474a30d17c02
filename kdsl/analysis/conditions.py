"""The weakest of a few plain conditions on `param`s and columns under which a kernel is proved PSD."""

from collections.abc import Mapping, Sequence
from math import inf
from typing import NamedTuple

from kdsl.analysis.canonical import canonical
from kdsl.analysis.intervals import Interval, Ranges
from kdsl.analysis.proofs import proof
from kdsl.analysis.steps import Step
from kdsl.language.notation import number_text
from kdsl.language.quoting import quote
from kdsl.language.terms import LEFT, Term, X, postorder, swap, with_values

# Terms visited in the proofs that only weaken a condition.
WEAKENING_BUDGET = 100_000
ANY, NONNEGATIVE, NONPOSITIVE = Interval(), Interval(0, inf), Interval(-inf, 0)
WORDINGS = {
    ANY: "",
    NONNEGATIVE: "{} >= 0",
    NONPOSITIVE: "{} <= 0",
    Interval(1, inf): "{} >= 1",
    Interval(0, 2): "0 <= {} <= 2",
    Interval(0, 1): "0 <= {} <= 1",
    Interval(1, 2): "1 <= {} <= 2",
    Interval(0, inf, whole=True): "{} is a whole number >= 0",
}


class Proof(NamedTuple):
    step: Step
    on_params: tuple[str, ...]
    # The columns, or all of `x`, that it takes to be at least 0.
    nonnegative: tuple[Term, ...]

    @property
    def on_data(self) -> tuple[str, ...]:
        return tuple(f"{quote(columns)} >= 0" for columns in self.nonnegative)


def conditional_proof(
    term: Term, present: Mapping[str, float], ranges: Mapping[str, tuple[float, float]]
) -> Proof | None:
    """A `param` is taken over its range; one without gets a condition that its present value meets."""
    parts = postorder([term])
    used = [part.value for part in parts if part.op == "param"]
    ranged = {name: Interval(*ranges[name]) for name in used if name in ranges}
    values = {name: present[name] for name in used if name not in ranges}
    attempts = 0

    def attempt(boxes: Mapping[str, Interval], columns: Sequence[Term]) -> Step | None:
        nonlocal attempts
        attempts += 1
        boxes = {**ranged, **boxes}
        assumed = {Term("param", value=name): box for name, box in boxes.items()}
        assumed |= {side: NONNEGATIVE for column in columns for side in (column, swap(column))}
        fixed = {name: box.low for name, box in boxes.items() if box.low == box.high}
        return proof(with_values(term, fixed) if fixed else term, assumed)

    starts = [dict.fromkeys(values, ANY)]
    if values:
        starts.append({name: NONNEGATIVE if value >= 0 else NONPOSITIVE for name, value in values.items()})
        starts.append({name: Interval(value, value) for name, value in values.items()})
    picked = [
        part for part in postorder([canonical(term)]) if part.op in ("pick", "select") and part.args[0] is X
    ]
    for columns, boxes in ((columns, boxes) for columns in ([], [X, *picked]) for boxes in starts):
        if step := attempt(boxes, columns):
            break
    else:
        return None
    for column in list(columns):
        fewer = [other for other in columns if other is not column]
        if attempts * len(parts) < WEAKENING_BUDGET and (weaker := attempt(boxes, fewer)):
            columns, step = fewer, weaker
    for name, value in values.items():
        for box in WORDINGS:
            if box == boxes[name] or attempts * len(parts) > WEAKENING_BUDGET:
                break
            is_met = box.low <= value <= box.high and (float(value).is_integer() or not box.whole)
            if is_met and (weaker := attempt({**boxes, name: box}, columns)):
                boxes[name], step = box, weaker
                break
    wordings = [
        WORDINGS.get(box, f"{{}} = {number_text(box.low)}").format(name) for name, box in boxes.items()
    ]
    return Proof(step, tuple(filter(None, wordings)), (X,) if X in columns else tuple(columns))


def requirements(term: Term) -> tuple[str, ...]:
    """What the kernel itself demands of each row, through `require`."""
    demands = (part.args[0] for part in postorder([term]) if part.op == "require")
    return tuple(
        dict.fromkeys(quote(item) for item in demands if item.rows == LEFT and not _always_holds(item))
    )


def _always_holds(demand: Term) -> bool:
    form, ranges = canonical(demand), Ranges()
    if form.op not in ("lt", "le") or not ranges.is_total(form):
        return False
    below, above = ranges(form.args[0]).high, ranges(form.args[1]).low
    return below < above or (below == above and form.op == "le")
