"""The race of the finalists, on folds that took no part in breeding them."""

from collections.abc import Callable

from kdsl.search.auto.fitness import SOME_LEAD, Result, lead, results
from kdsl.search.auto.limits import used_columns
from kdsl.search.auto.sample import Sample
from kdsl.search.auto.trial import Entry, Trial
from kdsl.search.loop import Search
from kdsl.search.problem import Problem

RACING_ROWS = 2000
DEALT_ROWS, MOST_DEALS = 1500, 3  # Few rows are dealt into folds several times.
SMALL_LOSS = 1.01  # the factor within which the simpler program wins


class Race:
    """It chooses a classifier's learner. A regression needs it for groups, which the evidence ignores."""

    def __init__(
        self, problem: Problem, draw: Callable[[int, int], Sample], left_out: frozenset[str]
    ) -> None:
        """`draw` gives a sample of so many rows, dealt into folds so many times."""
        count, self.trial = min(len(problem), RACING_ROWS), None
        self.champion: Result | None = None
        names = ("Gaussian",) if problem.is_regression else ("squared_hinge", "hinge", "logistic")
        self.learners = tuple(name for name in names if name not in left_out)
        if not problem.is_regression or problem.splitter.groups is not None:
            deals = 1 if problem.is_regression else min(MOST_DEALS, max(1, DEALT_ROWS // count))
            self.trial = Trial(f"auto trial {count}", draw(count, deals))

    def run(self, search: Search, field: list[Result]) -> bool:
        """Whether there is a new champion. It must beat an earlier one beyond noise."""
        if not self.trial:
            return False
        entries = [Entry(result.genome, result.charge, self.learners) for result in field]
        field = results(
            [item for scored in search.evolve(entries, self.trial, lambda _: []) for item in scored]
        )
        if not field or (len(field) < len(entries) and search.stopped):
            return False
        field = sorted(field, key=lambda result: result.loss)[: max(2, (len(field) + 1) // 2)]
        if is_new := not self.champion or lead(field[0].blocks, self.champion.blocks) > SOME_LEAD:
            self.champion = simplest(field, self.trial.sample)
        return is_new


def simplest(field: list[Result], sample: Sample) -> Result:
    """Among those within noise of the first, the one with the fewest terms and columns."""
    best = field[0]
    close = [
        r for r in field[1:] if r.loss <= SMALL_LOSS * best.loss and lead(best.blocks, r.blocks) < SOME_LEAD
    ]
    return min(
        [best, *close], key=lambda r: (len(r.genome.terms), len(used_columns(sample.views, r.genome.program)))
    )
