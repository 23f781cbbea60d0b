"""Small fits: 20,000 at once, and one at a time, again and again."""

import statistics
from functools import partial
from typing import NamedTuple

import numpy as np

import talweg as tw
from benchmarks.harness import Race, cold, duration, row, warm

FITS = 20_000


def dose_response(x, bottom, top, middle, slope):
    return bottom + (top - bottom) / (1 + np.exp(slope * (middle - x)))


def dose_response_slopes(x, bottom, top, middle, slope):
    share = 1 / (1 + np.exp(slope * (middle - x)))
    bend = (top - bottom) * share * (1 - share)
    slopes = 1 - share, share, -slope * bend, (x - middle) * bend
    return bottom + (top - bottom) * share, slopes


def peak(x, height, centre, width, level, tilt):
    return height * np.exp(-0.5 * ((x - centre) / width) ** 2) + level + tilt * x


def peak_slopes(x, height, centre, width, level, tilt):
    z = (x - centre) / width
    bell = np.exp(-0.5 * z * z)
    pull = height * bell * z / width
    return height * bell + level + tilt * x, (bell, pull, pull * z, 1.0, x)


class Plate(NamedTuple):
    model: object
    slopes: object  # the model's value and its derivatives, by hand
    x: np.ndarray
    start: tuple
    low: tuple  # the range of the true parameters
    high: tuple

    def readings(self, count=FITS):
        random = np.random.default_rng(0)
        true = random.uniform(self.low, self.high, (count, len(self.start)))
        return self.model(self.x, *true.T[..., None]) + random.normal(0, 0.1, (count, len(self.x)))

    def cost(self, y, params):
        return float(np.sum((self.model(self.x, *params.T[..., None]) - y) ** 2))


PLATES = {
    "dose": Plate(
        dose_response,
        dose_response_slopes,
        np.linspace(-4, 4, 25),
        (0, 3, 0, 1),
        (-0.5, 2, -1, 0.8),
        (0.5, 5, 1, 2),
    ),
    "peak": Plate(
        peak,
        peak_slopes,
        np.linspace(0, 10, 48),
        (3, 5, 1, 0.5, 0),
        (2, 4, 0.7, 0, -0.1),
        (5, 6, 1.5, 1, 0.1),
    ),
}


def with_talweg(plate, y):
    model = plate.model
    data = plate.x, tw.each(y)
    return lambda: (
        tw.minimize_each(lambda w, x, y: (model(x, *w) - y) ** 2, plate.start, data).params
    )


def with_numpy(plate, y):
    """Levenberg-Marquardt on all fits that have not ended."""

    def measure(w, y):
        value, slopes = plate.slopes(plate.x, *w.T[..., None])
        residuals, jacobian = value - y, np.stack(np.broadcast_arrays(*slopes), axis=1)
        normal = jacobian @ jacobian.transpose(0, 2, 1)
        return np.sum(residuals**2, axis=1), (jacobian @ residuals[..., None])[..., 0], normal

    def run():
        w, live = np.tile(np.array(plate.start, float), (len(y), 1)), np.arange(len(y))
        damping, (cost, gradient, normal) = np.full(len(y), 1e-3), measure(w, y)
        for _ in range(100):
            damped = normal[live] * (1 + damping[live, None, None] * np.eye(w.shape[1]))
            trial = w[live] - np.linalg.solve(damped, gradient[live, :, None])[..., 0]
            found = measure(trial, y[live])
            gain = cost[live] - found[0]
            kept = live[gain > 0]
            w[kept], cost[kept], gradient[kept], normal[kept] = (
                each[gain > 0] for each in (trial, *found)
            )
            damping[live] *= np.where(gain > 0, 0.1, 10)
            if not len(live := live[abs(gain) > 1e-10 * cost[live]]):
                break
        return w

    return run


