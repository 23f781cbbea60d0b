import math
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import talweg as tw
from talweg.models.expression import FUNCTIONS, parse, parse_formula


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1 + 2*x", 7),
        ("-x^2", -9),
        ("2^x^2", 512),
        ("2**-x", 0.125),
        ("2*x^2 + 1", 19),
        ("12/x/2", 2),
        ("10 - x - 2", 5),
        ("--x", 3),
        ("(-2)^2", 4),
        ("1.5e1 + .5 − x × 2", 9.5),
        ("max(1, x, 2) + min(x, 0)", 3),
        ("sin(pi/2) + ln(e)", 2),
        ("sigmoid(0) + erf(x)", 0.5 + math.erf(3)),
        ("`x`^2", 9),
        ("+".join(["x"] * 5000), 15000),
    ],
    ids=lambda value: str(value)[:20],
)
def test_value(text, value):
    assert parse(text)({"x": 3.0}) == pytest.approx(value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("__import__('os')", "position 1: '__import__' is not a known function"),
        ("x.real", "position 2: .* backticks"),
        ("x[0]", "position 2"),
        ("2x", "position 2: expected an operator"),
        ("x +", "position 4: .* found the end"),
        ("(x", "position 3: .*'\\)'"),
        ("x if x else 1", "position 3"),
        ("sqr(x)", "did you mean sqrt"),
        ("exp(x, 2)", "exp takes 1 argument"),
        ("max(x)", "max takes 2 or more"),
        ("1e999", "too large"),
        ("", "position 1"),
        ("(" * 500 + "x" + ")" * 500, "nested more than 100"),
        ("-" * 500 + "x", "nested more than 100"),
        ("x^" * 500 + "x", "nested more than 100"),
        ("x+" * 20_000 + "x", "too long"),
    ],
    ids=lambda value: value[:20],
)
def test_refusal(text, message):
    with pytest.raises(ValueError, match=message):
        parse(text)


def test_formula():
    target, expression = parse_formula("`body mass` = a*exp(-b*t) + a")
    assert (target, expression.names) == ("body mass", ["a", "b", "t"])
    with pytest.raises(ValueError, match="starts with a column"):
        parse_formula("a*x + b")


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_function_is_differentiated_exactly(name):
    point = 1.4 if name == "arccosh" else 0.4
    expression = parse(f"{name}(x)" if FUNCTIONS[name][1] == 1 else f"{name}(x, 2*x)")
    objective = tw.compile(lambda w: expression(w), {"x": point}, gradient="exact")
    slope = (expression({"x": point + 1e-6}) - expression({"x": point - 1e-6})) / 2e-6
    assert objective.value_and_gradient({"x": point})[1]["x"] == pytest.approx(slope, rel=1e-6)


PIECES = [*"x+-*/^(),.`= ", "**", "2", "1e3", "exp(", "max(", "é", "\n", "\0", "²", "٣"]


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=9).map("".join) | st.text(max_size=9))
def test_any_text_gives_a_number_or_a_position(text):
    try:
        expression = parse(text)
    except ValueError as error:
        assert "position" in str(error)
    else:
        with warnings.catch_warnings(action="ignore"):
            assert np.ndim(expression(dict.fromkeys(expression.names, 0.5))) == 0
