"""The methods by name, and their settings."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from kdsl.language.errors import KdslError, suggestion
from kdsl.search.auto.method import Auto
from kdsl.search.baselines import TunedRBF
from kdsl.search.outcome import Method
from kdsl.search.papers.gp import GP
from kdsl.search.papers.infoboost import InfoBoost
from kdsl.search.papers.ktree import KTree

METHODS: dict[str, Any] = {
    "auto": Auto,
    "ktree": KTree,
    "gp": GP,
    "infoboost": InfoBoost,
    "rbf": TunedRBF,
}
TRUTHS = {
    "true": True,
    "yes": True,
    "on": True,
    "1": True,
    "false": False,
    "no": False,
    "off": False,
    "0": False,
}


def configured(name: str, settings: Mapping[str, Any] | None) -> Method:
    """A value may be text, as from the command line; it takes the type of the setting's default."""
    if not isinstance(name, str) or name not in METHODS:
        raise KdslError(
            f"the method is one of {', '.join(METHODS)}, not {name!r}{suggestion(str(name), METHODS)}"
        )
    defaults, values = {field.name: field.default for field in fields(METHODS[name])}, {}
    for key, value in (settings or {}).items():
        if (key := key.replace("-", "_")) not in defaults:
            known = f"its settings are {', '.join(defaults)}{suggestion(key, defaults)}"
            raise KdslError(f"the method `{name}` has no setting `{key}`; {known}")
        values[key] = _converted(key, str(value), type(defaults[key]))
    method: Method = METHODS[name](**values)
    return method


def _converted(key: str, text: str, kind: type) -> Any:
    wanted = {bool: "true or false", int: "a whole number from 0", float: "a number from 0"}
    try:
        value = TRUTHS[text.lower()] if kind is bool else kind(text)
        if kind is str or 0 <= value < float("inf"):
            return value
    except (KeyError, ValueError):
        pass
    raise KdslError(f"the setting `{key}` is {wanted[kind]}, not {text!r}")
