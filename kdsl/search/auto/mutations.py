"""Variation: each mutation rewrites a parent's tree, and gives nothing if it finds no place to.

A mutation may look at the labels, so it runs where its child is scored. Arguments that the breeder leaves
out are drawn by chance. `@mutation(share)` says how often a budget's random candidates use it.
"""

from collections.abc import Callable, Sequence
from random import Random
from typing import Any

import numpy as np

from kdsl.language.program import Program
from kdsl.language.programs import combine
from kdsl.language.syntax import Name, call, index, operation
from kdsl.search import trees
from kdsl.search.auto import screening
from kdsl.search.auto.edits import (
    MOST_WITH_ARITHMETIC,
    any_family,
    any_view,
    as_strong,
    extended,
    family_or_rbf,
    is_radial,
    keeping,
    new_kernel,
    rebalanced,
    region,
    some_columns,
    stays_short,
    strengths_of,
    usual_distance,
    wave,
    with_term,
)
from kdsl.search.auto.families import FAMILIES, family_of
from kdsl.search.auto.genome import EMPTY, MAX_TERMS, Atom, Draft, Genome, atoms, operands
from kdsl.search.auto.proposals import Judge
from kdsl.search.auto.sample import Sample
from kdsl.search.auto.views import ROW, VIEWS

Mutation = Callable[..., Genome | None]
MUTATIONS: dict[str, Mutation] = {}
SHARES: dict[str, float] = {}

NEGLIGIBLE = 0.02  # a feature's part in the distance, as a share of the largest
MOST_SCREENED = 12  # columns, whose pairs are tried
NARROWER = 5.0
USUAL_STEPS = 12  # that stand for a year, where time is a plain number
WORTH_A_FIT = 3.0  # a proposal's gain in log evidence
KERNELS = trees.Kind({"+": 2, "*": 2}, lambda rng: Name("x"))


def mutation(share: float) -> Callable[[Mutation], Mutation]:
    def listed(function: Mutation) -> Mutation:
        MUTATIONS[function.__name__], SHARES[function.__name__] = function, share
        return function

    return listed


@mutation(1)
def add(
    sample: Sample, parent: Genome, rng: Random, family: str = "", view: str | None = None, freedom: float = 0
) -> Genome | None:
    """A new term: with a `family`, on all columns; otherwise of any family, on a few."""
    draft, views = Draft(parent), sample.views
    features = tuple(map(views.column, views.columns)) if views.is_narrow else ()
    if not family:
        family, freedom = any_family(sample, rng), rng.choice([0, 0.7])
        features = some_columns(sample, parent, rng) if rng.random() < 0.8 else features
    view = any_view(sample, parent, rng) if view is None else view
    sharpness = NARROWER if parent.terms and len(features) > 3 else 1  # to take up what the parent leaves
    atom = new_kernel(sample, draft, family, view, features, freedom, sharpness, sharpness)
    return with_term(sample, draft, [atom])


@mutation(0)
def plant(sample: Sample, parent: Genome, rng: Random, *choices: Any) -> Genome | None:
    """A kernel of one term."""
    return add(sample, parent._replace(program=EMPTY, starts=()), rng, *choices)


@mutation(0)
def blend(sample: Sample, parent: Genome, rng: Random, *pairs: tuple[str, str]) -> Genome | None:
    """A sum of unlike kernels on all columns, which is seldom much worse than the best of them."""
    draft, features = Draft(parent), tuple(map(sample.views.column, sample.views.columns))
    kernels = (new_kernel(sample, draft, family, view, features) for family, view in pairs)
    return draft.child([as_strong(sample, draft, [draft.term(1), kernel], 1.0) for kernel in kernels])


@mutation(0.7)
def multiply(sample: Sample, parent: Genome, rng: Random) -> Genome | None:
    """Lets a term change with other columns."""
    draft, terms = Draft(parent), parent.terms
    family, at = rng.choice([any_family(sample, rng), "affine", "rbf"]), rng.randrange(len(terms))
    atom = new_kernel(
        sample, draft, family, any_view(sample, parent, rng), some_columns(sample, parent, rng, 2), 0, 0.2
    )
    return draft.child([*terms[:at], operation("*", terms[at], atom), *terms[at + 1 :]])


