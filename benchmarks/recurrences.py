"""Whole fits of costs that are plain loops, or that call SciPy's integrators."""

import statistics
import time

import numpy as np

from benchmarks.harness import Race, cached, cold, duration, geometric_mean, jax_float64, row, warm


def garch():
    random, y, h = np.random.default_rng(0), np.empty(5000), 1.0
    for t in range(len(y)):
        y[t] = 0.05 + np.sqrt(h) * random.normal()
        h = 0.05 + 0.1 * (y[t] - 0.05) ** 2 + 0.85 * h
    first = y.var()

    def cost(w):
        mu, omega, alpha, beta = w
        e, h = y - mu, np.empty(len(y))
        h[0] = omega + (alpha + beta) * first
        for t in range(1, len(y)):
            h[t] = omega + alpha * e[t - 1] ** 2 + beta * h[t - 1]
        return 0.5 * np.sum(np.log(2 * np.pi * h) + e**2 / h)

    def by_scan(w, jax, jnp):
        mu, omega, alpha, beta = w
        e = y - mu
        step = lambda h, e: (omega + alpha * e**2 + beta * h, h)  # noqa: E731
        _, h = jax.lax.scan(step, omega + (alpha + beta) * first, e)
        return 0.5 * jnp.sum(jnp.log(2 * np.pi * h) + e**2 / h)

    def specialist():
        from arch import arch_model

        return lambda: arch_model(y).fit(disp="off", backcast=first).params.to_numpy()

    return cost, by_scan, [0.0, 0.1, 0.1, 0.8], ([-1, 1e-6, 0, 0], [1, 5, 1, 1]), specialist


def _state_space(w, xp):
    """A level, a damped slope and a cycle, seen through noise."""
    damping, c, s = w[0], w[1] * xp.cos(w[2]), w[1] * xp.sin(w[2])
    T = xp.array([[1.0, 1, 0, 0], [0, damping, 0, 0], [0, 0, c, s], [0, 0, -s, c]])
    return T, xp.diag(xp.exp(xp.array([w[3], w[4], w[5], w[5]]))), xp.exp(w[6])


def kalman():
    random, Z = np.random.default_rng(1), np.array([1.0, 0, 1, 0])
    T, Q, H = _state_space([0.9, 0.95, 0.5, -2, -4, -1.5, -1], np)
    a, y = np.zeros(4), np.empty(2000)
    for t in range(len(y)):
        y[t] = Z @ a + np.sqrt(H) * random.normal()
        a = T @ a + np.sqrt(np.diag(Q)) * random.normal(size=4)

    def update(a, P, y, T, Q, H, xp):
        v, PZ = y - Z @ a, P @ Z
        F = Z @ PZ + H
        a, P = T @ (a + PZ * v / F), T @ (P - xp.outer(PZ, PZ) / F) @ T.T + Q
        return a, P, 0.5 * (xp.log(2 * np.pi * F) + v**2 / F)

    def cost(w):
        T, Q, H = _state_space(w, np)
        a, P, total = np.zeros(4), 10 * np.eye(4), 0.0
        for observed in y:
            a, P, term = update(a, P, observed, T, Q, H, np)
            total += term
        return total

    def by_scan(w, jax, jnp):
        def step(state, observed):
            a, P, term = update(*state, observed, *system, jnp)
            return (a, P), term

        system = _state_space(w, jnp)
        return jax.lax.scan(step, (jnp.zeros(4), 10 * jnp.eye(4)), y)[1].sum()

    start = [0.8, 0.9, 0.45, -1.5, -3, -1, -0.5]

    def specialist():
        from statsmodels.tsa.statespace.mlemodel import MLEModel

        class Model(MLEModel):
            def update(self, params, **options):
                T, Q, H = _state_space(super().update(params, **options), np)
                self["transition"], self["state_cov"], self["obs_cov", 0, 0] = T, Q, H

        def fit():
            model = Model(y, 4)
            model["design"], model["selection"] = Z[None], np.eye(4)
            model.ssm.initialize_known(np.zeros(4), 10 * np.eye(4))
            return model.fit(start, disp=False, return_params=True, maxiter=200)

        return fit

    return cost, by_scan, start, ([0] * 3 + [-10] * 4, [1, 1] + [3] * 5), specialist


def _chain(w, y, xp):
    odds = xp.exp(xp.array([[0, w[0], w[1]], [w[2], 0, w[3]], [w[4], w[5], 0]]))
    z = (y[:, None] - w[6:9]) * xp.exp(-w[9:])
    return odds / odds.sum(axis=1, keepdims=True), xp.exp(-0.5 * z**2 - w[9:]) / np.sqrt(2 * np.pi)


def hmm():
    random, state, y = np.random.default_rng(2), 0, np.empty(10_000)
    for t in range(len(y)):
        state = state if random.random() < 0.9 else random.integers(3)
        y[t] = random.normal([-2, 0, 2.5][state], [0.8, 0.6, 1.0][state])

    def cost(w):
        A, densities = _chain(w, y, np)
        belief, total = np.full(3, 1 / 3), 0.0
        for density in densities:
            belief = belief @ A * density
            scale = belief.sum()
            belief, total = belief / scale, total - np.log(scale)
        return total

    def by_scan(w, jax, jnp):
        def step(belief, density):
            belief = belief @ A * density
            return belief / belief.sum(), belief.sum()

        A, densities = _chain(w, y, jnp)
        return -jnp.log(jax.lax.scan(step, jnp.full(3, 1 / 3), densities)[1]).sum()

    return cost, by_scan, [-2.0] * 6 + [-1.5, 0.2, 2, 0, 0, 0], (None, None), None


