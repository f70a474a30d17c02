"""Terms back to syntax, for messages and for printing what analysis has derived."""

from kdsl.language.primitives import PRIMITIVES
from kdsl.language.syntax import Expression, Name, Number, String, call, index, operation, vector
from kdsl.language.terms import Term, const, postorder

QUOTED_NODES = 60
QUOTED_ITEMS = 6
QUOTED_CHARACTERS = 160


def as_syntax(root: Term, max_size: int | None = None) -> Expression:
    """An expression that expands to the term. Past `max_size` nodes, the largest parts become `...`."""
    done: dict[Term, Expression] = {}
    for term in postorder([root]):
        node = _syntax(term, done)
        if max_size and node.size > max_size:
            parts, ellipsis = list(node.args[:QUOTED_ITEMS]), Name("...")
            while sum(part.size for part in parts) > max_size:
                parts[max(range(len(parts)), key=lambda at: parts[at].size)] = ellipsis
            node = node.with_args(parts + [ellipsis] * (len(node.args) > QUOTED_ITEMS))
        done[term] = node
    return done[root]


def quote(term: Term) -> str:
    text = str(as_syntax(term, QUOTED_NODES))
    return text if len(text) <= QUOTED_CHARACTERS else text[:QUOTED_CHARACTERS] + "..."


def _syntax(term: Term, done: dict[Term, Expression]) -> Expression:
    args = [done[arg] for arg in term.args]
    match term.op:
        case "const":
            return vector(term.value) if term.is_vector else Number(term.value)
        case "x" | "z" | "param" | "weights":
            return Name(term.value or term.op)
        case "place":
            return call("codes", *args)
        case "level":
            return String(term.value)
        case "fitted":
            return call(term.value.name, *args)
        case "concat":
            return vector(args)
        case "pick":
            return index(args[0], term.value)
        case "select":
            lone = len(term.value) == 1 and isinstance(term.value[0], int | str)
            return vector([index(args[0], *term.value)]) if lone else index(args[0], *term.value)
        case "sum" if named := _named_sum(term.args[0]):
            return call(named[0], *(done[arg] for arg in named[1]))
        case "sqrt" if term.args[0].op == "sum" and args[0].label == ("sqdist", ()):
            return call("dist", *args[0].args)
    symbol = PRIMITIVES[term.op].symbol if term.op in PRIMITIVES else None
    return operation(symbol, *args) if symbol else call(term.op, *args)


def _named_sum(body: Term) -> tuple[str, tuple[Term, ...]] | None:
    if body.op == "mul" and all(arg.is_vector for arg in body.args):
        return "dot", body.args
    if body.op == "pow" and body.args[1] is const(2) and body.args[0].op == "sub":
        return "sqdist", body.args[0].args
    if body.op == "abs" and body.args[0].op == "sub":
        return "l1dist", body.args[0].args
    return None
