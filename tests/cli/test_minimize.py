import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from talweg.models.expression import FUNCTIONS


def test_the_table_of_steps(talweg):
    run = talweg("minimize", "w**2", "--start", 5, "--learning-rate", 0.1, "--max-iter", 3)
    steps = [line.split()[:3] for line in run.out.splitlines()[2:6]]
    assert steps == [
        ["0", "5", "25"],
        ["1", "4", "16"],
        ["2", "3.2", "10.24"],
        ["3", "2.56", "6.5536"],
    ]
    assert "budget" in run.out
    assert run.status == 0


def test_rosenbrock(talweg):
    run = talweg(
        "minimize", "(1-x)^2 + 100*(y-x^2)^2", "--start", "x=-1.2", "--start", "y=1", "--json"
    )
    assert (run.status, run.json["status"]) == (0, "converged")
    assert run.json["params"] == pytest.approx({"x": 1, "y": 1})


def test_a_leading_minus_and_bounds(talweg):
    run = talweg(
        "minimize", "-x + (e-1)^2", "--start", "-1", "--start", "e=3", "--upper", "x=2", "--json"
    )
    assert run.json["params"] == pytest.approx({"x": 2, "e": 1})


def test_several_starts_list_the_minima(talweg):
    run = talweg(
        "minimize", "(x^2-1)^2", "--start", 1, "--starts", 20, "--lower", -2, "--upper", 2, "--json"
    )
    assert sorted(one["params"]["x"] for one in run.json["minima"]) == pytest.approx([-1, 1])


def test_divergence_and_compared_rates(talweg):
    assert talweg("minimize", "w^2", "--start", 5, "--learning-rate", 1.2).status == 1
    found = talweg("minimize", "w^2", "--start", 5, "--learning-rate", "0.1,0.6,1.2", "--json").json
    assert [run["status"] for run in found["runs"]] == ["converged", "converged", "diverged"]
    assert found["learning_rate"] == "0.6"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["w.real"], "position 2"),
        (["1 + pi"], "no parameter"),
        (["x + y", "--start", "x=1"], "--start y="),
        (["x^2", "--start", "z=1"], "names 'z'"),
        (["x^2", "--start", "1,5"], "twice"),
        (["x^2", "--start", "five"], "needs a number"),
        (["x^2", "--method", "magic"], "magic"),
        (["x^2", "--learning-rate", "-1"], "positive"),
        (["log(x)", "--start", "-1"], "start"),
        (["x + 9^9^9"], "start"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_bad_input(talweg, arguments, message):
    run = talweg("minimize", *arguments)
    assert (run.status, run.out) == (2, "")
    assert message in run.err


TERMS = st.recursive(
    st.sampled_from(["x", "y", "0", "2", "1e308", "1e-320"]),
    lambda terms: (
        st.builds("({}{}{})".format, terms, st.sampled_from("+-*/^,"), terms)
        | st.builds("{}({})".format, st.sampled_from(list(FUNCTIONS)), terms)
    ),
    max_leaves=8,
)


@pytest.mark.filterwarnings("error")
def test_any_expression_gets_a_verdict_or_one_message(talweg):
    @settings(derandomize=True, max_examples=100, deadline=None)
    @given(TERMS)
    def check(text):
        run = talweg("minimize", f"x + {text}", "--start", 0.7, "--json")
        if run.status == 2:
            assert run.err.startswith("error: ") and not run.out
        else:
            assert run.json["converged"] == (run.status == 0) and not run.err

    check()
