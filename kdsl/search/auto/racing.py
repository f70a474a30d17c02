"""The race of the finalists, on folds and rows that took no part in breeding them."""

from collections.abc import Callable, Iterator

from kdsl.search.auto.fitness import SOME_LEAD, Result, lead, results
from kdsl.search.auto.limits import used_columns
from kdsl.search.auto.sample import Sample
from kdsl.search.auto.trial import Entry, Trial
from kdsl.search.loop import Search
from kdsl.search.problem import Problem

RIDGE_ROWS = LOGISTIC_ROWS = 2000
SMALL_LOSS = 1.01  # the factor within which the simpler program wins


class Race:
    """A classifier's learner is chosen, on samples that double."""

    def __init__(
        self,
        problem: Problem,
        draw: Callable[[int, int], Sample],
        bred: int,
        most: int,
        left_out: frozenset[str],
    ) -> None:
        """`draw` gives a sample of so many rows, dealt into folds so many times. Breeding had `bred` rows."""
        most = bred if "race" in left_out else max(bred, min(len(problem), most))
        self.heats: list[Trial] = []
        self.champion: Result | None = None
        if problem.is_regression:
            self.learners = ["Gaussian"]
            if problem.splitter.groups is not None:  # The evidence knows nothing of groups.
                self.heats.append(Trial("auto trial", draw(min(most, RIDGE_ROWS), 1)))
            return
        sizes = [most >> halvings for halvings in range(10, 0, -1) if most >> halvings >= 1.5 * bred]
        self.heats += [Trial(f"auto trial {n}", draw(n, min(3, max(1, 1500 // n)))) for n in (*sizes, most)]
        names = ["squared_hinge", "hinge", *["logistic"] * (most <= LOGISTIC_ROWS)]
        self.learners = [name for name in names if name not in left_out]

    def run(self, search: Search, field: list[Result]) -> Iterator[None]:
        """Each heat passes its better half on. A later race must beat the champion beyond noise."""
        holder = self.champion
        for heat in self.heats:
            entries = [Entry(r.genome, r.charge, tuple(self.learners)) for r in field]
            field = results(
                [item for scored in search.evolve(entries, heat, lambda _: []) for item in scored]
            )
            if len(field) < len(entries) and search.stopped:
                return
            field = sorted(field, key=lambda result: result.loss)[: max(2, (len(field) + 1) // 2)]
            if field and not holder:
                self.champion = simplest(field, heat.sample)
                yield
        if field and holder and lead(field[0].blocks, holder.blocks) > SOME_LEAD:
            self.champion = simplest(field, self.heats[-1].sample)
            yield


def simplest(field: list[Result], sample: Sample) -> Result:
    """Among those within noise of the first, the one with the fewest terms and columns."""
    best = field[0]
    close = [
        r for r in field[1:] if r.loss <= SMALL_LOSS * best.loss and lead(best.blocks, r.blocks) < SOME_LEAD
    ]
    return min(
        [best, *close], key=lambda r: (len(r.genome.terms), len(used_columns(sample.views, r.genome.program)))
    )
