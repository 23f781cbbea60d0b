"""SciPy's solvers inside a cost, against closed forms."""

import contextlib

import numpy as np
import pytest
from scipy import integrate, linalg, optimize, signal, special

import talweg as tw
from talweg.backends import functions

T = np.linspace(0, 3, 7)
START = np.array([0.7, 1.3])


def decay(w):
    return w[1] * np.exp(-w[0] * T)


def ivp(w, **options):
    return integrate.solve_ivp(lambda t, y, k: -k * y, (0, 3), [w[1]], args=(w[0],), **options)


def stiff(w):
    """A fast variable that follows a slow one."""
    rates = np.array([[-w[0], 0], [1e6, -1e6]])
    return integrate.odeint(lambda y, t: rates @ y, [w[1], 0], T)[1:, 1]


def switched(y, t, rate):
    return (1.0 if t < 1.2 else 0.0) - rate * y


def after_a_switch(w):
    peak = (1 - np.exp(-w[0] * np.minimum(T, 1.2))) / w[0]
    return peak * np.exp(-w[0] * np.maximum(T - 1.2, 0))


def dense(w):
    return ivp(w, dense_output=True).sol(T[::-1])[0, ::-1]


def lyapunov(w):
    return np.diag(linalg.solve_discrete_lyapunov(np.diag(w / 2), np.eye(2)))


PAIRS = {
    "odeint": (lambda w: integrate.odeint(lambda y, t: -w[0] * y, w[1], T)[:, 0], decay),
    "odeint, stiff": (stiff, lambda w: decay(w)[1:] / (1 - w[0] / 1e6)),
    "odeint, switched": (
        lambda w: integrate.odeint(switched, 0.0, T, (w[0],))[:, 0],
        after_a_switch,
    ),
    "odeint, interpolated": (
        lambda w: integrate.odeint(
            lambda y, t: w[0] ** 2 * np.interp(t, [0, 1.1, 4], [0, 1.1, 1.1]), 0, [0, 3]
        )[1],
        lambda w: w[0] ** 2 * (1.1**2 / 2 + 1.1 * 1.9),
    ),
    "odeint, fitted times": (
        lambda w: integrate.odeint(lambda t, y: -y, 1.0, T * w[0], tfirst=True)[:, 0] * w[1],
        decay,
    ),
    "solve_ivp": (lambda w: ivp(w, t_eval=T).y[0], decay),
    "solve_ivp, at the end": (lambda w: ivp(w, method="BDF").y[0][-1], lambda w: decay(w)[-1]),
    "solve_ivp, dense": (dense, decay),
    "quad": (
        lambda w: integrate.quad(lambda x: np.cos(w[0] * x), 0, w[1])[0],
        lambda w: np.sin(w[0] * w[1]) / w[0],
    ),
    "quad, narrow in the middle": (
        lambda w: integrate.quad(lambda x: np.exp(-1e4 * w[0] * x**2), -10, 10)[0],
        lambda w: np.sqrt(np.pi / w[0]) / 100,
    ),
    "quad, with points": (
        lambda w: integrate.quad(
            lambda x: w[1] * np.exp(-1e6 * w[0] * (x - 3) ** 2), 10, 0, points=[3.01, 2.99, 11]
        )[0],
        lambda w: -w[1] * np.sqrt(np.pi / w[0]) / 1000,
    ),
    "quad, singular": (
        lambda w: integrate.quad(lambda x: x ** (w[0] - 1), 0, 1)[0],
        lambda w: 1 / w[0],
    ),
    "quad, to infinity": (
        lambda w: integrate.quad(lambda x, a: x**a * np.exp(-x), 0, np.inf, args=w[1])[0],
        lambda w: special.gamma(w[1] + 1),
    ),
    "quad, both ways": (
        lambda w: integrate.quad(lambda x: np.exp(-w[0] * (x - w[1]) ** 2), -np.inf, np.inf)[0],
        lambda w: np.sqrt(np.pi / w[0]),
    ),
    "quad, with a kink": (
        lambda w: integrate.quad(lambda x: w[0] ** 2 * (x - 0.3 if x > 0.3 else 0), 0, 1)[0],
        lambda w: w[0] ** 2 * 0.7**2 / 2,
    ),
    "brentq": (
        lambda w: optimize.brentq(lambda x: x**3 - w[0] / w[1], -5, 9),
        lambda w: np.cbrt(w[0] / w[1]),
    ),
    "newton": (
        lambda w: optimize.newton(lambda x: np.exp(w[0] * x) - T - w[1], np.ones(7)),
        lambda w: np.log(T + w[1]) / w[0],
    ),
    "fsolve": (
        lambda w: optimize.fsolve(lambda x: [x[0] * x[1] - w[0], x[0] / x[1] - w[1]], [1, 1]),
        lambda w: np.sqrt(np.array([w[0] * w[1], w[0] / w[1]])),
    ),
    "root": (lambda w: optimize.root(lambda x, a: x**2 - a, [1, 1], args=(w,)).x, np.sqrt),
    "root of an integral": (
        lambda w: (
            optimize.root_scalar(
                lambda b: integrate.quad(lambda x: w[0] * x, 0, b)[0] - w[1], bracket=[0, 9]
            ).root
        ),
        lambda w: np.sqrt(2 * w[1] / w[0]),
    ),
    "integral of an integral": (
        lambda w: integrate.quad(lambda x: integrate.quad(np.exp, 0, w[0] * x)[0], 0, w[1])[0],
        lambda w: np.expm1(w[0] * w[1]) / w[0] - w[1],
    ),
    "odeint, with a root": (
        lambda w: integrate.odeint(
            lambda y, t: -optimize.brentq(lambda x: x**3 - (w[0] * y[0]) ** 3, 0, 9), w[1], T
        )[:, 0],
        decay,
    ),
    "lfilter": (
        lambda w: signal.lfilter([w[1]], [1, -w[0]], T == 0),
        lambda w: w[1] * w[0] ** np.arange(7),
    ),
    "lyapunov": (lyapunov, lambda w: 1 / (1 - w**2 / 4)),
}