@mutation(0.3)
def define(sample: Sample, parent: Genome, rng: Random) -> Genome | None:
    """A new term from one of the user's own `def`s."""
    if not sample.definitions:
        return None
    draft, chosen = Draft(parent), rng.choice(sample.definitions)
    draft.declarations = {item.name: item for item in sample.definitions} | draft.declarations
    defaults = (default.label if default else 1.0 for _, default in chosen.parameters)
    args = [
        draft.param("c", value, 2) if isinstance(value, float) and value > 0 else 1.0 for value in defaults
    ]
    features = some_columns(sample, parent, rng, len(sample.views.columns))
    return with_term(
        sample, draft, [Atom(call(chosen.name, *args), any_view(sample, parent, rng), features).expression]
    )


@mutation(1.5)
def shorten(sample: Sample, parent: Genome, rng: Random) -> Genome | None:
    """Drops a term, or one factor of a product."""
    draft, terms = Draft(parent), parent.terms
    spreads = [sample.spread(Program(term, parent.program.declarations)) for term in terms]
    at = int(np.argmin(spreads)) if rng.random() < 0.3 else rng.randrange(len(terms))
    factors = operands("*", terms[at])
    if len(factors) > 2 and rng.random() < 0.7:
        del factors[rng.randrange(1, len(factors))]
        terms[at] = as_strong(sample, draft, factors, spreads[at])
    else:
        del terms[at]
    return draft.child(terms) if terms else None


@mutation(1)
def recast(sample: Sample, parent: Genome, rng: Random, family: str = "", view: str = "") -> Genome | None:
    """A kernel in another family or view, on the same features: the newest, or any."""
    draft, places = (
        Draft(parent),
        [(path, atom) for path, atom in atoms(parent.program) if family_of(atom.kernel)],
    )
    # A map's tables would not follow the constants of a gate.
    places = [(p, a) for p, a in places if not any(draft.get(n) for f in a.features for n in f.walk())]
    if not places:
        return None
    path, atom = places[-1] if family else rng.choice(places)
    old, strengths = family_or_rbf(atom), strengths_of(sample, parent)
    if not family and atom.view in VIEWS and rng.random() < 0.3:
        new, view = old, rng.choice(VIEWS)
    else:
        new = FAMILIES[family or any_family(sample, rng)]
    view = (
        sample.views.raw_view * (new.name not in ("equal", "overlap"))
        if new.raw
        else view or atom.view or "standard"
    )
    if (new, view) == (old, atom.view):
        return None
    if atom.weights and new.raw:
        atom = atom._replace(weights=None)
    elif atom.weights:
        draft.set(atom.weights, [abs(w) ** (old.power / new.power) for w in draft.get(atom.weights)])
    atom = atom._replace(view=view)
    draft.put(
        path,
        atom._replace(kernel=new.written(draft, usual_distance(sample, draft, atom, new), 0.5)).expression,
    )
    return rebalanced(sample, draft, strengths)


@mutation(0.7)
def weigh(sample: Sample, parent: Genome, rng: Random, freedom: float = 0) -> Genome | None:
    """Gives each feature a weight; `freedom` is how far their logarithms are expected to differ."""
    draft, freedom = Draft(parent), freedom or rng.uniform(0.2, 1.3)
    for path, atom in atoms(parent.program):
        if len(atom.features) > 1 and (family := family_of(atom.kernel)) and not family.raw:
            values = draft.get(atom.weights) if atom.weights else [1.0] * len(atom.features)
            draft.put(
                path, atom._replace(weights=draft.param("w", values, 2 * freedom / family.power)).expression
            )
    return None if draft.body == parent.program.body else draft.child()


