"""The sweep's workloads from the sciences: loops, solvers, constraints, kinks and many fits."""

from functools import partial

import numpy as np
from scipy import integrate, linalg, optimize

import talweg as tw
from benchmarks.harness import jax_float64
from benchmarks.workloads import random, table, workload


def ready(**calls):
    """Contenders that need no preparing."""
    return {
        name.replace("_with_", " with "): lambda call=call: call for name, call in calls.items()
    }


def by_jax(cost, start, **options):
    """`cost(w, jax, jnp)`, compiled with its gradient, in L-BFGS-B."""

    def prepare():
        jax, jnp = jax_float64()
        both = jax.jit(jax.value_and_grad(lambda w: cost(w, jax, jnp)))
        fit = partial(optimize.minimize, jac=True, method="L-BFGS-B", tol=1e-10, **options)
        return lambda: fit(lambda w: [*map(np.array, both(w))], start).x

    return {"JAX with L-BFGS-B": prepare}


@workload()
def regression_60k_by_44():
    X, score = table(60_000, 44)
    y = score + random.normal(size=len(X))
    return lambda w: np.mean((X @ w - y) ** 2), ready(
        talweg=lambda: tw.minimize(lambda w, x, y: (x @ w - y) ** 2, np.zeros(44), (X, y)).params,
        lstsq=lambda: linalg.lstsq(X, y, lapack_driver="gelsy")[0],
    )


@workload()
def curve_fit_two_peaks_4k_rows():
    def model(x, a, m, s, b, n, t, level):
        return a * np.exp(-(((x - m) / s) ** 2)) + b / (1 + ((x - n) / t) ** 2) + level

    x = np.linspace(400, 700, 4000)
    sigma = np.sqrt(mean := model(x, 900, 520, 14, 400, 570, 9, 50))
    arguments = model, x, random.normal(mean, sigma), [700, 515, 10, 300, 575, 12, 30], sigma
    return lambda w: np.sum(((model(x, *w) - arguments[2]) / sigma) ** 2), ready(
        talweg=lambda: tw.curve_fit(*arguments)[0],
        curve_fit=lambda: optimize.curve_fit(*arguments)[0],
    )


@workload()
def least_squares_cylinder_80k_points():
    def distance(w, points):
        x, y, z = points.T
        dx, dy = x - w[0] - w[2] * z, y - w[1] - w[3] * z
        along = (w[2] * dx + w[3] * dy) ** 2 / (1 + w[2] ** 2 + w[3] ** 2)
        return np.sqrt(dx**2 + dy**2 - along) - w[4]

    angle, z = random.uniform(0, 4, 80_000), random.uniform(-5, 5, 80_000)
    points = np.c_[1 + 0.1 * z + 2 * np.cos(angle), 0.2 * z + 2 * np.sin(angle), z]
    points, start = points + random.normal(0, 0.02, points.shape), [0.0, 0, 0, 0, 1]
    return lambda w: np.sum(distance(w, points) ** 2), ready(
        talweg=lambda: tw.least_squares(distance, start, (points,)).params,
        leastsq=lambda: optimize.leastsq(distance, start, (points,))[0],
    )


@workload()
def each_of_1500_growth_curves():
    def model(t, top, rate, lag):
        return top * np.exp(-np.exp(rate * (lag - t)))

    well = np.repeat(np.arange(1500), random.integers(12, 60, 1500))
    t, truth = random.uniform(0, 24, len(well)), random.uniform([1, 0.3, 5], [2, 0.7, 9], (1500, 3))
    y, start = model(t, *truth[well].T) + random.normal(0, 0.02, len(t)), [1.5, 0.5, 7]

    def in_a_loop():
        parts = (np.split(each, np.flatnonzero(np.diff(well)) + 1) for each in (t, y))
        return np.array([optimize.curve_fit(model, *a, start)[0] for a in zip(*parts, strict=True)])

    def cost(w, t, y):
        return (model(t, *w) - y) ** 2

    return lambda w: cost(w[well].T, t, y).sum(), ready(
        talweg=lambda: tw.minimize_each(cost, start, (t, y), groups=well).params,
        curve_fit=in_a_loop,
    )


@workload()
def holt_winters_3k_steps():
    t = np.arange(3000)
    y = np.cumsum(random.normal(0.01, 0.3, 3000)) + random.normal(3 * np.sin(t * np.pi / 6), 1)

    def cost(w):
        level, trend, season, total = y[:12].mean(), 0.0, list(y[:12] - y[:12].mean()), 0.0
        for observed in y:
            error = observed - level - trend - season[-12]
            level, trend = level + trend + w[0] * error, trend + w[1] * error
            season.append(season[-12] + w[2] * error)
            total += error**2
        return total

    def by_scan(w, jax, jnp):
        def step(state, observed):
            level, trend, season = state
            error = observed - level - trend - season[0]
            season = jnp.append(season[1:], season[0] + w[2] * error)
            return (level + trend + w[0] * error, trend + w[1] * error, season), error**2

        return jax.lax.scan(step, (y[:12].mean(), 0.0, y[:12] - y[:12].mean()), y)[1].sum()

    start, upper = [0.5, 0.05, 0.2], [1, 0.1, 0.5]
    ours = ready(talweg=lambda: tw.minimize(cost, start, lower=0, upper=upper).params)
    return cost, ours | by_jax(by_scan, start, bounds=optimize.Bounds(0, upper))


