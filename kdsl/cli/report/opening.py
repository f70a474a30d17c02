"""The first screen: the result in one sentence, and the kernel term by term."""

from typing import NamedTuple

from kdsl.cli.report.subject import Subject
from kdsl.cli.summary import with_numbers
from kdsl.language.program import Program
from kdsl.language.syntax import Name
from kdsl.scoring.assessment import figure
from kdsl.scoring.rivals import CHANCE
from kdsl.scoring.terms import shares, terms_of

RESULTS = {
    "accuracy": "It is right for {} of rows that it has not seen",
    "balanced_accuracy": "It is right for {} of an average class's unseen rows",
    "f1": "On rows that it has not seen, its F1 score is {}",
    "auc": "On rows that it has not seen, its AUC is {}",
    "rmse": "On rows that it has not seen, it is typically off by {}",
    "mae": "On rows that it has not seen, it is off by {} on average",
}
MEANINGS = {
    "accuracy": "Accuracy is the share of right answers.",
    "balanced_accuracy": "Balanced accuracy counts each class equally.",
    "f1": "F1 weighs missed rows and false alarms together; higher is better.",
    "auc": "AUC is 1 for a perfect ranking and 0.5 for guessing.",
    "log_loss": "Log loss judges the stated chances; lower is better.",
    "rmse": "RMSE is the root of the mean squared error.",
    "mae": "MAE is the mean size of an error. Lower is better for both.",
}


class Term(NamedTuple):
    words: str  # or, if the search gave none, nothing
    text: str
    share: float


def headline(subject: Subject) -> str:
    found = subject.assessment
    ours, guessed = (
        figure(found.metric, v) for v in (found.score.value, found.rivals[CHANCE].scores[found.metric.name])
    )
    result = RESULTS[found.metric.name].format(ours)
    doubt = " That is no better than chance." * (found.verdict == "chance")
    return f"{result}, against {guessed} for a guess that ignores the columns.{doubt}"


def meanings(subject: Subject) -> str:
    names = {metric.name for metric in subject.assessment.metrics}
    return " ".join(words for name, words in MEANINGS.items() if name in names)


def terms(subject: Subject) -> tuple[list[Term], list[str]]:
    """With the search's other sentences."""
    programs, sentences = terms_of(subject.model), list(subject.model.outcome_.sentences)
    is_as_bred = len(programs) <= len(sentences) and _are_as_bred(programs, len(sentences))
    words = sentences[: len(programs)] if is_as_bred else [""] * len(programs)
    found = zip(words, map(with_numbers, programs), shares(subject.model, subject.data.table), strict=True)
    return [Term(*each) for each in found], sentences[len(programs) * is_as_bred :]


def _are_as_bred(programs: list[Program], most: int) -> bool:
    """The second sentence is of the term with the amplitude `a2`, but simplifying may regroup terms."""
    numbers = [[n for n in range(2, most + 1) if Name(f"a{n}") in each.body.walk()] for each in programs]
    return numbers == [[], *([n] for n in range(2, len(programs) + 1))]
