"""A genome in plain words. Its tree says what kind each term is, and a fit says which way it goes."""

from collections.abc import Sequence

import numpy as np

from kdsl.language.program import Program
from kdsl.language.syntax import Def, Expression, Index, Name, Number, call, operation, rounded, vector
from kdsl.search.auto.families import FAMILIES, PHRASES, RADIAL, Family, family_of, width_of
from kdsl.search.auto.genome import Atom, Draft, Genome, atom_of, is_column, joined, operands
from kdsl.search.auto.glance import Glance
from kdsl.search.auto.limits import used_columns
from kdsl.search.auto.sample import Sample
from kdsl.search.auto.views import ROW
from kdsl.table.spelling import listed
from kdsl.table.usage import cell_text

VIEWS = {
    "standard": ", standardised",
    "logscale": ", standardised, with logarithms of any skewed ones",
    "rank": ", taken as ranks",
    "unit": ", with each row scaled to length one",
}
LONE_VIEWS = VIEWS | {"standard": "", "logscale": ", on a log scale if it is skewed"}
# A kernel that is much wider than the data is its first few Taylor terms.
WIDE_BELOW = 0.03
WHEN_WIDE = {
    "rbf": "a linear or gently curved function",
    "rq": "a linear or gently curved function",
    "laplace": "a sum of mostly separate effects, with steps and kinks,",
}
JAGGED = (FAMILIES["laplace"], FAMILIES["rough"])
CYCLES = {1.0: "a daily cycle", 7.0: "a weekly cycle", 365.25: "a yearly cycle"}
DURATIONS = {"years": 365.25, "months": 30.44, "days": 1.0, "hours": 1 / 24, "minutes": 1 / 1440}
NAMED_COLUMNS, WHOLE_ROW = 6, Name("all columns")
MOST_TRIED = 12  # features, to see which sway a term
NEARLY = 0.002  # of a period
NEGLIGIBLE = 0.02  # a share of the fit
DRIFTING = 0.25  # a share of a cycle's variance
CLEARLY = 1.25  # times as large


def sentences(genome: Genome, sample: Sample) -> tuple[str, ...]:
    """One for each term."""
    texts = map(Reader(genome, sample).term, genome.terms)
    return tuple(f"{text[0].upper()}{text[1:]}." for text in texts)