def with_numba(plate, y):
    """The same for one fit at a time, on all cores, with sizes that the compiler knows."""
    import numba
    from numba.np.unsafe.ndarray import to_fixed_tuple

    compiled = partial(numba.njit, fastmath=True, error_model="numpy")

    slopes, size = compiled(plate.slopes), len(plate.start)

    @compiled
    def measure(w, x, y, gradient, normal):
        cost, params = 0.0, to_fixed_tuple(w, size)
        gradient[:], normal[:] = 0.0, 0.0
        for m in range(len(x)):
            value, row = slopes(x[m], *params)
            residual = value - y[m]
            cost += residual * residual
            for i in range(size):
                gradient[i] += row[i] * residual
                for j in range(i + 1):
                    normal[i, j] += row[i] * row[j]
        return cost

    @compiled
    def solve(normal, damping, gradient, lower, step):
        for i in range(size):
            for j in range(i + 1):
                entry = normal[i, j] * (1 + damping * (i == j))
                for k in range(j):
                    entry -= lower[i, k] * lower[j, k]
                lower[i, j] = np.sqrt(entry) if i == j else entry / lower[j, j]
            step[i] = gradient[i]
            for k in range(i):
                step[i] -= lower[i, k] * step[k]
            step[i] /= lower[i, i]
        for i in range(size - 1, -1, -1):
            for k in range(i + 1, size):
                step[i] -= lower[k, i] * step[k]
            step[i] /= lower[i, i]

    @compiled(parallel=True)
    def fit_all(start, x, y):
        found = np.empty((len(y), size))
        for fit in numba.prange(len(y)):
            vectors, matrices = np.empty((4, size)), np.empty((3, size, size))
            w, step, trial, now, damping = found[fit], vectors[2], vectors[3], 0, 1e-3
            w[:] = start
            cost = measure(w, x, y[fit], vectors[0], matrices[0])
            for _ in range(100):
                solve(matrices[now], damping, vectors[now], matrices[2], step)
                for i in range(size):
                    trial[i] = w[i] - step[i]
                gain = cost - measure(trial, x, y[fit], vectors[1 - now], matrices[1 - now])
                damping *= 0.1 if gain > 0 else 10
                if gain > 0:
                    w[:], cost, now = trial, cost - gain, 1 - now
                if abs(gain) <= 1e-10 * cost:
                    break
        return found

    return partial(fit_all, np.array(plate.start, float), plate.x, y)


def _is_right(plate, y):
    lowest = plate.cost(y, with_numpy(plate, y)())
    return lambda cost: cost < lowest * (1 + 1e-4)


def _together(races):
    """The geometric means of some races."""
    names = next(iter(races.values())).seconds
    seconds = {
        who: statistics.geometric_mean(race.seconds[who] for race in races.values())
        for who in names
    }
    note = "; ".join(
        f"{name} {duration(race.seconds['talweg'])}, {race.ratio:.1f}x"
        for name, race in races.items()
    )
    return Race(seconds, set().union(*[race.wrong for race in races.values()]), note)


@row("many", target=2)
def many_row():
    races = {}
    for name, plate in PLATES.items():
        y = plate.readings()
        contenders = {"talweg": with_talweg(plate, y), "Numba": with_numba(plate, y)}
        is_right = _is_right(plate, y)
        races[name] = warm(contenders, lambda w, p=plate, y=y, ok=is_right: ok(p.cost(y, w)))
    return _together(races)


def _first_call(contender, name):
    y = PLATES[name].readings()
    return contender(PLATES[name], y), partial(PLATES[name].cost, y)


@row("many-cold", target=1)
def many_cold_row():
    contenders = {
        "talweg": partial(_first_call, with_talweg),
        "NumPy": partial(_first_call, with_numpy),
    }
    return _together(
        {
            name: cold(contenders, _is_right(plate, plate.readings()), name)
            for name, plate in PLATES.items()
        }
    )


@row("curve_fit", target=1)
def curve_fit_row():
    """A loop over 200 of the readings."""
    from scipy.optimize import curve_fit

    def loop(fit, plate, readings):
        return np.array([fit(plate.model, plate.x, y, plate.start)[0] for y in readings])

    races = {}
    for name, plate in PLATES.items():
        y = plate.readings(200)
        fits = {"talweg": tw.curve_fit, "SciPy": curve_fit}
        contenders = {who: partial(loop, fit, plate, y) for who, fit in fits.items()}
        is_right = _is_right(plate, y)
        races[name] = warm(
            contenders, lambda w, p=plate, y=y, ok=is_right: ok(p.cost(y, w)), per=len(y)
        )
    return _together(races)
