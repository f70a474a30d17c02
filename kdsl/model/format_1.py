"""A model record of format 1 as one of today's.

Format 1 kept an encoder beside the kernel, which filled gaps with medians and numbered each column's levels.
That becomes the fitted map `codes`, or `filled` where there are no levels.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from kdsl.io.layouts import layout_record
from kdsl.io.records import Record, get, get_array, get_choice, get_int, get_list, get_optional, require
from kdsl.language.levels import level_value
from kdsl.language.programs import parse
from kdsl.language.scales import Scale
from kdsl.language.syntax import Name, call, operation
from kdsl.language.tables import MAX_FITTED_COLUMNS, Columns, Tables, column_text
from kdsl.model.warp import Warp
from kdsl.table.table import Field, Layout

MACHINES = {"KernelSVC": "SVC", "KernelSVR": "SVR", "KernelRidgeRegressor": "kernel ridge"}


def upgraded(old: Record) -> Record:
    encoder, predictor = Encoder(get(old, "encoder", dict)), get(old, "predictor", dict)
    machines = get_list(predictor, "machines", dict)
    best = machines[get_int(predictor, "best", 0, len(machines) - 1)]
    settings, classes = get(best, "settings", dict), best.get("classes")
    require(all(machine.get("classes") == classes for machine in machines), "the members' classes differ")
    training = {
        "machine": MACHINES[get_choice(best, "estimator", tuple(MACHINES))],
        **{name: settings.get(name) for name in ("C", "epsilon", "landmarks")},
        **{name: old.get(name) for name in ("metric", "rows")},
        "class_weight": _class_weight(old, classes),
        "weighs_rows": old.get("weighted_rows"),
        "loss": "",
        "copies": 0,
        "positive": old.get("rarer_class"),
    }
    front = get_list(old, "front", dict)
    findings = {
        **{name: old.get(name) for name in ("method", "seed", "evaluations", "discarded", "sentences")},
        "front": [entry | {"kernel": encoder.kernel(get(entry, "kernel", str))} for entry in front],
        "importances": [],
        "loss_name": "loss",
        "starts": [],
    }
    return {
        "intake": encoder.intake(),
        "expansions": [encoder.expansion(get(machine, "expansion", dict)) for machine in machines],
        "training": training,
        "classes": classes,
        "confidences": predictor.get("confidences"),
        "best": predictor["best"],
        "warp": Warp()._asdict(),
        "schema": old.get("schema"),
        "findings": findings,
    }


def _class_weight(old: Record, classes: Any) -> str:
    if isinstance(weights := old.get("class_weight"), list) and isinstance(classes, list):
        require(all(isinstance(label, str | int | float) for label in classes), "`classes` is not labels")
        return str(dict(zip(classes, weights, strict=False)))
    return "balanced" if weights or old.get("metric") in ("balanced_accuracy", "f1", "auc") else ""


class Encoder:
    def __init__(self, record: Record) -> None:
        self.width, self.kept = get_int(record, "width", low=1), record.get("kept")
        self.medians = get_array(record, "medians", np.float64, (None,))
        count, has_names = len(self.medians), get_optional(record, "names", list) is not None
        self.columns = Columns(count, tuple(get_list(record, "names", str, count)) if has_names else None)
        self.levels = {
            get_int(entry, "column", 0, count - 1): tuple(get_list(entry, "levels", str))
            for entry in get_list(record, "categories", dict)
        }
        has_gaps = len(get_array(record, "incomplete", np.int64, (None,))) > 0
        can_fill = not get(record, "sparse", bool) and count <= MAX_FITTED_COLUMNS
        self.map = "codes" if self.levels else "filled" if has_gaps and can_fill else None

    def intake(self) -> Record:
        fields = {at: Field("levels", tuple(filter(None, levels))) for at, levels in self.levels.items()}
        layout = Layout(self.width, self.columns.names if self.kept is None else None, fields)
        fills = self.medians.copy()
        fills[list(self.levels)] = np.nan
        return {"layout": layout_record(layout), "fills": fills, "kept": self.kept}

    def kernel(self, text: str) -> str:
        if not self.map:
            return text
        program, medians = parse(text), self.medians.tolist()
        scales = {
            (self.map, column_text(column)): Scale(self.levels[at])
            if at in self.levels
            else Scale(gap=medians[at])
            for at, column in enumerate(self.columns.selectors)
        }
        body = operation("on", program.body, call(self.map, Name("x")))
        return str(replace(program, body=body, columns=None, tables=Tables(self.columns, scales)))

    def expansion(self, record: Record) -> Record:
        vectors: Any = record.get("vectors")
        if self.levels:
            vectors = get_array(record, "vectors", np.float64, (None, self.columns.width)).copy()
        for at, levels in self.levels.items():
            codes, cells = vectors[:, at], np.array([level_value(v) if v else np.nan for v in (*levels, "")])
            # A level that the encoder had not met stood as their number plus its digest.
            is_known = (codes >= 0) & (codes < len(levels))
            vectors[:, at] = np.where(is_known, cells[(codes * is_known).astype(np.int64)], codes % 1)
        return record | {"kernel": self.kernel(get(record, "kernel", str)), "vectors": vectors}