@mutation(0.7)
def prune(sample: Sample, parent: Genome, rng: Random, share: float = 0) -> Genome | None:
    """Drops the features whose part in the distance is below this share of the largest."""
    draft, share = Draft(parent), share or rng.uniform(0.01, 0.3)
    for path, atom in atoms(parent.program):
        if atom.weights and len(weights := draft.get(atom.weights)) == len(atom.features):
            parts = sample.parts(atom, weights, family_or_rbf(atom).power)
            kept = np.flatnonzero(parts >= share * parts.max()).tolist()
            draft.put(path, keeping(draft, atom, kept).expression)
    return None if draft.body == parent.program.body else draft.child()


@mutation(0.3)
def widen(sample: Sample, parent: Genome, rng: Random) -> Genome | None:
    """Lets all other columns into the kernels on a few, faintly, and keeps those that tuning raises."""
    draft, views = Draft(parent), sample.views
    for path, atom in atoms(parent.program):
        others = [feature for feature in map(views.column, views.columns) if feature not in atom.features]
        if views.is_narrow and others and is_radial(atom) and all(f.depth == 1 for f in atom.features):
            faint = (0.3 / len(views.columns)) ** (1 / family_or_rbf(atom).power)
            draft.put(path, extended(draft, atom, others, faint).expression)
    if draft.body == parent.program.body or not (child := draft.child()):
        return None
    tuned = sample.tuned(child)
    child, cost = child._replace(program=tuned.program), tuned.evidence.value
    # A column that acts along a line has a tiny weight, and may yet bring most of the gain.
    bearable = cost + max(len(views.columns) * WORTH_A_FIT, (sample.evidence(parent).value - cost) / 2)
    fewer = (prune(sample, child, rng, NEGLIGIBLE / by) for by in (1, 10, 100))
    return next((each for each in fewer if each and sample.evidence(each).value < bearable), child)


@mutation(1)
def insert(sample: Sample, parent: Genome, rng: Random) -> Genome | None:
    """One more column in a kernel."""
    draft, views = Draft(parent), sample.views
    places = [(path, atom) for path, atom in atoms(parent.program) if is_radial(atom)]
    if not places:
        return None
    (path, atom), column = rng.choice(places), views.column(rng.choice(views.columns))
    if column in atom.features or not stays_short([*atom.features, column]):
        return None
    draft.put(path, extended(draft, atom, [column], 0.3).expression)
    return draft.child()


@mutation(1)
def remove(sample: Sample, parent: Genome, rng: Random) -> Genome | None:
    """One feature less in a kernel, most likely a faint one."""
    draft, places = (
        Draft(parent),
        [(p, a) for p, a in atoms(parent.program) if a.features[1:] and family_of(a.kernel)],
    )
    if not places:
        return None
    path, atom = rng.choice(places)
    order = np.argsort(
        sample.parts(atom, draft.get(atom.weights) if atom.weights else [], family_or_rbf(atom).power)
    )
    dropped = order[min(int(rng.expovariate(1)), len(order) - 1)]
    draft.put(path, keeping(draft, atom, [at for at in range(len(order)) if at != dropped]).expression)
    return draft.child()


@mutation(2)
def grow(sample: Sample, parent: Genome, rng: Random) -> Genome | None:
    """Grows a row map: two features of a kernel become one, or one takes in a column or a logarithm."""
    draft, places = (
        Draft(parent),
        [(p, a) for p, a in atoms(parent.program) if a.view in VIEWS and a.features],
    )
    if not places:
        return None
    path, atom = rng.choice(places)
    views, at = sample.views, rng.randrange(len(atom.features))
    feature, others = atom.features[at], [other for other in atom.features if other != atom.features[at]]
    if (
        not views.numbers
        or not views.columns_in(feature) <= {*views.numbers}
        or len(others) > MOST_WITH_ARITHMETIC
    ):
        return None
    others = [other for other in others if views.columns_in(other) <= {*views.numbers}]
    other = rng.choice(others) if others and rng.random() < 0.7 else views.column(rng.choice(views.numbers))
    if feature.depth > 1 and rng.random() < 0.25:
        grown, other = rng.choice(feature.args), feature
    elif rng.random() < 0.1 and views.X[:, [*views.columns_in(feature)]].min() > 0:
        grown, other = call("log", feature), feature
    elif views.columns_in(other) & views.columns_in(feature) or feature.size + other.size > 12:
        return None
    else:
        grown = operation(rng.choice("+-*/"), feature, other)
    atom = atom._replace(features=(*atom.features[:at], grown, *atom.features[at + 1 :]))
    kept = [place for place, each in enumerate(atom.features) if place == at or each not in (other, grown)]
    draft.put(path, keeping(draft, atom, kept).expression)
    return draft.child()


