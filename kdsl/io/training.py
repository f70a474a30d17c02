"""A sheet read with nothing known of it: its label, its features and the schema for later files."""

from dataclasses import replace

from kdsl.io import roles
from kdsl.io.copying import copied
from kdsl.io.dataset import Data, Request
from kdsl.io.labels import Labels, training_labels
from kdsl.io.missing import refuse_nines
from kdsl.io.schema import Column, Schema
from kdsl.io.sheet import Sheet
from kdsl.language.errors import KdslError
from kdsl.table.spelling import listed, shown


def afresh(sheet: Sheet, request: Request, decimal: str | None) -> Data:
    sheet.cut_blank_end(1)
    names, (label, reasons) = sheet.names, assign_roles(sheet, request)
    kept = {roles.find_column(name, names) for name in request.keep}
    for at, cells in enumerate(sheet.columns):
        if at not in reasons and at not in kept and cells.kind == "number":
            refuse_nines(cells)
    labels = Labels() if label is None else training_labels(sheet.columns[label], request.task)
    sheet.notes += labels.notes
    if labels.task == "classification" and labels.y is not None and labels.rows is None:
        others = [at for at in range(len(names)) if at != label and at not in reasons]
        serials = [
            at for at in others if at not in kept and roles.numbers_the_classes(sheet.columns[at], labels.y)
        ]
        reasons |= dict.fromkeys(serials if len(serials) < len(others) else (), roles.ID_REASON)
    if not (places := [at for at in range(len(names)) if at != label and at not in reasons]):
        left_out = listed([f"{shown(names[at])} ({why})" for at, why in reasons.items()])
        raise KdslError("no column is left to be a feature" + f"; left out: {left_out}" * bool(reasons))
    unasked = (at for at in places if at not in kept)
    if suspects := [shown(names[at]) for at in unasked if roles.may_be_id(sheet.columns[at], at == 0)]:
        sheet.notes += [
            f"column {name} is a feature; if it is an id, leave it out with --drop, or pass it as --groups"
            for name in suspects[:5]
        ]
    rows, groups = slice(None) if labels.rows is None else labels.rows, None
    if request.groups is not None:
        groups = sheet.columns[roles.find_column(request.groups, names)].categories()[1][rows].astype(int)
    copies = copied(sheet, request.copy, names, rows)
    table = sheet.table(places, [None] * len(places), rows)

    columns = [
        Column(name, "label" if at == label else "unused", reason=reasons.get(at, ""))
        for at, name in enumerate(names)
    ]
    for nth, at in enumerate(places):
        columns[at] = Column.of(names[at], table.layout.field(nth))
    for at in kept:
        columns[at] = replace(columns[at], is_kept=True)
    schema = Schema(
        labels.task,
        labels.classes,
        tuple(columns),
        bool(sheet.header),
        decimal,
        has_truth_labels=labels.are_truths,
    )
    weights = None if sheet.weights is None else sheet.weights[rows]
    return Data(table, labels.y, schema, tuple(sheet.notes), groups, weights, copies)


def assign_roles(sheet: Sheet, request: Request) -> tuple[int | None, dict[int, str]]:
    """The label's position, and the reason for each column that is left out."""
    names = sheet.names
    dropped = {roles.find_column(name, names) for name in request.left_out}
    kept = {roles.find_column(name, names) for name in request.keep}
    label = (
        None
        if request.target is None or request.target is False
        else roles.find_column(request.target, names)
    )
    if label in dropped:
        raise KdslError(f"column {shown(names[label or 0])} cannot be both the label and left out")
    remaining = [position for position in range(len(names)) if position not in dropped]
    reasons = {
        at: roles.why_unused(sheet.columns[at], sheet.rows, is_first=at == 0, is_named=sheet.is_named(at))
        for at in remaining
        if at not in kept and at != label
    }
    if sum(not reasons.get(position) for position in remaining) < 1 + request.need_labels:
        # A series such as x = 1, 2, 3, ... counts the rows, but is all there is to learn from.
        reasons = {
            at: why for at, why in reasons.items() if why != roles.ID_REASON or roles.has_id_name(names[at])
        }
    outputs = [roles.find_column(name, names) for name in sheet.outputs]
    inputs = {roles.find_column(name, names) for name in sheet.inputs} or set(remaining) - set(outputs)
    reasons |= {at: "not an input" for at in remaining if at not in inputs and at not in kept}
    if request.target is None and (outputs := [at for at in outputs if at not in dropped]):
        label = _chosen(sheet, outputs, request.need_labels)
    elif request.target is None and remaining:
        label = _infer_label(sheet, remaining, reasons, request.need_labels)
    reasons |= dict.fromkeys(dropped, "as asked")
    return label, {position: why for position, why in reasons.items() if why and position != label}


def _infer_label(sheet: Sheet, remaining: list[int], reasons: dict[int, str], needed: bool) -> int | None:
    columns, last = sheet.columns, remaining[-1]
    usable = [position for position in remaining if not reasons.get(position)]
    rivals = roles.named_label(columns, remaining)
    if not rivals and len(usable) > 1:
        rivals = roles.placed_label(columns, usable, is_named=bool(sheet.header))
        if last != usable[-1] and not roles.has_id_name(columns[last].name):
            rivals.append(last)
        if not needed and not roles.count_classes(columns[rivals[0]]):
            return None
    if not rivals and needed:
        left_out = listed([f"{shown(columns[at].name)} ({why})" for at, why in reasons.items() if why])
        raise KdslError(
            "a label column and a feature column are needed, separated by commas, semicolons, tabs or spaces"
            + f"; left out: {left_out}" * bool(left_out)
        )
    return _chosen(sheet, rivals, needed)


def _chosen(sheet: Sheet, rivals: list[int], needed: bool) -> int | None:
    if len(rivals) == 1 or not needed:
        return rivals[0] if len(rivals) == 1 else None
    columns = sheet.columns
    options = [
        f"column {at + 1} ({f'{shown(columns[at].name)}: ' * sheet.is_named(at)}"
        f"{listed([shown(cell) for cell in columns[at].counts], 3) or 'empty'})"
        for at in rivals[:5]
    ]
    raise KdslError(f"the label could be {' or '.join(options)}; say which with --target, by name or number")
