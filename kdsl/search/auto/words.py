"""A genome in plain words, read from its tree."""

from collections.abc import Sequence

import numpy as np

from kdsl.language.syntax import Expression, Number
from kdsl.search.auto.families import FAMILIES, PHRASES, family_of, width_of
from kdsl.search.auto.genome import Atom, Draft, Genome, atom_of, is_column, operands
from kdsl.search.auto.sample import Sample
from kdsl.table.spelling import listed
from kdsl.table.usage import cell_text

VIEWS = {
    "standard": ", standardised",
    "logscale": ", standardised, with logarithms of any skewed ones",
    "rank": ", taken as ranks",
    "unit": ", with each row scaled to length one",
}
# A kernel that is much wider than the data is its first few Taylor terms.
WIDE_BELOW = 0.03
WHEN_WIDE = {
    "rbf": "a linear or gently curved function",
    "rq": "a linear or gently curved function",
    "laplace": "a sum of mostly separate effects, with steps and kinks,",
}
CYCLES = {1.0: "a daily cycle", 7.0: "a weekly cycle", 365.25: "a yearly cycle"}
NAMED_COLUMNS = 6


def sentences(genome: Genome, sample: Sample) -> tuple[str, ...]:
    """One for each term."""
    texts = (Reader(genome, sample).term(term) for term in genome.terms)
    return tuple(f"{text[0].upper()}{text[1:]}." for text in texts)


class Reader:
    def __init__(self, genome: Genome, sample: Sample) -> None:
        self.program, self.draft, self.sample, self.views = (
            genome.program,
            Draft(genome),
            sample,
            sample.views,
        )

    def term(self, term: Expression) -> str:
        factors = [factor for factor in operands("*", term) if not self.value(factor)]
        found = [atom_of(factor, self.program) for factor in factors]
        if not found or not all(
            atom and (family_of(atom.kernel) or atom.kernel.name in PHRASES) for atom in found
        ):
            return "the start kernel, with its constants tuned"
        atoms = [atom for atom in found if atom]
        regions = [region for atom in atoms if (region := self.region(atom))]
        atoms = [atom for atom in atoms if not self.region(atom)]
        if len(atoms) > 1 and all(family_of(atom.kernel) == FAMILIES["affine"] for atom in atoms):
            named = self.features([feature for atom in atoms for feature in atom.features])
            text = f"a linear function of {named} and their products"
        else:
            text = "; times ".join(map(self.atom, atoms)) or "a constant"
        return "; only where ".join([text, *regions])

    def value(self, node: Expression) -> list[float]:
        return [node.value] if isinstance(node, Number) else self.draft.get(node)

    def region(self, atom: Atom) -> str:
        steps = [node for feature in atom.features for node in feature.walk() if node.label == ("step", ())]
        if (
            atom.kernel.name != "linear"
            or len(steps) != 1
            or not steps[0].args[1:]
            or not self.value(steps[0].args[1])
        ):
            return ""
        columns, layout = self.views.columns_in(steps[0].args[0]), self.views.table.layout
        edge = cell_text(
            float(f"{self.value(steps[0].args[1])[0]:.5g}"), layout.field(min(columns, default=0))
        )
        side = "above" if steps[0] in atom.features else "below"
        return f"{self.features(steps[0].args[:1])} is {side} about {edge}"

    def atom(self, atom: Atom) -> str:
        family, weights = family_of(atom.kernel), self.draft.get(atom.weights) if atom.weights else []
        phrase, of = family.phrase if family else PHRASES[atom.kernel.name], self.features(atom.features)
        if (
            not family
            and atom.kernel.name != "gibbs"
            and atom.kernel.args
            and (first := self.value(atom.kernel.args[0]))
        ):
            period = first[0] if atom.kernel.name == "periodic" else 1 / (first[0] or np.nan)
            is_date = bool(atom.features) and self.views.columns_in(atom.features[0]) <= {*self.views.dates}
            return (
                f"{CYCLES[period]} in {of}"
                if is_date and period in CYCLES
                else f"{phrase} of {of}, with period {period:.4g}{' days' * is_date}"
            )
        text = f"{phrase} of {of}{VIEWS.get(atom.view, '')}"
        if not (
            family and (width := width_of(atom.kernel)) and (value := self.value(width[0])) and atom.view
        ):
            return text
        parts = self.sample.parts(atom, weights, family.power)
        if family.name in WHEN_WIDE and value[0] ** (-1 / width[1]) * parts.sum() < WIDE_BELOW:
            text = text.replace(phrase, WHEN_WIDE[family.name], 1)
        leading = [atom.features[at] for at in np.argsort(-parts)[:3] if weights and parts[at] > parts.mean()]
        return text + f"; most sensitive to {self.features(leading)}" * bool(leading)

    def features(self, features: Sequence[Expression]) -> str:
        def name(feature: Expression) -> str:
            feature = feature.args[0] if feature.label == ("filled", ()) else feature
            return (
                self.views.table.layout.name(min(self.views.columns_in(feature)))
                if is_column(feature)
                else str(feature)
            )

        if not features or (len(features) == len(self.views.columns) > 3 and all(map(is_column, features))):
            return "all columns"
        return listed(list(map(name, features)), NAMED_COLUMNS)