@pytest.mark.parametrize("name", PAIRS)
def test_values_and_derivatives_are_those_of_the_closed_form(name):
    found, expected = (
        tw.compile(lambda w, f=f: np.sum(np.sin(f(w))), START, gradient="exact")
        for f in PAIRS[name]
    )
    (value, gradient), (true_value, true_gradient) = (
        x.value_and_gradient(START) for x in (found, expected)
    )
    assert value == pytest.approx(true_value, rel=1e-9)
    assert gradient == pytest.approx(true_gradient, rel=1e-7, abs=1e-8)
    assert found.hessian(START) == pytest.approx(expected.hessian(START), rel=1e-6, abs=1e-7)


@pytest.mark.parametrize("name", PAIRS)
def test_float32_is_as_accurate_as_it_allows(name):
    found, expected = (
        tw.compile(lambda w, f=f: np.sum(f(w) ** 2), START, gradient="exact", dtype=dtype)
        for f, dtype in zip(PAIRS[name], (np.float32, np.float64), strict=True)
    )
    pairs = zip(found.value_and_gradient(START), expected.value_and_gradient(START), strict=True)
    for single, double in pairs:
        assert single == pytest.approx(double, rel=3e-4, abs=1e-6)


def test_a_fit_has_the_errors_of_its_closed_form():
    y = decay(START) + 0.01 * np.sin(9 * T)
    found, expected = (
        tw.minimize(lambda w, f=f: np.sum((f(w) - y) ** 2), [1.0, 1.0]) for f in PAIRS["solve_ivp"]
    )
    assert found.converged and found.params == pytest.approx(expected.params, rel=1e-7)
    errors = [each.standard_errors("least_squares") for each in (found, expected)]
    assert errors[0] == pytest.approx(errors[1], rel=1e-5)


@pytest.mark.parametrize("rate", [1.0, 1e5])
def test_the_sensitivity_of_a_state_at_rest(rate):
    def cost(amplitude):
        def slope(y, t):
            return rate * (amplitude * np.sin(9 * t) - y)

        return integrate.odeint(slope, 0.0, [0, 4], atol=1e-14, mxstep=10_000)[1, 0]

    wave = rate * np.sin(36) - 9 * np.cos(36) + 9 * np.exp(-4 * rate)
    _, found = tw.compile(cost, 0.0, gradient="exact").value_and_gradient(0.0)
    assert found == pytest.approx(rate * wave / (rate**2 + 81), rel=1e-5)


