import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st
from strategies import texts

import kdsl
from kdsl.language.program import Program, read_program
from kdsl.language.syntax import Name, Number, Slice, call, index, operation, vector

selectors = st.integers(-3, 3) | st.text(max_size=4) | st.builds(Slice, *[st.none() | st.integers(-3, 3)] * 3)
symbols = st.sampled_from(["+", "-", "*", "/", "^", "on", "<", "=="])
trees = st.recursive(
    st.builds(Number, st.floats(allow_nan=False, allow_infinity=False))
    | st.builds(Name, st.sampled_from("xz")),
    lambda parts: st.one_of(
        st.builds(operation, symbols, parts, parts),
        st.builds(operation, symbols, parts, parts),
        st.builds(operation, st.just("-"), parts),
        st.builds(call, st.just("f"), parts),
        st.builds(vector, st.lists(parts, min_size=1, max_size=2)),
        st.builds(index, parts, selectors),
    ),
    max_leaves=8,
)


@given(trees, st.none() | st.lists(st.text(max_size=4), min_size=1, max_size=3, unique=True).map(tuple))
def test_any_tree_parses_back(tree, columns):
    program = Program(tree, columns=columns)
    assert read_program(str(program)) == program


@given(texts)
def test_a_parsed_program_parses_back_and_pickles(text):
    program = kdsl.parse(text)
    for copy in (read_program(str(program)), pickle.loads(pickle.dumps(program))):
        assert copy == program
        assert hash(copy) == hash(program)


@pytest.mark.parametrize(
    ("written", "printed"),
    [
        ("((a + b)) + (c * d)", "a + b + c * d"),
        ("a - (b - c)", "a - (b - c)"),
        ("-(a ** 2)", "-a^2"),
        ("(-a)^2", "(-a)^2"),
        ("(-2)^(-a)", "(-2)^-a"),
        ("a^(b^c)", "a^b^c"),
        ("(a^b)^c", "(a^b)^c"),
        ("((k on u) on v) * (k on (w))", "k on u on v * k on w"),
        ("(k on u) / 2", "(k on u) / 2"),
        ("x['age'] * x['max rate'] * x['in']", 'x.age * x["max rate"] * x["in"]'),
        ("1.50 + 0.00001 + 1E+20", "1.5 + 1e-5 + 1e20"),
    ],
)
def test_brackets_are_minimal(written, printed):
    assert str(read_program(written)) == printed
