"""The named kernels as the search uses them: where each suits, and the constants that it starts with."""

from collections.abc import Callable
from typing import NamedTuple

from kdsl.language.syntax import Call, Expression, call
from kdsl.search.auto.genome import Draft
from kdsl.search.auto.views import Views

GAMMA_DEVIATION = 2.0


class Family(NamedTuple):
    """`width` says how its last argument follows the typical distance: -1 as a gamma, 0.5 as a length."""

    name: str
    phrase: str
    leading: tuple[float, ...] = ()
    width: float = 0
    power: int = 2  # to which it raises the differences of columns
    trailing: tuple[float, ...] = ()
    suits: Callable[[Views], bool] = lambda views: True
    raw: bool = False  # whether it takes unscaled columns
    per_column: bool = False

    def written(self, draft: Draft, distance: float, sharpness: float = 1.0) -> Call:
        """`distance` is that of an average pair of rows."""
        args: list[Expression | float] = [*self.leading]
        if self.width:
            value, usual = (distance / sharpness) ** self.width, (1.5 * distance) ** self.width
            args.append(
                draft.param("g" if self.width < 0 else "l", value, GAMMA_DEVIATION * abs(self.width), usual)
            )
        return call(self.name, *args, *self.trailing)


def _counts(views: Views) -> bool:
    return views.are_counts


FAMILIES = {
    "rbf": Family("rbf", "a smooth function", width=-1),
    "laplace": Family("laplace", "a function with steps and kinks", width=-1, power=1),
    "rq": Family("rq", "a smooth function, at several scales,", (1,), 0.5),
    "rough": Family("matern", "a rough function", (0.5,), 0.5),
    "matern": Family("matern", "a fairly smooth function", (1.5,), 0.5),
    "smoother": Family("matern", "a fairly smooth function", (2.5,), 0.5),
    "powexp": Family("powexp", "a somewhat rough function", width=-0.75, trailing=(2, 1.5)),
    "pearson": Family("pearson", "a smooth function, with long tails,", width=0.5, trailing=(0.5,)),
    "additive": Family("additive", "a sum of separate smooth effects", width=-1, per_column=True),
    "anova": Family("anova", "a sum of smooth effects of pairs", (2,), -1, per_column=True),
    "linear": Family("linear", "a linear function"),
    "affine": Family("linear", "a linear function", trailing=(1, 1)),
    "quadratic": Family("poly", "a quadratic function", (2,), -1),
    "cubic": Family("poly", "a cubic function", (3,), -1),
    "cosine": Family("cosine", "a linear function of the direction"),
    "arccos": Family("arccos", "a piecewise linear function", (1,)),
    "overlap": Family(
        "overlap", "a separate effect for each value", suits=lambda views: views.has_levels, raw=True
    ),
    "equal": Family(
        "equal", "an effect for each combination of values", suits=lambda views: views.has_levels, raw=True
    ),
    "tanimoto": Family("tanimoto", "a function of the shared share", suits=_counts, raw=True),
    "chi2": Family("chi2", "a smooth function of the histogram", width=-1, power=1, suits=_counts, raw=True),
    "intersection": Family("intersection", "a function of the histograms' overlap", suits=_counts, raw=True),
    "hellinger": Family("hellinger", "a linear function of the square roots", suits=_counts, raw=True),
}
RADIAL = ("rbf", "laplace", "rq", "rough", "matern", "smoother", "powexp", "pearson")
# Those that a mutation of their own writes.
PHRASES = {
    "periodic": "a repeating function",
    "spectral": "a wave",
    "gibbs": "a function of changing smoothness",
}


def family_of(kernel: Call) -> Family | None:
    """The one that wrote this call, or else one of its name with as many arguments."""
    alike = [f for f in FAMILIES.values() if f.name == kernel.name and not kernel.keywords]
    alike = [f for f in alike if len(kernel.args) == len(f.leading) + bool(f.width) + len(f.trailing)]
    same = (f for f in alike if f.leading == tuple(arg.label for arg in kernel.args[: len(f.leading)]))
    return next(same, alike[0] if alike else None)


def width_of(kernel: Call) -> tuple[Expression, float] | None:
    """Its width argument, and the power of the distance that it follows."""
    family = family_of(kernel)
    return (kernel.args[len(family.leading)], family.width) if family and family.width else None