def test_an_equation_in_each_row():
    def cost(w, t, y):
        return (integrate.odeint(lambda y, t: -w[0] * y, w[1], [0, t])[1, 0] - y) ** 2

    result = tw.minimize(cost, [1.0, 1.0], (T, decay(START)), gradient="exact")
    assert result.converged and result.params == pytest.approx(START, rel=1e-8)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_solution_that_blows_up_is_outside_the_domain(dtype):
    def cost(w):
        return integrate.odeint(lambda y, t: y**2, w, [0, 1])[1, 0]

    made = tw.compile(cost, 0.5, gradient="exact", dtype=dtype).cost
    accuracy = 1e-6 if dtype is np.float64 else 1e-4
    assert made.value(np.array([0.5])) == pytest.approx(1, rel=accuracy)
    assert all(np.isnan(made.value(np.array([first]))) for first in (1.01, 1.5, 7.0))


def test_the_gauss_newton_matrix_shares_the_gradients_integration():
    y = decay(START) + 0.01 * np.sin(9 * T)
    before = functions._remembered.cache_info().hits
    result = tw.minimize(lambda w: np.sum((PAIRS["odeint"][0](w) - y) ** 2), [1.0, 1.0])
    assert result.converged and functions._remembered.cache_info().hits >= before + 2


@pytest.mark.parametrize(
    ("cost", "cause"),
    [
        (lambda w: ivp(w, events=lambda t, y, k: y[0] - 0.5).y[0, -1], "events="),
        (lambda w: ivp(w).y[0].sum(), "t_eval"),
        (lambda w: integrate.odeint(lambda y, t: 1.0 * (t > w[0]), 0, T).sum(), "jumps"),
        (lambda w: integrate.quad(lambda x: 1.0 if x < 1 else x + 1, 0, w[1])[0], "jumps"),
    ],
)
def test_what_is_left_out_is_refused_by_name(cost, cause):
    with pytest.raises(ValueError, match=cause):
        tw.compile(cost, START, gradient="exact")


def test_a_call_without_parameters_is_scipys_own():
    def cost(w):
        return w * integrate.quad(np.sin, 0, 1, weight="cos", wvar=2)[0]

    assert tw.compile(cost, 1.0, gradient="exact").value(1.0) == cost(1.0)


def test_options_by_position_are_scipys():
    def cost(w):
        return optimize.fsolve(lambda x: x**3 - w, [1, 1], (), None, True)[0].sum()

    with pytest.raises(ValueError, match="full_output="):
        tw.compile(cost, START, gradient="exact")


@pytest.mark.parametrize(
    "root",
    [
        lambda f, slope: optimize.brentq(f, 0, 8),
        lambda f, slope: optimize.newton(f, 1.0, slope, disp=False),
    ],
)
def test_every_row_with_rival_roots_is_compared(root):
    """In three rows of 2,000, which are at no extreme, the equation is not monotonic."""
    level, height, pace = np.random.default_rng(0).uniform(0, [5, 1, 0.1], (2000, 3)).T
    height[:2], pace[:2], rare, seen = (0, 9), (9, 0), [300, 777, 1500], []
    level[rare], height[rare], pace[rare] = (2.4, 2.5, 2.6), 0.9, 3

    def cost(w, level, height, pace):
        seen.append(level)
        return root(
            lambda x: x + height * np.sin(pace * x) - 1.25 * w * level,
            lambda x: 1 + height * pace * np.cos(pace * x),
        )

    with contextlib.suppress(ValueError):
        tw.compile(cost, 1.0, (level, height, pace), gradient="exact")
    assert set(level[rare]) < set(seen) and len(seen) < 100


def test_a_search_gets_past_a_dip_that_is_no_root():
    def cost(w):
        return optimize.newton(lambda x: x**3 - 2 * x + w, 1.05, lambda x: 3 * x**2 - 2)

    assert tw.compile(cost, 4.0, gradient="exact").value(4.0) == pytest.approx(-2)


def test_an_input_with_a_fitted_lag():
    def cost(w):
        return integrate.odeint(lambda y, t: np.interp(t - w, [0, 1], [0, 1]), 0, [0, 3])[1, 0]

    value, slope = tw.compile(cost, 0.7, gradient="exact").value_and_gradient(0.7)
    assert value == pytest.approx(1.8) and slope == pytest.approx(-1, rel=1e-3)