def _timed(cost):
    """The median time of one call of the user's function."""

    def once(w):
        start = time.perf_counter()
        cost(w)
        return time.perf_counter() - start

    return lambda w: statistics.median(once(np.array(w)) for _ in range(5))


def with_talweg(job):
    import talweg as tw

    cost, _, start, (lower, upper), _ = job()
    return lambda: tw.minimize(cost, start, lower=lower, upper=upper, gradient="exact").params, cost


def with_jax(job):
    from scipy.optimize import Bounds, minimize

    jax, jnp = jax_float64()
    cost, by_scan, start, (lower, upper), _ = job()
    both = jax.jit(jax.value_and_grad(lambda w: by_scan(w, jax, jnp)))
    options = {"jac": True, "method": "L-BFGS-B", "bounds": lower and Bounds(lower, upper)}
    return lambda: minimize(lambda w: [*map(np.array, both(w))], start, **options).x, cost


def with_specialist(job):
    cost, *_, specialist = job()
    return specialist(), cost


def _is_least(job):
    run, cost = with_talweg(job)
    best = min(cost(run()), cost(with_jax(job)[0]()))
    return lambda value: value <= best + 1e-6 * abs(best)


def _without_checks(race, seconds):
    """talweg calls the user's function twice, to check its trace."""
    whole = race.seconds["talweg"]
    return Race(race.seconds | {"talweg": whole - 2 * seconds}, race.wrong), duration(whole)


def _warm(jobs, peers, is_least):
    races, wholes = {}, []
    for job in jobs:
        cost, _, start, *_ = job()
        runs = {name: prepare(job)[0] for name, prepare in {"talweg": with_talweg, **peers}.items()}
        right = is_least(job)
        race = warm(runs, lambda w, right=right, cost=cost: right(cost(w)), rounds=7)
        races[job.__name__], whole = _without_checks(race, _timed(cost)(start))
        wholes.append(whole)
    race = geometric_mean(races)
    race.note += f". With the two calls that check the trace: {', '.join(wholes)}"
    return race


def _first(how, jobs, peers, is_least):
    contenders = {"talweg": with_talweg, **peers}
    return geometric_mean({job.__name__: how(contenders, is_least(job), job) for job in jobs})


@row("recurrence", 2)
def recurrence():
    return _warm([garch, kalman, hmm], {"JAX": with_jax}, _is_least)


@row("recurrence-cold", 2)
def recurrence_cold():
    return _first(cold, [garch, kalman, hmm], {"JAX": with_jax}, _is_least)


@row("recurrence-cached", 1)
def recurrence_cached():
    return _first(cached, [garch, kalman], {"arch or statsmodels": with_specialist}, _is_least)


def _equation(slope, first, times, truth, start, scale, **tolerances):
    """The rates are fitted by their logarithms."""
    from scipy.integrate import odeint

    def states(w):
        return odeint(slope, first, times, args=tuple(np.exp(w)), **tolerances) / scale

    seen = states(np.log(truth))
    seen += np.random.default_rng(3).normal(0, 0.02, seen.shape)

    def cost(w):
        return np.sum((states(w) - seen) ** 2)

    def specialist():
        from scipy.optimize import leastsq

        return lambda: leastsq(lambda w: (states(w) - seen).ravel(), np.log(start), epsfcn=1e-10)[0]

    return cost, None, np.log(start), (None, None), specialist


def lotka_volterra():
    def slope(y, t, a, b, c, d):
        prey, predators = y
        return [a * prey - b * prey * predators, d * prey * predators - c * predators]

    return _equation(
        slope, [1.0, 1.0], np.linspace(0, 10, 50), [1.5, 1, 3, 1], [1.3, 0.9, 2.7, 1.2], 3
    )


def robertson():
    def slope(y, t, k1, k2, k3):
        a, b, c = y
        return [-k1 * a + k3 * b * c, k1 * a - k3 * b * c - k2 * b**2, k2 * b**2]

    times, scale = np.r_[0, np.logspace(-3, 4, 25)], np.array([1, 3e-5, 1])
    return _equation(
        slope, [1.0, 0, 0], times, [0.04, 3e7, 1e4], [0.1, 1e7, 3e3], scale, rtol=1e-8, atol=1e-12
    )


def _is_least_by_minpack(job):
    run, cost = with_specialist(job)
    best = min(cost(run()), cost(with_talweg(job)[0]()))
    return lambda value: value <= best * (1 + 1e-4)


@row("ode", 10)
def ode():
    return _warm(
        [lotka_volterra, robertson], {"odeint with MINPACK": with_specialist}, _is_least_by_minpack
    )


@row("ode-cached", 2)
def ode_cached():
    return _first(
        cached,
        [lotka_volterra, robertson],
        {"odeint with MINPACK": with_specialist},
        _is_least_by_minpack,
    )
