"""A default fit of a cost written on whole arrays, as users of SciPy write it."""

import numpy as np

from benchmarks.harness import cold, jax_float64, row

TRUTH = np.array([3.0, 1.5, 2.0, 6.0, 0.8, 0.5])
START = np.array([2.0, 1.0, 1.5, 5.5, 1.0, 0.0])


def peak(w, x, xp=np):
    """A Gaussian peak on a decaying background."""
    return w[0] * xp.exp(-x / w[1]) + w[2] * xp.exp(-0.5 * ((x - w[3]) / w[4]) ** 2) + w[5]


def observations(rows):
    random = np.random.default_rng(0)
    x = random.uniform(0, 10, rows)
    return x, peak(TRUTH, x) + 0.1 * random.normal(size=rows)


def with_talweg(rows):
    import talweg as tw

    x, y = observations(rows)
    return lambda: tw.minimize(lambda w: np.mean((peak(w, x) - y) ** 2), START).cost


def with_curve_fit(rows):
    from scipy.optimize import curve_fit

    x, y = observations(rows)

    def run():
        residuals = curve_fit(lambda x, *w: peak(w, x), x, y, START, full_output=True)[2]["fvec"]
        return residuals @ residuals / rows

    return run


def with_jax(rows):
    from scipy.optimize import minimize

    jax, jnp = jax_float64()
    data = tuple(jax.block_until_ready(jnp.asarray(each)) for each in observations(rows))
    cost = jax.jit(jax.value_and_grad(lambda w, x, y: jnp.mean((peak(w, x, jnp) - y) ** 2)))
    options = {"ftol": 1e-12, "gtol": 1e-7}
    return lambda: minimize(cost, START, data, "L-BFGS-B", jac=True, options=options).fun


@row("whole-array", target=3)
def whole_array_row(rows=1_000_000):
    least = with_curve_fit(rows)()
    return cold(
        {"talweg": with_talweg, "curve_fit": with_curve_fit, "JAX and SciPy": with_jax},
        lambda cost: abs(cost - least) <= 1e-8 * least,
        rows,
        rounds=9,
    )
