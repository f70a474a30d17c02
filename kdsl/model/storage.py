"""A model as a plain record, and back. A file may have been edited, so every field is checked."""

import sys
from typing import Any

import numpy as np

from kdsl.io.layouts import layout_from, layout_record
from kdsl.io.records import (
    Record,
    get,
    get_array,
    get_choice,
    get_float,
    get_int,
    get_list,
    get_optional,
    require,
)
from kdsl.io.schema import Schema
from kdsl.language.errors import KdslError
from kdsl.language.programs import parse
from kdsl.model.expansion import Expansion, rows_from, rows_record
from kdsl.model.findings import MACHINES, Findings, FrontEntry, Start, Training
from kdsl.model.intake import Intake
from kdsl.model.metrics import metric_named
from kdsl.model.pairs import Calibration
from kdsl.model.predictor import Predictor
from kdsl.model.spread import MOST_ANCHORS, SCORES, Spread
from kdsl.model.warp import POWERS, Warp

LABEL_TYPES = (str, int, float, bool)


def record_of(model: Predictor, schema: Schema | None, findings: Findings) -> Record:
    front = [{"size": size, "loss": loss, "kernel": str(kernel)} for size, loss, kernel in findings.front]
    return {
        "intake": model.intake._asdict() | {"layout": layout_record(model.intake.layout)},
        "expansions": [expansion.to_record() for expansion in model.expansions],
        "training": model.training._asdict(),
        "classes": None if model.classes is None else _labels(model.classes),
        "confidences": model.confidences,
        "best": model.best,
        "calibration": model.calibration and model.calibration._asdict(),
        "warp": model.warp._asdict(),
        "spread": model.spread
        and model.spread.__getstate__() | {"anchors": rows_record(model.spread.anchors)},
        "schema": schema and schema.to_record(),
        "findings": findings._asdict()
        | {"front": front, "starts": [start._asdict() for start in findings.starts]},
    }