@mutation(0.7)
def split(sample: Sample, parent: Genome, rng: Random) -> Genome | None:
    """A kernel on several features becomes the sum, or the product, of two kernels on some of them each."""
    draft, terms = Draft(parent), parent.terms
    at = rng.randrange(len(terms))
    term = Program(terms[at], parent.program.declarations)
    places = [(path, atom) for path, atom in atoms(term) if is_radial(atom) and 1 < len(atom.features) <= 8]
    if not places:
        return None
    path, atom = rng.choice(places)
    features, cut = rng.sample(atom.features, len(atom.features)), rng.randrange(1, len(atom.features))
    names = [next(name for name, f in FAMILIES.items() if f == family_or_rbf(atom)), any_family(sample, rng)]
    halves = [
        new_kernel(sample, draft, name, atom.view, tuple(part), 0.7)
        for name, part in zip((names[0], rng.choice(names)), (features[:cut], features[cut:]), strict=True)
    ]
    factors = operands("*", trees.replaced(terms[at], path, halves[0]))
    if rng.random() < 0.3:
        terms[at] = as_strong(sample, draft, [*factors, halves[1]], sample.spread(term))
    else:
        terms[at] = as_strong(sample, draft, factors, sample.spread(term) / 2)
        terms.append(as_strong(sample, draft, [draft.term(1), halves[1]], sample.spread(term) / 2))
    return draft.child(terms)


@mutation(5)
def derive(sample: Sample, parent: Genome, rng: Random, kind: str = "") -> Genome | None:
    """The new term that would explain most of the parent's errors: one of `formulas`, or of `products`.

    Without a `kind` it takes any of the best few, perhaps in the place of one of the parent's terms.
    """
    views, terms = sample.views, parent.terms
    if not kind and (len(terms) >= MAX_TERMS or rng.random() < 0.5):
        del terms[rng.randrange(len(terms))]
        parent = (Draft(parent).child(terms) if terms else None) or parent._replace(program=EMPTY, starts=())
        parent = parent._replace(program=sample.tuned(parent, 4).program) if terms else parent
    used = views.columns_in(parent.program.body) if terms else set()
    columns = [at for at in rng.sample(views.numbers, len(views.numbers)) if np.ptp(sample.X[:, at])]
    cells = {
        views.column(at): sample.X[:, at]
        for at in sorted(sorted(columns, key=lambda at: at not in used)[:MOST_SCREENED])
    }
    if not cells:
        return None
    judge = Judge(cells, sample.evidence(parent), rng)
    judge.formulas() if (
        kind or rng.choice(["formulas", "products", "products"])
    ) == "formulas" else judge.products()
    ranking, draft = judge.ranking(), Draft(parent)
    if not ranking:
        return None
    proposal = ranking[0 if kind else int(rng.expovariate(0.8)) % len(ranking)]
    if judge.gains[proposal] < (WORTH_A_FIT if kind else -2 * WORTH_A_FIT):
        return None
    factors = []
    for shape, feature, constant in proposal:
        if shape in ("smooth", "line"):
            factors.append(
                new_kernel(
                    sample, draft, "rbf" if shape == "smooth" else "linear", "standard", (feature,), 0, 2
                )
            )
        else:
            column = min(views.columns_in(feature))
            factors.append(
                wave(draft, "periodic", views.number(column), constant)
                if shape == "wave"
                else region(sample, draft, column, constant, shape == "above")
            )
    return with_term(sample, draft, factors)


