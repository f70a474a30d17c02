"""A search's result beside its rivals on the same unseen rows, in figures and in words."""

from collections.abc import Sequence
from typing import NamedTuple

from kdsl.model.metrics import LOG_LOSS, METRICS, Judged, Metric
from kdsl.model.model import Model
from kdsl.scoring.estimates import Estimate, Estimator
from kdsl.scoring.plan import Plan
from kdsl.scoring.rivals import CHANCE, LINEAR, RBF, TREES, Entrant

EVOLVED = "evolved"
CLEAR_MARGIN = 2  # standard errors
AUC = METRICS["auc"]
TITLES = {
    "auc": "AUC",
    "log_loss": "log loss",
    "f1": "F1",
    "rmse": "RMSE",
    "mae": "MAE",
    "balanced_accuracy": "balanced accuracy",
}
RIVALS = {RBF: "the tuned RBF", TREES: "boosted trees", LINEAR: "the linear model"}
STANDINGS = {
    "better": "better than {}",
    "within noise": "ahead of {}, but within noise",
    "level": "level with {}",
    "behind": "behind {}, but within noise",
    "worse": "worse than {}",
}


class Rival(NamedTuple):
    scores: dict[str, float]  # by metric
    lead: Estimate  # of the evolved kernel over this one, in the first metric
    shortfall: str  # what it had to do with, for lack of time

    @property
    def standing(self) -> str:
        """Of the evolved kernel: one of `STANDINGS`."""
        value, error = self.lead
        if abs(value) > max(CLEAR_MARGIN * error, 1e-12):
            return "better" if value > 0 else "worse"
        return "within noise" if value > 1e-12 else "behind" if value < -1e-12 else "level"


class Assessment(NamedTuple):
    plan: Plan
    models: Sequence[Model]  # one for each split
    judged: Judged  # their predictions for the test rows, split by split
    metrics: tuple[Metric, ...]  # the search's own first
    scores: dict[str, Estimate]
    rivals: dict[str, Rival]

    @classmethod
    def of(cls, plan: Plan, models: Sequence[Model], entrants: Sequence[dict[str, Entrant]]) -> "Assessment":
        estimator, metric = Estimator(plan), METRICS[models[0].training.metric]
        others = (
            [METRICS["rmse"], METRICS["mae"]]
            if metric.is_regression
            else [METRICS["accuracy"], AUC, LOG_LOSS]
        )
        metrics, ours, rivals = tuple(dict.fromkeys([metric, *others])), estimator.judged(models), {}
        for name in (*RIVALS, CHANCE):
            theirs = estimator.judged([each[name].model for each in entrants])
            scores = {each.name: each.score(estimator.loss(each, theirs)) for each in metrics}
            shortfall = max(each[name].shortfall for each in entrants)
            rivals[name] = Rival(scores, estimator.lead(metric, ours, theirs), shortfall)
        return cls(
            plan, models, ours, metrics, {each.name: estimator.score(each, ours) for each in metrics}, rivals
        )

    @property
    def metric(self) -> Metric:
        return self.metrics[0]

    @property
    def score(self) -> Estimate:
        return self.scores[self.metric.name]

    @property
    def ranks_rows(self) -> bool:
        """Whether its probabilities tell the classes apart."""
        return (
            "auc" in self.scores and self.scores["auc"].value - CLEAR_MARGIN * self.scores["auc"].error > 0.5
        )

    @property
    def verdict(self) -> str:
        """ "chance", or else against the tuned RBF: "better", "within noise" or "no better"."""
        if self.rivals[CHANCE].standing != "better" and not self.ranks_rows:
            return "chance"
        return (
            standing if (standing := self.rivals[RBF].standing) in ("better", "within noise") else "no better"
        )

    def table(self) -> list[list[str]]:
        """With a header."""
        ours = [figure(each, self.scores[each.name].value) for each in self.metrics]
        ours[0] += f" ± {figure(self.metric, self.score.error)}"
        rows = (
            [name, *(figure(m, rival.scores[m.name]) for m in self.metrics)]
            for name, rival in self.rivals.items()
        )
        return [["", *map(title, self.metrics)], [EVOLVED, *ours], *rows]

    def sentences(self) -> list[str]:
        """Each with its own rival and figure. Chance is spoken of only if it is not clearly beaten."""
        opening, lines = f"In {title(self.metric)}, the evolved kernel is", []
        if (standing := self.rivals[CHANCE].standing) != "better":
            lead, error = self.rivals[CHANCE].lead
            words = (
                "no better than chance, within noise" if lead <= error else "not clearly better than chance"
            )
            words = "worse than chance" if standing == "worse" else words
            lines.append(f"{opening} {words}: {self._gap(CHANCE)}.")
            if self.ranks_rows:
                auc = " ± ".join(figure(AUC, part) for part in self.scores["auc"])
                advice = " Use its probabilities, or `--metric f1`." * (self.metric.name == "accuracy")
                lines.append(f"Yet it tells the classes apart, with an AUC of {auc}.{advice}")
        for name, called in RIVALS.items():
            words = STANDINGS[self.rivals[name].standing].format(called)
            lines.append(f"{opening if name == RBF else 'It is'} {words}: {self._gap(name)}.")
        hurried = ((called, self.rivals[name].shortfall) for name, called in RIVALS.items())
        return lines + [f"To save time, {called} had only {less}." for called, less in hurried if less]

    def _gap(self, name: str) -> str:
        """Our score less the rival's."""
        lead, error = self.rivals[name].lead
        sign = "-" if lead * (1 if self.metric.is_share else -1) < 0 else "+"
        return f"{sign}{figure(self.metric, abs(lead))} ± {figure(self.metric, error)}"


def title(metric: Metric) -> str:
    return TITLES.get(metric.name, metric.name)


def figure(metric: Metric, value: float) -> str:
    return f"{value:.3f}" if metric.name in ("auc", "log_loss") else metric.text(value)
