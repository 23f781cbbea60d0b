"""Random NumPy programs, and random data for them. A seed gives one problem."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse, special


def flat(a):
    return np.ravel(a)


def first(a):
    return flat(a)[0]


def place(a, length):
    """Integers made from `a`, which index an axis from either end."""
    return np.asarray(a * 3).astype(int) % (2 * length) - length


def positive_definite(a):
    a = np.atleast_2d(np.tanh(a * 1.0))
    return a @ a.T + np.eye(len(a))


def assign(a, b, k):
    c = np.array(a * 1.0)
    c[k % len(c) :: 2] = first(b)
    return c


def assign_through_view(a, b, k):
    c = np.array(a * 1.0)
    view = c.T[::-1]
    view[k % len(view)] += first(b)
    view *= 0.5
    return c


def assign_at(a, b, k):
    c = np.array(a * 1.0)
    c[place(first(b), len(c))] = first(b) * 0.5
    return c


def assign_masked(a, b, k):
    c = np.array(a * 1.0)
    c[c > 0.1] = first(b)
    return c


def add_at(a, b, k):
    c = np.zeros(k + 1)
    np.add.at(c, place(flat(a), k + 1), flat(a) * first(b))
    return c


def shift(a, b, k):
    c = np.array(a * 1.0)
    c[1:] += c[:-1]
    return c


def branch(a, b, k):
    if first(a) > 0.31:
        return b * np.log(first(a) * 1.0)
    if first(b) < -0.21 and k % 2:
        return b * np.sqrt(-first(b))
    return b * 1.0


def recur(a, b, k):
    state = b * 1.0
    for item in flat(a)[:4]:
        state = np.tanh(0.5 * state + item)
    return state


def recur_long(a, b, k):
    """With a random operation in its body, and one of the ways out of it."""
    state, total, operation = b * 1.0, 0.0, OPERATIONS[SHAPE_KEEPING[k]]
    for turn, item in enumerate(np.resize(a * 1.0, 18 + k)):
        if k % 3 == 0 and item > 1.21:
            continue
        state = np.tanh(0.3 * operation(state, state + item, k) + 0.1 * turn - 1)
        total += np.mean(state) * item
        if k % 4 == 1 and total > 2.13:
            break
    return state + total / 10


def fill(a, b, k):
    items, kept = np.resize(a * 1.0, 20), [first(b) * 1.0]
    filled = np.zeros((20, np.size(b)))
    for t in range(20)[:: 1 if k % 2 else -1]:
        filled[t] = np.sin(flat(b) * items[t] + 0.5 * filled[t - 1 - k % 3]) + 0.1 * kept[-1]
        kept.append(filled[t, 0] * 0.5)
    return filled[k] + np.mean(kept)


def settle(a, b, k):
    state, change = b * 1.0, 1.0
    while change > 1e-13:
        state, old = 0.3 * np.cos(state + first(a)), state
        change = np.max(abs(state - old))
    return state


SHAPE_KEEPING = ["multiply", "smooth", "divide", "logaddexp", "guarded"]
SHAPE_KEEPING += ["kink", "branch", "bounded", "scale", "angle"]
LOOPS = {"recur long": recur_long, "fill": fill, "settle": settle}

# fmt: off
OPERATIONS = {
    "add": lambda a, b, k: a + b,
    "subtract": lambda a, b, k: a - b,
    "multiply": lambda a, b, k: a * b,
    "scale": lambda a, b, k: a * first(b) + k,
    "divide": lambda a, b, k: a / (1.5 + b * b),
    "outer": lambda a, b, k: np.asarray(a)[..., None] * flat(b),
    "differences": lambda a, b, k: flat(a * 1)[:, None] - flat(b),
    "negative": lambda a, b, k: -a,
    "power": lambda a, b, k: np.tanh(a * 1.0) ** (k % 5),
    "real power": lambda a, b, k: (1.1 + np.sin(a * 1.0)) ** np.cos(b * 1.0),
    "smooth": lambda a, b, k: (np.sin, np.cos, np.tanh, np.arctan, np.arcsinh, special.expit,
                               special.erf, special.log_ndtr)[k % 8](a * 1.0),
    "positive": lambda a, b, k: (np.log, np.log1p, np.sqrt, np.cbrt, special.gammaln,
                                 special.psi)[k % 6](0.5 + a * a),
    "bounded": lambda a, b, k: (np.exp, np.expm1, np.tan, np.sinh, np.cosh, np.arcsin,
                                np.arctanh)[k % 7](0.9 * np.sin(a * 1.0)),
    "logaddexp": lambda a, b, k: np.logaddexp(a * 1.0, b),
    "angle": lambda a, b, k: np.arctan2(a, 1.0 + b * b) + np.hypot(a, 1.0 + b * b),
    "guarded": lambda a, b, k: np.where(a > 0.11, np.log(a * 1.0), b),
    "kink": lambda a, b, k: (np.maximum, np.minimum)[k % 2](a, b),
    "absolute": lambda a, b, k: abs(a) + np.clip(a, -0.37, 0.63),
    "compare": lambda a, b, k: a > b + 0.0137,
    "logic": lambda a, b, k: ((a > 0.13) & ~(b > 0.23)) ^ (a < -0.53),
    "whole": lambda a, b, k: np.asarray(a * 2.7183).astype(int),
    "steps": lambda a, b, k: (np.floor, np.ceil, np.round)[k % 3](a * 1.7183) + a,
    "quotient": lambda a, b, k: np.asarray(a * 7.183).astype(int) // (k - 3),
    "remainder": lambda a, b, k: (a * 1.0 + 0.0137) % (k - 3.4142),
    "sum": lambda a, b, k: np.sum(a, axis=k % np.ndim(a), keepdims=k > 5),
    "mean": lambda a, b, k: np.mean(a),
    "extreme": lambda a, b, k: (np.max, np.min)[k // 5](a, axis=k % np.ndim(a)),
    "argmax": lambda a, b, k: np.argmax(a, axis=k % np.ndim(a)),
    "any": lambda a, b, k: (np.any, np.all)[k // 5](a > 0.13, axis=k % np.ndim(a)),
    "product": lambda a, b, k: np.prod(np.cos(a * 1.0), axis=k % np.ndim(a)),
    "variance": lambda a, b, k: np.var(a, axis=k % np.ndim(a)),
    "logsumexp": lambda a, b, k: special.logsumexp(a * 1.0, axis=k % np.ndim(a)),
    "softmax": lambda a, b, k: special.softmax(a * 1.0, axis=k % np.ndim(a)),
    "matmul": lambda a, b, k: a @ b,
    "matmul transposed": lambda a, b, k: a @ b.T,
    "gram": lambda a, b, k: np.tensordot(a, b, (k % np.ndim(a), k // 3 % np.ndim(b))),
    "einsum": lambda a, b, k: np.einsum("...i,...i->...", a, b),
    "transpose": lambda a, b, k: np.moveaxis(a, k % np.ndim(a), 0),
    "reshape": lambda a, b, k: np.reshape(a, (k % 4 + 1, -1), order="CF"[k // 5]),
    "flatten": lambda a, b, k: flat(np.transpose(a)),
    "repeat": lambda a, b, k: np.broadcast_to(a, (k % 4, *np.shape(a))),
    "tile": lambda a, b, k: (np.tile, np.repeat)[k % 2](a, 2),
    "element": lambda a, b, k: a[k % len(a)],
    "slice": lambda a, b, k: a[..., k % 3 :: (1, 2, -1, -2)[k % 4]],
    "front": lambda a, b, k: a[: k + 1],
    "pick": lambda a, b, k: a[[k % len(a), 0, -1, 0]],
    "gather": lambda a, b, k: a[place(b, len(a))],
    "gather columns": lambda a, b, k: a[..., place(b, a.shape[-1])],
    "gather pairs": lambda a, b, k: a[place(b, len(a)), place(b + k, a.shape[1])],
    "concatenate": lambda a, b, k: np.concatenate([flat(a), flat(b)]),
    "stack": lambda a, b, k: np.stack([a, b, a], axis=-(k % 2)),
    "list": lambda a, b, k: np.array([first(a), k, first(b)]),
    "roll": lambda a, b, k: np.roll(a, k - 4, axis=0),
    "diagonal": lambda a, b, k: (np.diag, np.tril)[k % 2](a),
    "diff": lambda a, b, k: np.diff(a * 1, axis=k % np.ndim(a)),
    "assign": assign, "assign through view": assign_through_view, "assign at": assign_at,
    "assign masked": assign_masked, "add at": add_at, "shift": shift,
    "branch": branch, "recur": recur,
}
ROUTINES = {  # large ones keep a graph in the interpreter
    "cumsum": lambda a, b, k: np.cumsum(a, axis=k % np.ndim(a)),
    "sort": lambda a, b, k: np.sort(a, axis=k % np.ndim(a)),
    "solve": lambda a, b, k: np.linalg.solve(positive_definite(a), b * 1.0),
    "slogdet": lambda a, b, k: np.linalg.slogdet(positive_definite(a))[1],
    "cholesky": lambda a, b, k: np.linalg.cholesky(positive_definite(a)),
}
# fmt: on
ALL = OPERATIONS | ROUTINES | LOOPS
DTYPES = ("f8", "f8", "f8", "f4", "i8", "i4", "i1", "u1", "u2", "?")


def program(steps, captured):
    """The cost that applies `steps` to its parameters, its row and `captured` arrays."""
    unused = set(range(len(steps))) - {~at for _, *pair, _ in steps for at in pair if at < 0}

    def cost(w, *row):
        given, made = [*w.values(), *row, *captured], []
        for name, left, right, k in steps:
            a, b = (given[at] if at >= 0 else made[~at] for at in (left, right))
            made.append(ALL[name](a, b, k))
        total = 0.0
        for value in [made[at] for at in sorted(unused)]:
            mixture = np.cos(np.arange(np.size(value))).reshape(np.shape(value))
            total = total + np.sum(value * mixture) / math.sqrt(np.size(value) + 1)
        return total**2 if len(steps) % 3 == 0 else total

    return cost


def draw_steps(rng, given, count, loops):
    """Steps that NumPy accepts for these values. `~n` stands for the result of step n."""
    names = list(OPERATIONS | ROUTINES if rng.random() < 0.15 else OPERATIONS)
    names += ["matmul", "multiply", "add"] * 4 + [*LOOPS] * 25 * loops
    steps, made = [], []
    while len(steps) < count:
        pair = [
            ~int(rng.integers(len(made)))
            if made and rng.random() < 0.5
            else int(rng.integers(len(given)))
            for _ in range(2)
        ]
        name, k = names[rng.integers(len(names))], int(rng.integers(10))
        a, b = (given[at] if at >= 0 else made[~at] for at in pair)
        if np.size(a) * np.size(b) > 2_000_000:
            continue
        try:
            value = ALL[name](a, b, k)
        except (ValueError, TypeError, IndexError, ZeroDivisionError):
            continue
        if np.size(value) <= 600 and np.ndim(value) <= 4 and np.isfinite(value).all():
            steps.append((name, *pair, k))
            made.append(value)
    return steps


def draw_table(rng, shape):
    values = rng.normal(size=shape)
    dtype = np.dtype(rng.choice(DTYPES))
    values = {"f": values, "i": 2 * values, "u": abs(2 * values), "b": values > 0}[dtype.kind]
    table, layout = values.astype(dtype), rng.integers(6)
    if layout == 0:
        return np.asfortranarray(table)
    if layout == 1:
        return np.repeat(table, 2, axis=-1)[..., ::2]
    if layout == 2:
        return np.flip(np.flip(table).copy())
    if layout == 3 and table.ndim == 2:
        return sparse.csr_array(table * (rng.random(shape) < 0.4))
    return table


def widened(table):
    """A table as the cost sees its rows."""
    if sparse.issparse(table):
        return table.toarray().astype(float)
    return table.astype({"f": float, "b": bool}.get(table.dtype.kind, int))


@dataclass
class Problem:
    steps: list
    start: dict
    data: tuple
    captured: list
    weights: np.ndarray | None

    @property
    def cost(self):
        return program(self.steps, self.captured)

    @property
    def x(self):
        return np.concatenate([flat(block) for block in self.start.values()])

    def value(self, x):
        """The objective, by NumPy alone."""
        blocks = np.split(x, np.cumsum([np.size(block) for block in self.start.values()])[:-1])
        w = {
            name: block.reshape(np.shape(old))[()]
            for (name, old), block in zip(self.start.items(), blocks, strict=True)
        }
        cost, rows = self.cost, zip(*map(widened, self.data), strict=True) if self.data else [()]
        return np.average([cost(w, *row) for row in rows], weights=self.weights)


def draw(seed, row_counts=(1, 2, 3, 7, 8, 9, 17, 33, 70, 131)):
    """From seed 1,000 on, half the steps are long loops."""
    rng = np.random.default_rng(seed)
    lengths = rng.choice([1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 35], 2).tolist()

    def shape():
        return tuple(rng.choice(lengths, rng.choice([0, 1, 1, 1, 2, 2])).tolist())

    rows = int(rng.choice(row_counts))
    start = {name: rng.normal(size=shape())[()] for name in "abc"[: rng.integers(1, 4)]}
    data = tuple(draw_table(rng, (rows, *shape())) for _ in range(rng.choice([0, 1, 2, 2, 3])))
    captured = [rng.normal(size=shape())[()] for _ in range(rng.integers(2))]
    if not data:  # written on whole arrays, whose rows talweg has to find
        rows = sum(map(np.size, start.values())) + int(rng.integers(1, 4))
        tables = [widened(draw_table(rng, (rows, *shape()))) for _ in range(rng.integers(4))]
        captured += [table.T if rng.random() < 0.2 else table for table in tables]
    weights = None
    if data and rng.random() < 0.3:
        weights = rng.random(rows) * (rng.random(rows) < 0.8)
        weights[rng.integers(rows)] = 1
    given = [*start.values(), *[widened(table)[0] for table in data], *captured]
    with np.errstate(all="ignore"):
        steps = draw_steps(rng, given, rng.integers(2, 14), seed >= 1000)
    return Problem(steps, start, data, captured, weights)
