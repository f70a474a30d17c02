"""What mutations are made of: new kernels that suit the rows, and changes that keep a term as strong."""

from collections.abc import Sequence
from random import Random

from kdsl.language.program import Program
from kdsl.language.syntax import Expression, Name, call, operation
from kdsl.search.auto.families import FAMILIES, RADIAL, Family, family_of, width_of
from kdsl.search.auto.genome import AMPLITUDE, Atom, Draft, Genome, atoms, joined, operands
from kdsl.search.auto.sample import Sample
from kdsl.search.auto.views import VIEWS

MOST_WITH_ARITHMETIC = 6  # features in one kernel


def family_or_rbf(atom: Atom) -> Family:
    return family_of(atom.kernel) or FAMILIES["rbf"]


def is_radial(atom: Atom) -> bool:
    return (
        atom.view in VIEWS
        and bool(atom.features)
        and any(FAMILIES[name] == family_of(atom.kernel) for name in RADIAL)
    )


def stays_short(features: Sequence[Expression]) -> bool:
    """Only plain columns can go into a table of weights, so a kernel with arithmetic stays short."""
    return len(features) <= MOST_WITH_ARITHMETIC or all(feature.depth == 1 for feature in features)


def any_family(sample: Sample, rng: Random) -> str:
    suited = [name for name, family in FAMILIES.items() if family.suits(sample.views)]
    return rng.choice(rng.choice([suited, ["rbf", "rbf", "matern", "smoother", "rq", "laplace", "linear"]]))


def any_view(sample: Sample, parent: Genome, rng: Random) -> str:
    used = [atom.view for _, atom in atoms(parent.program) if atom.view in VIEWS]
    return rng.choice([*VIEWS, *3 * used, "standard"]) if sample.views.can_scale else rng.choice(["", "unit"])


def some_columns(sample: Sample, parent: Genome, rng: Random, most: int = 3) -> tuple[Expression, ...]:
    """Half of the time among the features that the parent has."""
    views = sample.views
    pool = list(
        dict.fromkeys(f for _, atom in atoms(parent.program) if atom.view in VIEWS for f in atom.features)
    )
    pool = (
        pool
        if pool and rng.random() < 0.5
        else list(map(views.column, rng.sample(views.columns, min(len(views.columns), 30))))
    )
    chosen = rng.sample(pool, min(len(pool), most, 1 + int(rng.expovariate(2 / min(most, 6)))))
    return tuple(sorted(chosen[: len(chosen) if stays_short(chosen) else MOST_WITH_ARITHMETIC], key=str))


def new_kernel(
    sample: Sample, draft: Draft, name: str, view: str, features: tuple[Expression, ...],
    freedom: float = 0, sharpness: float = 1, usual: float = 1,
) -> Expression:  # fmt: skip
    """At `sharpness` 1, an average pair of rows is one length scale apart; its prior centres on `usual`."""
    family = FAMILIES[name]
    if family.raw or not view:
        view = "" if family.name in ("equal", "overlap") else sample.views.raw_view
    atom = Atom(call(family.name), view, features)
    if freedom and len(features) > 1 and not family.raw:
        atom = atom._replace(weights=draft.param("w", [1.0] * len(features), 2 * freedom / family.power))
    distance = usual_distance(sample, draft, atom, family) / usual
    return atom._replace(kernel=family.written(draft, distance, sharpness / usual)).expression


def usual_distance(sample: Sample, draft: Draft, atom: Atom, family: Family) -> float:
    if not family.width:
        return 1.0
    parts = sample.parts(atom, draft.get(atom.weights) if atom.weights else [], family.power)
    distance = float(parts.mean() if family.per_column else parts.sum())
    return distance if 1e-100 < distance < 1e100 else 1.0


def wave(draft: Draft, family: str, number: Expression, period: float) -> Expression:
    if family == "spectral":
        kernel = call(family, draft.param("f", 1 / period, 0.1), draft.param("v", 1e-4 / period**2, 2))
    else:
        kernel = call(family, draft.param("p", period, 0.1), draft.param("l", 1.5, 1))
    return Atom(kernel, "", (number,)).expression


def region(sample: Sample, draft: Draft, column: int, edge: float, above: bool) -> Expression:
    size = float(sample.X[:, column].std())
    threshold, softness = (
        draft.ranged("t", edge, edge - 3 * size, edge + 3 * size),
        draft.param("s", size / 4, 1.2),
    )
    side = call("step", sample.views.number(column), threshold, softness)
    return operation("on", call("linear"), side if above else operation("-", 1, side))


def with_term(sample: Sample, draft: Draft, factors: list[Expression]) -> Genome | None:
    """A first term is a few times as strong as the noise, and a later one is to explain a part of that."""
    strength = 1.0 if draft.parent.terms else 3 * AMPLITUDE
    return draft.child([*draft.parent.terms, as_strong(sample, draft, [draft.term(1), *factors], strength)])


def as_strong(sample: Sample, draft: Draft, factors: list[Expression], strength: float) -> Expression:
    """The product, with its amplitude set so that it varies this much."""
    term, amplitude = joined("*", factors), factors[0]
    if isinstance(amplitude, Name) and (value := draft.get(amplitude)):
        draft.set(
            amplitude, value[0] * strength / sample.spread(Program(term, tuple(draft.declarations.values())))
        )
    return term


def strengths_of(sample: Sample, genome: Genome) -> list[float]:
    return [sample.spread(Program(term, genome.program.declarations)) for term in genome.terms]


def rebalanced(sample: Sample, draft: Draft, strengths: list[float]) -> Genome | None:
    pairs = zip(operands("+", draft.body), strengths, strict=False)
    return draft.child([as_strong(sample, draft, operands("*", term), strength) for term, strength in pairs])


def keeping(draft: Draft, atom: Atom, kept: list[int]) -> Atom:
    """The last feature's weight goes into the kernel's width."""
    weights, features = (
        draft.get(atom.weights) if atom.weights else [],
        tuple(atom.features[at] for at in kept),
    )
    if atom.weights and len(kept) > 1:
        draft.set(atom.weights, [weights[at] for at in kept])
        return atom._replace(features=features)
    if (
        weights
        and (width := width_of(atom.kernel))
        and isinstance(width[0], Name)
        and (value := draft.get(width[0]))
    ):
        draft.set(width[0], value[0] * abs(weights[kept[0]]) ** (-family_or_rbf(atom).power * width[1]))
    return atom._replace(features=features, weights=None)


def extended(draft: Draft, atom: Atom, features: list[Expression], share: float) -> Atom:
    weights = draft.get(atom.weights) if atom.weights else [1.0] * len(atom.features)
    more = draft.param("w", weights + [share * max(weights)] * len(features), 2.5 / family_or_rbf(atom).power)
    return atom._replace(features=(*atom.features, *features), weights=more)