@mutation(0.3)
def interact(
    sample: Sample, parent: Genome, rng: Random, family: str = "", freedom: float = 0.5
) -> Genome | None:
    """A new term on the few columns that together explain most of the parent's errors."""
    draft, views = Draft(parent), sample.views
    if not views.can_scale or not views.columns:
        return None
    if (found := screening.interaction(sample.X[:, views.columns], sample.residuals(parent))) is None:
        return None
    features, family = (
        tuple(views.column(views.columns[at]) for at in found.columns),
        family or rng.choice(["rbf", "affine"]),
    )
    groups = [(feature,) for feature in features] if family == "affine" else [features]
    factors = [new_kernel(sample, draft, family, "standard", group, freedom) for group in groups]
    return with_term(sample, draft, factors)


@mutation(0.3)
def select(sample: Sample, parent: Genome, rng: Random, count: int = 0) -> Genome | None:
    """A new term on the columns of a wide table that go most closely with the parent's errors."""
    draft, views = Draft(parent), sample.views
    found = screening.strongest(
        sample.X, sample.residuals(parent), views.columns, count or rng.choice([2, 5, 12])
    )
    if found is None or len(views.columns) < 20:
        return None
    features = tuple(map(views.column, found.columns))
    atom = new_kernel(sample, draft, "rbf", "standard" if views.can_scale else "", features, 0.7, 0.3)
    return with_term(sample, draft, [atom])


@mutation(0.3)
def repeat(sample: Sample, parent: Genome, rng: Random, family: str = "periodic") -> Genome | None:
    """A new periodic term at the strongest wave in the parent's errors, along one column or across two."""
    draft, views = Draft(parent), sample.views
    columns = [at for at in views.numbers if np.ptp(sample.X[:, at]) > 0]
    if not columns or not (found := screening.periodicity(sample.X[:, columns], sample.residuals(parent))):
        return None
    waves = zip(found.columns, found.constants, strict=True)
    return with_term(
        sample, draft, [wave(draft, family, views.number(columns[at]), period) for at, period in waves]
    )


@mutation(0.2)
def season(sample: Sample, parent: Genome, rng: Random, cycle: Sequence[Any] = ()) -> Genome | None:
    """A new term on a date's time of day, week or year, which may change slowly over time."""
    draft, views = Draft(parent), sample.views
    if not (cycle or views.seasons):
        return None
    column, period = cycle or rng.choice(views.seasons)
    if any(
        atom.kernel.name == "periodic" and atom.kernel.args[0].label == period
        for _, atom in atoms(parent.program)
    ):
        return None
    cycle_kernel = Atom(
        call("periodic", period, draft.param("l", 1, 0.7)), "", (views.number(column),)
    ).expression
    drift = new_kernel(sample, draft, "rbf", "standard", (views.column(column),), 0, 0.1, 0.05)
    return with_term(sample, draft, [cycle_kernel, drift])


@mutation(0)
def trend(sample: Sample, parent: Genome, rng: Random, column: int) -> Genome | None:
    """A series: a line, slow and quick departures from it, and its longest season."""
    draft, views, time = Draft(parent), sample.views, (sample.views.column(column),)
    cells, is_date = views.X[:, column], column in views.dates
    years = float(np.std(cells) / (365.25 if is_date else USUAL_STEPS * np.median(np.diff(np.unique(cells)))))
    parts = [("linear", 1.0, 30), ("matern", (years / 3) ** 2 * 2, 10), ("rough", (years / 0.3) ** 2 * 2, 1)]
    terms = [
        draft.term(size, new_kernel(sample, draft, name, "standard", time, 0, sharp, sharp))
        for name, sharp, size in parts
    ]
    child, cycles = draft.child(terms), [cycle for cycle in views.seasons if cycle[0] == column]
    if child and not is_date:  # No calendar tells its season, so the errors of a line must.
        line = drift(sample, Genome(power=parent.power), rng, column)
        found = line and screening.season(sample.X[:, column], sample.residuals(line)[:, 0])
        cycles = [(column, found)] if found else []
    return season(sample, child, rng, cycles[-1]) if child and cycles else child