@workload(slack=1e-4)
def epidemic_by_solve_ivp():
    def slope(t, y, contact, onset, recovery):
        s, e, i = y
        return [-contact * s * i, contact * s * i - onset * e, onset * e - recovery * i]

    days, accuracy = np.arange(120.0), {"rtol": 1e-7, "atol": 1e-10}

    def ill(w):
        first = [1 - w[3], 0, w[3]]
        return integrate.solve_ivp(slope, (0, 119), first, t_eval=days, args=w[:3], **accuracy).y[2]

    seen, start = ill([0.6, 0.25, 0.15, 1e-3]) + random.normal(0, 2e-3, 120), [0.5, 0.3, 0.1, 2e-3]

    def by_odeint(w):
        first = [1 - w[3], 0, w[3]]
        return integrate.odeint(slope, first, days, (*w[:3],), tfirst=True, **accuracy)[:, 2] - seen

    return lambda w: np.sum((ill(w) - seen) ** 2), ready(
        talweg=lambda: tw.least_squares(lambda w: ill(w) - seen, start).params,
        odeint_with_MINPACK=lambda: optimize.leastsq(by_odeint, start, epsfcn=1e-10)[0],
    )


@workload()
def portfolio_of_150_assets():
    factors, gain = random.normal(0, 0.1, (150, 8)), random.normal(0.05, 0.03, 150)
    covariance = factors @ factors.T + np.diag(random.uniform(0.01, 0.1, 150))
    start, both = np.full(150, 1 / 150), np.c_[np.ones(150), gain].T
    constraints = [
        optimize.LinearConstraint(both[:1], 1, 1),
        optimize.LinearConstraint(both[1:], 0.08),
    ]

    def risk(w):
        return 10 * w @ covariance @ w

    def by_slsqp():
        options = {"bounds": optimize.Bounds(0, 0.05), "constraints": constraints, "tol": 1e-9}
        return optimize.minimize(risk, start, (), "SLSQP", lambda w: 20 * covariance @ w, **options)

    def by_daqp():
        import casadi

        forms = {"h": casadi.Sparsity.dense(150, 150), "a": casadi.Sparsity.dense(2, 150)}
        limits = {"lba": [1, 0.08], "uba": [1, np.inf], "lbx": 0, "ubx": 0.05}
        solve = casadi.conic("portfolio", "daqp", forms)
        return lambda: solve(h=20 * covariance, a=both, **limits)["x"].full().ravel()

    def judge(w):
        is_feasible = abs(w.sum() - 1) < 1e-7 and w @ gain > 0.08 - 1e-7
        return risk(w) if is_feasible else np.nan

    return judge, ready(
        talweg=lambda: (
            tw.minimize(risk, start, lower=0, upper=0.05, constraints=constraints).params
        ),
        SLSQP=lambda: by_slsqp().x,
    ) | {"DAQP": by_daqp}


@workload()
def upper_quantile_30k_by_8():
    X, score = table(30_000, 8)
    X[:, 0], y = 1, score + random.gumbel(size=len(X))

    def cost(w, x, y):
        return np.maximum(0.9 * (y - x @ w), -0.1 * (y - x @ w))

    def by_statsmodels():
        from statsmodels.regression.quantile_regression import QuantReg

        return lambda: QuantReg(y, X).fit(0.9).params

    ours = ready(talweg=lambda: tw.minimize(cost, np.zeros(8), (X, y)).params)
    return lambda w: cost(w, X, y).mean(), ours | {"statsmodels": by_statsmodels}


@workload()
def denoising_160_by_120():
    rows, columns = np.indices((160, 120))
    seen = random.normal((np.hypot(rows - 70, columns - 50) < 35) + (rows > 120), 0.3)

    def cost(w, jax=None, xp=np):
        image = w.reshape(seen.shape)
        down, across = xp.diff(image, axis=0)[:, 1:], xp.diff(image, axis=1)[1:]
        return xp.sum((image - seen) ** 2) + 0.5 * xp.sum(xp.sqrt(1e-3 + down**2 + across**2))

    ours = ready(talweg=lambda: tw.minimize(cost, seen.ravel()).params)
    return cost, ours | by_jax(cost, seen.ravel())


@workload()
def gaussian_process_350_points():
    x = random.uniform(0, 10, 350)
    y, gaps = np.sin(x) + random.normal(0, 0.2, 350), (x[:, None] - x) ** 2

    def cost(w, jax=None, xp=np):
        kernel = xp.exp(w[0] - gaps * xp.exp(-2 * w[1]) / 2) + xp.exp(w[2]) * np.eye(350)
        factor = xp.linalg.cholesky(kernel)
        white = (jax.scipy.linalg if jax else linalg).solve_triangular(factor, y, lower=True)
        return white @ white / 2 + xp.log(xp.diag(factor)).sum()

    def by_scikit_learn():
        from sklearn.gaussian_process import GaussianProcessRegressor, kernels

        model = GaussianProcessRegressor(1.0 * kernels.RBF() + kernels.WhiteKernel())
        return lambda: model.fit(x[:, None], y).kernel_.theta

    ours = ready(talweg=lambda: tw.minimize(cost, np.zeros(3)).params)
    return cost, ours | by_jax(cost, np.zeros(3)) | {"scikit-learn": by_scikit_learn}