class Reader:
    def __init__(self, genome: Genome, sample: Sample) -> None:
        self.program, self.draft, self.fit = genome.program, Draft(genome), Glance(genome, sample)
        self.sample, self.views = sample, sample.views
        self.defined = {item.name for item in genome.program.declarations if isinstance(item, Def)}

    def term(self, term: Expression) -> str:
        factors = [factor for factor in operands("*", term) if not self.value(factor)]
        regions = {factor: words for factor in factors if (words := self.region(factor))}
        factors = [factor for factor in factors if factor not in regions]
        text = (
            (not regions and self.in_time(term, factors))
            or self.polynomial(term, factors)
            or "; times ".join(dict.fromkeys(self.factor(term, factor) for factor in factors))
        )
        return "; only where ".join([text or "a constant", *regions.values()])

    def value(self, node: Expression) -> list[float]:
        return [node.value] if isinstance(node, Number) else self.draft.get(node)

    def atom(self, factor: Expression) -> Atom | None:
        """If its kernel is the prelude's."""
        atom = atom_of(factor, self.program)
        return None if not atom or atom.kernel.name in self.defined else atom

    def family(self, factor: Expression) -> Family | None:
        """If its phrase holds, which it does not for another degree or order."""
        if not (atom := self.atom(factor)) or not (family := family_of(atom.kernel)):
            return None
        leading = tuple(arg.label for arg in atom.kernel.args[: len(family.leading)])
        return family if leading == family.leading or family.name == "rq" else None

    def period(self, factor: Expression) -> float | None:
        """In the units of its features."""
        atom = self.atom(factor)
        if not atom or atom.kernel.name not in ("periodic", "spectral") or atom.view in VIEWS or atom.weights:
            return None
        first = [] if atom.kernel.keywords else self.value(atom.kernel.args[0])
        if len(first) != 1 or not first[0]:
            return None
        return abs(first[0] if atom.kernel.name == "periodic" else 1 / first[0])

    def lone_column(self, factor: Expression) -> int | None:
        """The one column that it reads, if it takes that as it is or only scales it."""
        atom = self.atom(factor)
        if not atom or atom.weights or atom.view not in ("", "standard"):
            return None
        features = atom.features or tuple(map(self.views.column, self.views.columns[:2]))
        if len(features) != 1 or not is_column(_unfilled(features[0])):
            return None
        return min(self.views.columns_in(features[0]))

    def in_time(self, term: Expression, factors: list[Expression]) -> str:
        """A trend, swings or a cycle, if the term reads nothing but the time."""
        if not self.views.times or set(map(self.lone_column, factors)) != {time := self.views.times[0]}:
            return ""
        name, families = self.views.table.layout.name(time), list(map(self.family, factors))
        local = [family for family in families if family in map(FAMILIES.get, RADIAL)]
        if len(periods := [period for factor in factors if (period := self.period(factor))]) == 1:
            return self.cycle(term, time, periods[0], bool(local)) if len(local) + 1 == len(factors) else ""
        if factors[1:] or not (family := families[0]):
            return ""
        if family.name == "linear":
            if not self.sample.regression or self.fit.share(term) < NEGLIGIBLE:
                return f"a straight trend in {name}"
            return f"a {'rising' if self.fit.slope(term, time) > 0 else 'falling'} trend in {name}"
        if not local or not (length := self.length(factors[0], family, time)):
            return ""
        kind = "irregular" if family in JAGGED else "smooth"
        if length > np.ptp(self.sample.X[:, time]):
            return f"a slow, {kind} drift with {name}"
        return f"{kind} ups and downs with {name}, over about {self.duration(rounded(length, 2), time)}"

    def length(self, factor: Expression, family: Family, column: int) -> float | None:
        """The distance along the column over which a radial kernel falls markedly."""
        atom = self.atom(factor)
        if not atom or not (width := width_of(atom.kernel)) or not (value := self.value(width[0])):
            return None
        unit = float(self.views.X[:, column].std()) if atom.view else 1.0
        return unit * abs(value[0]) ** (1 / width[1] / family.power) if value[0] else None

    def duration(self, length: float, column: int) -> str:
        if column not in self.views.dates:
            return f"{length:g} units"
        unit = next((unit for unit, days in DURATIONS.items() if length >= 1.5 * days), "minutes")
        return f"{rounded(float(np.ceil(length / DURATIONS[unit] - 0.5)) or 1, 2):g} {unit}"

    def cycle(self, term: Expression, time: int, period: float, may_change: bool) -> str:
        name, is_date = self.views.table.layout.name(time), time in self.views.dates
        text = (is_date and _cycle_of(period)) or f"a cycle of period {period:.4g}{' days' * is_date}"
        drift = ""
        if np.ptp(self.sample.X[:, time]) > 3 * period and self.fit.share(term) > NEGLIGIBLE / 10:
            drift = ", on a drifting level" * (self.fit.drift(term, time, period) > DRIFTING)
            first, middle, last = self.fit.swings(term, time, period)
            if first < middle < last > CLEARLY * first:
                return f"{text} that grows with time{drift}"
            if last < middle < first > CLEARLY * last:
                return f"{text} that fades with time{drift}"
        return f"{text} in {name}" + ", whose shape may change over time" * may_change + drift

    def polynomial(self, term: Expression, factors: list[Expression]) -> str:
        """Lines with an offset, multiplied, hold each line as well as their products."""
        if not factors[1:] or any(self.family(factor) != FAMILIES["affine"] for factor in factors):
            return ""
        atoms = [atom for factor in factors if (atom := self.atom(factor))]
        named = self.features([feature for atom in atoms for feature in atom.features or [ROW]])
        rest = [factor for factor in operands("*", term) if factor not in factors]
        lines = [joined("*", [*rest, factor]) for factor in factors]
        if self.fit.share_beyond(term, lines) < NEGLIGIBLE:
            return f"an almost linear function of {named}"
        is_lone = len({feature for atom in atoms for feature in atom.features}) == 1
        return f"a polynomial in {named}" if is_lone else f"a linear function of {named} and their products"

    def region(self, factor: Expression) -> str:
        atom = self.atom(factor)
        if not atom or atom.kernel != call("linear") or atom.view or len(atom.features) != 1:
            return ""
        feature = atom.features[0]
        step = feature.args[-1] if feature.label == "-" and feature.args[0] == Number(1) else feature
        if step.label != ("step", ()) or not step.args[1:] or not (edge := self.value(step.args[1])):
            return ""
        field = self.views.table.layout.field(min(self.views.columns_in(step.args[0]), default=0))
        side = "above" if step is feature else "below"
        return f"{self.features(step.args[:1])} is {side} about {cell_text(rounded(edge[0], 5), field)}"

    def factor(self, term: Expression, factor: Expression) -> str:
        atom, family = atom_of(factor, self.program), self.family(factor)
        if atom and atom.kernel.name in self.defined:
            return f"the given kernel {atom.kernel.name}, on {self.viewed(atom)}"
        if not atom or not (family or atom.kernel.name in PHRASES):
            columns = sorted(used_columns(self.views, Program(factor, self.program.declarations)))
            named = self.features(list(map(self.views.column, columns)))
            return f"a function of {named}, from the start kernel" if columns else "a constant"
        if period := self.period(factor):
            is_date, of = self.lone_column(factor) in self.views.dates, self.features(atom.features)
            if is_date and (cycle := _cycle_of(period)):
                return f"{cycle} in {of}"
            return f"{PHRASES[atom.kernel.name]} of {of}, with period {period:.4g}{' days' * is_date}"
        if not family or not atom.view or not (width := width_of(atom.kernel)) or not self.value(width[0]):
            return f"{family.phrase if family else PHRASES[atom.kernel.name]} of {self.viewed(atom)}"
        weights = self.draft.get(atom.weights) if atom.weights else []
        parts = self.sample.parts(atom, weights, family.power)
        is_wide = self.value(width[0])[0] ** (-1 / width[1]) * parts.sum() < WIDE_BELOW
        phrase = WHEN_WIDE.get(family.name, family.phrase) if is_wide else family.phrase
        if len(weights) != len(atom.features) or not weights or max(weights) <= CLEARLY * min(weights):
            return f"{phrase} of {self.viewed(atom)}"
        atom = atom._replace(features=tuple(atom.features[at] for at in np.argsort(-parts, kind="stable")))
        return f"{phrase} of {self.viewed(atom)}{self.sensitivity(term, atom.features[:MOST_TRIED])}"

    def sensitivity(self, term: Expression, features: Sequence[Expression]) -> str:
        if self.fit.share(term) < NEGLIGIBLE:
            return ""
        sways = np.array([self.fit.sway(term, self.views.columns_in(feature)) for feature in features])
        leading = [features[at] for at in np.argsort(-sways)[:3] if sways[at] > CLEARLY * sways.mean()]
        return f"; most sensitive to {self.features(leading)}" if leading else ""

    def viewed(self, atom: Atom) -> str:
        views = LONE_VIEWS if len(atom.features or self.views.columns) == 1 else VIEWS
        return self.features(atom.features) + views.get(atom.view, "")

    def features(self, features: Sequence[Expression]) -> str:
        features, columns = list(dict.fromkeys(map(_unfilled, features))) or [ROW], self.views.columns
        if features == [ROW] and len(columns) <= 3:
            features = list(map(self.views.column, columns))
        if len(features) == len(columns) > 3 and all(map(is_column, features)):
            features = [ROW]
        return listed(list(dict.fromkeys(map(self.spelt, features))), NAMED_COLUMNS)

    def spelt(self, feature: Expression) -> str:
        """With columns by their names, and numbers for `param`s."""
        layout = self.views.table.layout

        def plain(node: Expression) -> Expression:
            if node == ROW:
                return WHOLE_ROW
            if isinstance(node, Index) and node.args[0] == WHOLE_ROW:
                places = (at for selector in node.selectors for at in self.views.positions(selector))
                return Name(listed(list(map(layout.name, places)), NAMED_COLUMNS))
            if values := [rounded(value, 4) for value in self.value(node)]:
                return vector(values) if values[1:] else Number(values[0])
            return _without_idle(_unfilled(node))

        return str(feature.rewritten(plain))


def _cycle_of(days: float) -> str:
    return next((words for length, words in CYCLES.items() if abs(days / length - 1) < NEARLY), "")


def _unfilled(feature: Expression) -> Expression:
    return feature.args[0] if feature.label == ("filled", ()) else feature


def _without_idle(node: Expression) -> Expression:
    match node.label, node.args:
        case ("+", [Number(value=0), a]) | ("+" | "-", [a, Number(value=0)]):
            return a
        case ("*", [Number(value=1), a]) | ("*" | "/" | "^", [a, Number(value=1)]):
            return a
        case "+", [a, Number(value=offset)] if offset < 0:
            return operation("-", a, -offset)
    return node
