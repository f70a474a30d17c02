"""What the built-in functions and the notation mean, in the order in which they are listed."""

# Each is a head and words. Mathematics among the words has dollar signs, and no spaces.
GLOSSARY = {
    "standard": (
        r"\mathrm{standard}(v)",
        r"$(v-\mathrm{mean})/\mathrm{deviation}$ of each column over the training rows; "
        "levels become 0/1 indicators",
    ),
    "logscale": (
        r"\mathrm{logscale}(v)",
        r"$v$, or $\log(v+\mathrm{shift})$ if less skewed, standardised over the training rows; "
        "levels become 0/1 indicators",
    ),
    "rank": (
        r"\mathrm{rank}(v)",
        "the share of training rows below $v$, ties counting half; levels become indicators of height 1/4",
    ),
    "gaps": (
        r"\mathrm{gaps}",
        "a missing number is scaled as the median; "
        r"in a vector it also gets $\sqrt{2}$ times the indicator of a level",
    ),
    "onehot": (
        r"\mathrm{onehot}(v)",
        "a 0/1 indicator for each level in the training rows; numbers count as levels if $v$ has no others",
    ),
    "filled": (r"\mathrm{filled}(v)", "$v$ with the median of the training rows for a missing number"),
    "codes": (
        r"\mathrm{codes}(v)",
        "the place of a level among the sorted training levels, from 0; "
        "numbers stay, with the median for a gap",
    ),
    "missing": (r"\mathrm{missing}(v)", "1 where the cell $v$ is empty, else 0"),
    "date": (r"\mathrm{date}(t)", "the number of days from 1 January 1970 to $t$"),
    "interp": (
        r"\mathrm{interp}(v, a, b)",
        "piecewise linear in $v$, with the values $b$ at the knots $a$, and flat outside them",
    ),
    "esym": (r"\mathrm{esym}(v, n)", "the sum of the products of every $n$ elements of $v$"),
    "project": (r"\mathrm{project}(v, a, b, \ldots)", r"the inner products of $v$ with $a,b,\ldots$"),
    "width": (r"\mathrm{width}(v)", "the number of elements of $v$"),
    "where": (r"\mathrm{where}(c, a, b)", "$a$ where $c$ is not 0, else $b$"),
    "require": (r"\mathrm{require}(c, a)", "$a$ where $c$ is not 0, else undefined"),
    "comparison": (r"\mathbf{1}[c]", "1 where $c$ holds, else 0"),
    "sum": (r"\sum v", "the sum of the elements of $v$"),
    "prod": (r"\prod v", "the product of the elements of $v$"),
    "vector": (r"[a, b]", "$a$ and $b$ joined into one vector"),
    "position": ("v_{i}", "element $i$ of $v$, counted from 0, or from the end if negative"),
    "slice": ("v_{i{:}j}", "elements $i$ to $j-1$ of $v$, counted from 0; a third number is a step"),
    "column": (r"v_{\mathrm{name}}", "the column of that name"),
    "empty": (r"\mathrm{“”}", "the level of an empty cell"),
    "code point": (r"{\langle}0041{\rangle}", "the Unicode character with this hexadecimal code"),
    "omitted": (r"\cdots ", "left out for length"),
    "rows": ("x, z", "two rows; operations act element by element"),
}
SCALING = frozenset({"standard", "logscale", "rank"})  # These need "gaps".