def fields_from(record: Record) -> tuple[Any, ...]:
    """Those of a `Model`, in order."""
    intake, classes = _intake(get(record, "intake", dict)), _classes(record)
    count = 0 if classes is None else len(classes)
    names = tuple(intake.layout.names) if intake.layout.names and intake.kept is None else None
    expansions = tuple(
        Expansion.from_record(item, intake.width, names, max(1, count * (count - 1) // 2))
        for item in get_list(record, "expansions", dict)
    )
    best, confidences = get_int(record, "best", 0, len(expansions) - 1), None
    if record.get("confidences") is not None or len(expansions) > 1:
        require(count, "only classifiers vote")
        confidences = get_array(record, "confidences", np.float64, (len(expansions), count))
    schema = None
    if (stored := get_optional(record, "schema", dict)) is not None:
        schema = Schema.from_record(stored)
        require(len(schema.feature_names) == intake.layout.width, "the schema and the model differ in width")
        require(
            schema.task == ("classification" if count else "regression"), "the schema does not fit the task"
        )
    training, findings = (
        _training(get(record, "training", dict), count),
        _findings(get(record, "findings", dict)),
    )
    return (
        intake,
        expansions,
        training,
        classes,
        confidences,
        best,
        *_doubts(record, count, intake.width),
        schema,
        findings,
    )


def _doubts(record: Record, classes: int, width: int) -> tuple[Calibration | None, Warp, Spread | None]:
    calibration = spread = None
    if (fields := get_optional(record, "calibration", dict)) is not None:
        leanings = (
            None if fields.get("leanings") is None else get_array(fields, "leanings", np.float64, (classes,))
        )
        offsets = get_array(fields, "offsets", np.float64, (classes,))
        calibration = Calibration(get_float(fields, "slope", low=1e-300), offsets, leanings)
    if (fields := get_optional(record, "spread", dict)) is not None:
        anchors, knots = rows_from(fields, "anchors", width), get_array(fields, "knots", np.float64, (None,))
        require(
            not classes and len(knots) and 0 < anchors.shape[0] <= 10 * MOST_ANCHORS,
            "`spread` does not fit the model",
        )
        noise = get_array(fields, "noise", np.float64, anchors.shape[:1], low=1e-300)
        sizes = get_array(fields, "sizes", np.float64, knots.shape, low=0)
        spread = Spread(anchors, noise, knots, sizes, get_array(fields, "shape", np.float64, SCORES.shape))
    fields = get(record, "warp", dict)
    limits = (None if fields.get(name) is None else get_float(fields, name) for name in ("ceiling", "floor"))
    warp = Warp(get_float(fields, "power"), get_float(fields, "factor", low=0), *limits)
    require(warp.power in POWERS, "the power of the target is unknown")
    return calibration, warp, spread


def _labels(classes: np.ndarray) -> list[Any]:
    labels = [label.item() if isinstance(label, np.generic) else label for label in classes]
    if classes.dtype.kind in "mM" or {*map(type, labels)} not in [{kind} for kind in LABEL_TYPES]:
        raise KdslError("only labels that are all texts, all numbers or all booleans can be saved")
    return labels


def _classes(record: Record) -> np.ndarray | None:
    if (labels := get_optional(record, "classes", list)) is None:
        return None
    require(len(labels) >= 2 and type(labels[0]) in LABEL_TYPES, "`classes` is not two or more labels")
    require(sorted({*get_list(record, "classes", type(labels[0]))}) == labels, "the classes are out of order")
    return np.array(labels, object if isinstance(labels[0], str) else None)


def _intake(record: Record) -> Intake:
    intake = Intake(layout_from(get(record, "layout", dict)))
    if record.get("kept") is not None:
        kept = get_array(record, "kept", np.int64, (None,), low=0, high=intake.layout.width - 1)
        require(len(kept) and (np.diff(kept) > 0).all(), "the kept columns are out of order")
        intake = intake._replace(kept=kept)
    if record.get("fills") is not None:
        fills = get_array(record, "fills", np.float64, (intake.width,), finite=False)
        require(not np.isinf(fills).any(), "`fills` holds an infinite value")
        intake = intake._replace(fills=fills)
    if record.get("ranges") is not None:
        intake = intake._replace(
            ranges=get_array(record, "ranges", np.float64, (2, intake.width), finite=False)
        )
    return intake


def _training(record: Record, classes: int) -> Training:
    machine = get_choice(record, "machine", MACHINES[:1] if classes else MACHINES[1:])
    return Training(
        machine,
        get_float(record, "C", low=sys.float_info.min),
        get_float(record, "epsilon", low=0) if machine == "SVR" else None,
        metric_named(get(record, "metric", str), not classes).name,
        get_int(record, "rows", 1),
        None if record.get("landmarks") is None else get_int(record, "landmarks", 1),
        get(record, "class_weight", str),
        get(record, "weighs_rows", bool),
        get_int(record, "positive", 0, 1),
        loss := get_choice(record, "loss", ("", "squared_hinge", "logistic")),
        get_float(record, "loss_C", low=0) if loss else None,
        get_int(record, "copies", 0),
    )


def _findings(record: Record) -> Findings:
    front = tuple(
        FrontEntry(get_int(entry, "size", 0), get_float(entry, "loss"), parse(get(entry, "kernel", str)))
        for entry in get_list(record, "front", dict)
    )
    return Findings(
        get(record, "method", str),
        get_int(record, "seed", 0),
        get_int(record, "evaluations", 0),
        get_int(record, "discarded", 0),
        front,
        tuple(get_list(record, "sentences", str)),
        tuple(get_list(record, "importances", float)),
        get(record, "loss_name", str),
        tuple(
            Start(get(s, "formula", str), s.get("loss") and get_float(s, "loss"), get(s, "fate", str))
            for s in get_list(record, "starts", dict)
        ),
    )
