"""Pictures of the predictions for rows that the model had not seen."""

import numpy as np

from kdsl.cli.report.axes import Axis, spelt
from kdsl.cli.report.plots import COLOURS, Mark, Plot
from kdsl.cli.report.subject import Subject
from kdsl.scoring.curves import reliability, roc
from kdsl.scoring.probes import some

MOST_DOTS, MOST_RANKED = 1000, 20_000
MOST_CONFUSED, MOST_MISTAKES = 10, 8
DIAGONAL = Mark("guide", [0, 1], [0, 1], "grey")


def plots(subject: Subject) -> list[Plot]:
    return [*_roc(subject), _calibration(subject)] if subject.classes else _errors(subject)


def _errors(subject: Subject) -> list[Plot]:
    judged = subject.assessment.judged
    y, said = judged.subset(some(len(judged.y), MOST_DOTS))[:2]
    scale, errors = Axis.over([y, said]), judged.y - judged.predictions
    across, ends = scale._replace(title=subject.output(0)), [scale.low, scale.high]
    half, most = (spelt(size, size) for size in np.quantile(np.abs(errors), [0.5, 0.9]))
    dots = f"Each dot is a row{f', of {len(y):,} drawn at random' * (len(y) < len(errors))}."
    return [
        Plot(
            "Predicted against true",
            f"{dots} On the dashed line, the prediction is exact.",
            across,
            scale._replace(title="true value"),
            [Mark("guide", ends, ends, "grey"), Mark("dots", said, y)],
        ),
        Plot(
            "Residuals",
            f"Half of the predictions are off by at most {half}, and nine in ten by at most {most}.",
            across,
            Axis.over([y - said, 0], title="true less predicted"),
            [Mark("guide", ends, [0, 0], "grey"), Mark("dots", said, y - said)],
        ),
    ]


def _roc(subject: Subject) -> list[Plot]:
    judged, classes = subject.assessment.judged, subject.classes
    judged = judged.subset(some(len(judged.y), MOST_RANKED))
    counts = np.bincount(judged.y, minlength=len(classes))[: len(classes)]
    codes = [judged.positive] if len(classes) == 2 else sorted(np.argsort(-counts, kind="stable")[:COLOURS])
    if not (codes := [code for code in codes if 0 < counts[code] < len(judged.y)]):
        return []
    marks = [
        Mark(
            "line",
            *roc(judged.y == code, judged.probabilities[:, code]),
            colour,
            classes[code] * (len(classes) > 2),
        )
        for code, colour in zip(codes, subject.colours(codes), strict=True)
    ]
    rows = f"“{classes[codes[0]]}” rows" if len(classes) == 2 else "a class's rows"
    caption = f"The share of {rows} that is caught at each rate of false alarms. The dashed line is guessing."
    if len(classes) > COLOURS:
        caption += f" These are the {len(codes)} commonest of {len(classes):,} classes."
    across, up = (Axis.over([0, 1], "share", title) for title in ("other rows flagged", f"{rows} caught"))
    return [Plot("Telling the classes apart (ROC)", caption, across, up, [DIAGONAL, *marks])]


def _calibration(subject: Subject) -> Plot:
    judged = subject.assessment.judged
    if len(subject.classes) == 2:
        codes, what = np.full(len(judged.y), judged.positive), subject.output(judged.positive)
    else:
        codes, what = judged.probabilities.argmax(axis=1), "chance of the likeliest class"
    said, seen, *ends = reliability(judged.y == codes, judged.probabilities[np.arange(len(codes)), codes])
    scale = Axis.over([said, *ends], "share")
    diagonal = np.clip([scale.low, scale.high], 0, 1)
    return Plot(
        "Can its chances be trusted? (calibration)",
        "Rows are grouped by the chance that the model gave. On the dashed line, it came true as often as "
        "stated. Bars are 95% intervals.",
        scale._replace(title=f"stated {what}"),
        scale._replace(title="how often it came true"),
        [Mark("guide", diagonal, diagonal, "grey"), Mark("whiskers", said, ends), Mark("points", said, seen)],
    )


def confusion(subject: Subject) -> list[tuple[str, list[int]]]:
    """Of a few classes, each with the counts of what its rows were predicted to be."""
    judged, count = subject.assessment.judged, len(subject.classes)
    if not 0 < count <= MOST_CONFUSED:
        return []
    counts = np.bincount(judged.y * count + judged.predictions, minlength=(count + 1) * count).reshape(
        -1, count
    )
    return list(zip(_truths(subject), counts[: count + counts[count].any()].tolist(), strict=False))


def mistakes(subject: Subject) -> list[tuple[str, str, int]]:
    """Of more classes, the commonest: the true class, the predicted one, and how often."""
    judged, names = subject.assessment.judged, _truths(subject)
    if len(subject.classes) <= MOST_CONFUSED:
        return []
    wrong = (judged.y * len(names) + judged.predictions)[judged.y != judged.predictions]
    pairs, counts = np.unique(wrong, return_counts=True)
    worst = np.argsort(-counts, kind="stable")[:MOST_MISTAKES]
    return [(names[pairs[at] // len(names)], names[pairs[at] % len(names)], counts[at]) for at in worst]


def _truths(subject: Subject) -> list[str]:
    return [*subject.classes, "(a new class)"]