@mutation(0)
def drift(sample: Sample, parent: Genome, rng: Random, column: int) -> Genome | None:
    """A line in time, which goes on where ranks and local kernels go flat."""
    draft, time = Draft(parent), (sample.views.column(column),)
    if any(atom.kernel.name == "linear" and atom.features == time for _, atom in atoms(parent.program)):
        return None
    return with_term(sample, draft, [new_kernel(sample, draft, "linear", "standard", time)])


@mutation(0.3)
def gate(sample: Sample, parent: Genome, rng: Random) -> Genome | None:
    """Confines a term to one side of a threshold."""
    draft, terms = Draft(parent), parent.terms
    if not (columns := [at for at in sample.views.numbers if np.ptp(sample.X[:, at]) > 0]):
        return None
    column, at = rng.choice(columns), rng.randrange(len(terms))
    edge = float(np.quantile(sample.X[:, column], rng.uniform(0.3, 0.7)))
    terms[at] = operation("*", terms[at], region(sample, draft, column, edge, rng.random() < 0.5))
    return draft.child(terms)


@mutation(0.1)
def stretch(sample: Sample, parent: Genome, rng: Random) -> Genome | None:
    """Lets an RBF's length scale grow or shrink along one of its features."""
    draft = Draft(parent)
    places = [
        (p, a)
        for p, a in atoms(parent.program)
        if a.kernel.name == "rbf" and a.view and 0 < len(a.features) < 4
    ]
    if not places or not (gamma := draft.get((found := rng.choice(places))[1].kernel.args[0])):
        return None
    along = operation(
        "*", draft.ranged("c", 0.1, -3, 3), call("tanh", index(ROW, rng.randrange(len(found[1].features))))
    )
    length = operation("*", draft.param("l", (2 * gamma[0]) ** -0.5, 1), call("exp", along))
    draft.put(found[0], found[1]._replace(kernel=call("gibbs", length)).expression)
    return draft.child()


@mutation(0.1)
def relearn(sample: Sample, parent: Genome, rng: Random) -> Genome | None:
    """The same kernel under the other likelihood for two classes. The logistic one can sharpen a boundary."""
    if sample.problem.n_classes != 2:
        return None
    draft, factor = (
        Draft(parent._replace(guide="logistic" if parent.guide == "Gaussian" else "Gaussian")),
        30.0,
    )
    strengths = [
        strength * (factor if parent.guide == "Gaussian" else 1 / factor)
        for strength in strengths_of(sample, parent)
    ]
    return rebalanced(sample, draft, strengths)


@mutation(1)
def cross(sample: Sample, parent: Genome, rng: Random, mate: Genome, whole: bool = False) -> Genome | None:
    """The sum of two programs; or the parent with a subtree of the mate, added or in place of its own."""
    both = combine("+", parent.program, mate.program)
    starts = tuple(sorted({*parent.starts, *mate.starts}))
    draft, (own, other) = (
        Draft(parent._replace(program=Program(both.body.args[0], both.declarations), starts=starts)),
        both.body.args,
    )
    if whole:
        for name in (operands("*", term)[0] for term in operands("+", both.body)):
            draft.set(name, draft.get(name)[0] / 2) if isinstance(name, Name) and draft.get(name) else None
        return draft.child(operands("+", both.body))
    if rng.random() < 0.5:
        return draft.child([*operands("+", own), rng.choice(operands("+", other))])
    place, donor = (
        rng.choice(
            [s for s in trees.sites(root, KERNELS) if s[1].label not in ("+", "*") and s[1].args]
            or [((), root)]
        )
        for root in (own, other)
    )
    strengths = strengths_of(sample, parent)
    draft.put(place[0], donor[1])
    return rebalanced(sample, draft, strengths)
