"""A stand-in means what the real value means, or ends the trace. Verification has no part here."""

# ruff: noqa: E711, E721, SIM210, UP031, UP032
import argparse
import collections
import contextlib
import contextvars
import copy
import dataclasses
import functools
import importlib.util
import io
import itertools
import json
import logging
import math
import numbers
import operator
import queue
import sys
import threading
import types
import warnings
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

from talweg import graph
from talweg.backends.interpreter import evaluate
from talweg.trace import Untraceable, trace

pytestmark = pytest.mark.filterwarnings("ignore:the matrix subclass")
REALS = np.array([-3.0, -1, 0, 0.1, 0.25, 1, 2, 5.5, 7, 800])
CODES = np.array([-1, 0, 1, 2, 3, 4, 9])
SINGLES = np.array([0.1, 0.3, 0.7, 1e20, 16777216, -9999.9, 2.5], np.float32)
COUNTS = pd.Series([50.0, 40, 30, 20, 10], [0, 1, 2, 4, 3])
FRAME = pd.DataFrame({"a": [1.0, 2, 4], "b": [8.0, 16, 32]}, [2, 0, 1])
GROUPED = collections.defaultdict(lambda: 7.0, {0: 1.0, 2: 3.0})
HISTORY = []
NARROW = np.array([0.1, 0.2, 0.3], np.float32)
FLAGS, LOGGER = [True, False, True], logging.getLogger(__name__)
W = np.float64(0.7)


def outcome(function, *arguments):
    try:
        with np.errstate(all="ignore"):
            return float(function(*arguments))
    except (ArithmeticError, LookupError, ValueError):
        return math.nan


def assert_same(function, rows):
    w, x = graph.leaf("w"), graph.leaf("x", rows.shape[1:], graph.Kind.of(rows.dtype))
    traced = trace(function, w, x, dtypes={x: rows.dtype})
    for row in rows:
        nodes = [traced.literal[0], *[check.bad for check in traced.checks]]
        value, *bad = evaluate(nodes, {w: W, x: row} | traced.captured)
        found = math.nan if any(map(np.any, bad)) else float(value)
        np.testing.assert_allclose(found, outcome(function, W, row), 1e-12, err_msg=f"at {row}")


def handled(function, *kinds):
    def cost(w, x):
        try:
            return w * function(x)
        except kinds:
            return -123.0

    return cost


def suppressed(w, x):
    rate = 5.0
    with contextlib.suppress(ZeroDivisionError):
        rate = 1 / float(x)
    return w * rate


def flags_set_on_many_turns(w, x):
    count = 0
    for k in range(12):
        above = True if x > k else False
        even = True if x > 2 * k else False
        count += above + even
    return w * count


def matched(w, x):
    match x:
        case float():
            return w * x
        case _:
            return w


@functools.singledispatch
def dispatched(x):
    return 0.0


dispatched.register(float, lambda x: 2 * x)


def boxed(w, x):
    total = np.array(1.0)
    alias = total
    total += w
    total *= x
    return alias


def changed_in_place(w, x):
    table = np.arange(4.0)
    before = w * table
    np.put(table, [0], 9.0)
    np.add(table, x, table)
    return (before + table).sum()


def shown(w, x):
    message, unused = f"at {w:.3f}", None
    detail = f"row {x}"
    if unused:
        print(detail)
    HISTORY.append(f"cost {w}")
    print(str(x)[:5].ljust(9))
    print(message, str(x), "and " + repr(x), "{:>8}".format(x), "%s" % x)
    LOGGER.debug(f"{w} and %s", x)
    logging.getLogger("other").debug(f"{x}")
    sys.stdout.write(f"{x}\n")
    if x > 100:
        raise ValueError(f"{x} is too large")
    return w * x


def checked_by_a_helper(x):
    if x < 0:
        raise ValueError(f"{x} is negative")
    return x


def series_assigned(w, x):
    series = COUNTS * w
    alias = series
    series[4] = x
    series.iloc[0] = 2 * x
    series[series > 25] = 1.0
    series += 1
    return alias @ np.arange(5.0)


@dataclasses.dataclass
class Scaled:
    rate: float

    def __post_init__(self):
        self.scale = math.exp(-self.rate)

    @property
    def half(self):
        return self.scale / 2

    @half.setter
    def half(self, value):
        self.scale = 2 * value


def through_a_setter(w, x):
    model = Scaled(w)
    model.half += x
    return model.scale


def views(w, x):
    table = np.outer([w, x], np.arange(4.0))
    left, right = np.split(table, 2, axis=1)
    matrix = np.diag(table[0])
    matrix[1, 0] = x
    table[int(x > 1)][0] = 5
    left += 1
    table.flat[3] = np.flipud(table)[0, 1]
    return table.ravel() @ np.arange(8.0) + right.sum() + matrix.sum()


def a_handler_on_each_turn(w, x):
    total = 0
    for shift in range(30):
        try:
            total += math.log(x + shift - 5)
        except ValueError as error:
            total -= isinstance(error, ValueError)
    return total


def objects_changed_on_many_turns(w, x):
    state, last = types.SimpleNamespace(count=0), collections.deque([0.0], 1)
    for k in range(12):
        if x > k:
            state.count += 1
            last.append(k)
    return state.count * w + last[0]


def indexed_by_a_tuple(w, x):
    table = np.outer([w, x], np.arange(1.0, 4))
    columns = table[:, (0, 1)]  # a copy
    columns += 1
    return table.sum()


def converted_selection(w, x):
    values = x * np.array([0.3, 0.7, 1.1])
    return w * np.array(values[values > 1], dtype=int).sum()


def complex_zeros(w, x):
    values = np.zeros(2, complex)
    values[0] = x
    return abs(np.sqrt(values)).sum()


ON_REALS = {
    "indexed by a tuple": indexed_by_a_tuple,
    "a converted selection": converted_selection,
    "both zeros": lambda w, x: np.copysign(x, -0.0) + 3 * np.copysign(x, 0.0),
    "a frozen distribution": lambda w, x: x * stats.norm(2, 3).rvs(4, random_state=0).sum(),
    "views": views,
    "a handler on each turn": a_handler_on_each_turn,
    "objects changed on many turns": objects_changed_on_many_turns,
    "python booleans add": lambda w, x: (float(x) > 1) + (float(x) > 5),
    "numpy booleans or": lambda w, x: (x > 1) + (float(x) > 5),
    "item": lambda w, x: (x.item() > 0) + (x.item() > 1) - (x.item() > 5),
    "tolist": lambda w, x: (np.array([x, 1]).tolist()[0] > 0) + True,
    "math gives python": lambda w, x: (math.fabs(x) > 1) + math.isfinite(x) + (round(x) > 0),
    "any and all": lambda w, x: any([x > 1]) + all(each > 0 for each in (x, w)),
    "allclose": lambda w, x: np.allclose(x, 1) + np.allclose(x, 1, atol=2),
    "merged booleans": flags_set_on_many_turns,
    "is True": lambda w, x: 1.0 * ((float(x) > 1) is True) + 2 * ((x > 1) is True),
    "max with NaN": lambda w, x: max(np.log([2, x, w])) + min(np.sqrt([x, 2, w])),
    "None": lambda w, x: (np.ones(2) * x != None).sum() + (x == "a"),
    "divmod": lambda w, x: sum(divmod(9, x + 0.5)),
    "signed zero": lambda w, x: np.arctan2(0 - x, -1),
    "type": lambda w, x: (type(x) is np.float64) + 2 * (type(float(x)) is float) + (type(x) == int),
    "type's name": lambda w, x: len(type(x).__name__ + x.__class__.__name__),
    "isinstance": lambda w, x: isinstance(x, numbers.Real) + 2 * isinstance(x, Iterable),
    "python's isinstance": lambda w, x: isinstance(float(x), np.floating) + isinstance(int(x), int),
    "hasattr": lambda w, x: hasattr(x, "__len__") + 2 * hasattr(float(x), "shape"),
    "getattr": lambda w, x: getattr(float(x), "size", 5) + getattr(x, "size", 7),
    "isscalar": lambda w, x: np.isscalar(x) + 2 * np.isscalar(np.asarray(x)) + np.iterable(x),
    "arrays without axes": boxed,
    "changes in place": changed_in_place,
    "text that is shown": shown,
    "text of a caught exception": handled(checked_by_a_helper, ValueError),
    "division": handled(lambda x: 1 / float(x) + 3 % float(x - 1), ZeroDivisionError),
    "numpy's division": handled(lambda x: min(1 / x, 9), ZeroDivisionError),
    "suppress": suppressed,
    "log": handled(math.log, ValueError),
    "sqrt and acos": handled(lambda x: math.sqrt(x) + math.acos(x), ValueError),
    "overflow": handled(lambda x: 1 / math.exp(x), OverflowError),
    "the wrong handler": handled(lambda x: min(9, math.exp(x)), ValueError),
    "power": handled(lambda x: float(x) ** -2 + 10.0 ** float(x), ArithmeticError),
    "gamma": handled(math.lgamma, ValueError),
    "int of NaN": handled(lambda x: int(np.sqrt(x)), ValueError),
    "cholesky": handled(lambda x: np.linalg.cholesky([[2, x], [x, 3]])[1, 1], ValueError),
    "singular": handled(lambda x: np.linalg.inv([[1, x], [x, 4]])[1, 1], np.linalg.LinAlgError),
    "empty selection": handled(lambda x: (r := np.arange(3) - x)[r > 0].max(), ValueError),
    "vectorize keeps the first type": lambda w, x: np.vectorize(lambda v: 1 if v < 0 else v)(
        np.array([x, 2.5])
    )[1],
    "labels of a computed series": lambda w, x: (COUNTS * x)[4] + (COUNTS * w).loc[2:4].sum(),
    "positions of one": lambda w, x: (COUNTS * x).iloc[4] + (COUNTS * w)[3:].iat[0],
    "a computed frame": lambda w, x: (
        (FRAME * x).loc[0, "b"] + (FRAME + w).a[2] + (FRAME * x).T[1]["a"]
    ),
    "in a computed series": lambda w, x: (4 in COUNTS * x) + 2 * (50 in COUNTS + x),
    "iterating": lambda w, x: (
        sum(len(name) for name in FRAME * x) + sum(v > 30 for v in COUNTS + x)
    ),
    "spread of a series": lambda w, x: (
        (COUNTS * x).std(axis="index", skipna=True) + np.std(COUNTS * x)
    ),
    "spread of an array": lambda w, x: np.where(x < COUNTS, COUNTS * x, 0).std(),
    "spread of a selection": lambda w, x: (s := COUNTS * w)[s > 8].var(),
    "assignment to a series": series_assigned,
    "a row of a matrix": lambda w, x: (np.matrix([[1, 2], [3, 4]]) * x)[0][0].sum(),
    "a setter": through_a_setter,
    "converted to float32": lambda w, x: w * (np.float32(x) == 0.1) + float(x.astype("float32")),
}
ON_CODES = {
    "labels": lambda w, k: w / COUNTS[k],
    "loc": lambda w, k: COUNTS.loc[k] + COUNTS.at[k] * (COUNTS * w)[k],
    "iloc": lambda w, k: COUNTS.iloc[k],
    "frame": lambda w, k: FRAME.loc[k, "b"] + FRAME.iloc[k, 0] + FRAME.a[k] + FRAME.loc[k]["a"],
    "in a series": lambda w, k: k in COUNTS,
    "in its values": lambda w, k: 10 * k in COUNTS.values,
    "missing label": handled(lambda k: COUNTS[k], KeyError),
    "missing key": handled(lambda k: {0: 2.0, 9: 3.0}[k], KeyError),
    "missing index": handled(lambda k: np.arange(3.0)[k] + FLAGS[k], IndexError),
    "default": lambda w, k: GROUPED[k] + collections.Counter([1, 1, 2])[k],
    "a list of booleans": lambda w, k: FLAGS[k % 3] + FLAGS[(k + 2) % 3],
    "a table of float32": lambda w, k: NARROW[k % 3] == 0.2,
    "integer division": handled(lambda k: 7 // int(k), ZeroDivisionError),
}
ON_SINGLES = {
    "fill value": lambda w, x: (x == 1e20) + 2 * (x == -9999.9) + 4 * (x > 0.1),
    "widened": lambda w, x: (
        (float(x) == 0.1) + 2 * (x == np.float64(0.3)) + (x.astype(float) > 0.1)
    ),
    "products": lambda w, x: np.floor(x * 10) + w * (x + 1 == x),
    "overflow": lambda w, x: np.isinf(x * x),
    "in a tuple": lambda w, x: x in (0.1, 0.7),
    "dtype": lambda w, x: np.finfo(x.dtype).eps + isinstance(x, float),
    "with the parameters": lambda w, x: w * x,
}


@pytest.mark.parametrize(
    ("function", "rows"),
    [
        pytest.param(function, rows, id=name)
        for costs, rows in [(ON_REALS, REALS), (ON_CODES, CODES), (ON_SINGLES, SINGLES)]
        for name, function in costs.items()
    ],
)
def test_it_means_what_python_means(function, rows):
    assert_same(function, rows)


def expressions():
    leaves = st.sampled_from(
        ["x", "float(x)", "int(x)", "True", "2", "0.5", "(x > 1)", "(float(x) > 0)"]
    )
    forms = ["({} + {})", "({} * {})", "({} < {})", "({} == {})", "max({}, {})", "({} or {})"]
    return st.recursive(
        leaves,
        lambda inner: st.builds(str.format, st.sampled_from(forms), inner, inner),
        max_leaves=6,
    )


@given(expressions(), st.sampled_from([REALS[:-1], SINGLES[:3]]))
@settings(derandomize=True, max_examples=200, deadline=None)
def test_any_mix_of_python_and_numpy_numbers(expression, rows):
    try:
        assert_same(eval(f"lambda w, x: {expression}"), rows)
    except Untraceable as error:
        assert "boolean" in str(error)


def raising(w, x):
    try:
        with np.errstate(all="raise"):
            return np.log(x)
    except FloatingPointError:
        return 0.0


def warning(w, x):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            return np.log(x)
        except RuntimeWarning:
            return 0.0


def printed_and_read(w, x):
    print(text := str(x))
    return w * ("9" in text)


def stored_and_read(w, x):
    text = f"[{x}]"
    return w * len(text)


def one_of_two_arrays(w, x):
    low, high = np.zeros(2), np.zeros(2)
    for k in range(12):
        chosen = low if x > k else high
        chosen[0] += w
    return low[0]


def copied_by_ravel(w, x):
    table = np.outer([w, x], [1, 2])
    table.T.ravel()[0] = 9
    return table.sum()


def a_list_by_a_computed_index(w, x):
    lists = [[0.0], [0.0]]
    lists[int(x)][0] = w
    return lists[0][0]


def shown_then_read(w, x):
    text = f"v{x:.1f}"
    print(text)
    LOGGER.debug(text)
    return text == "v1.3"


def read_from_a_log(w, x):
    HISTORY.append(f"v{x:.1f}")
    return HISTORY[-1] == "v1.3"


def read_from_an_exception(w, x):
    def check():
        raise KeyError(f"v{x:.1f}")

    try:
        check()
    except KeyError as error:
        return error.args[0] == "v1.3"


def read_by_a_helper(w, x):
    def info(text):
        return text == "v1.3"

    text = f"v{x:.1f}"
    return info(text)


def read_from_a_closure(w, x):
    text = f"v{x:.1f}"
    return (lambda: text == "v1.3")()


def read_after_unpacking(w, x):
    box = {}
    _, box["text"] = 1, f"v{x:.1f}"
    return box["text"] == "v1.3"


def read_from_a_stream(w, x):
    print(x, file=(stream := io.StringIO()))
    return stream.getvalue() == "1.3\n"


def read_from_redirected_output(w, x):
    with contextlib.redirect_stdout(io.StringIO()) as stream:
        print(x)
    return stream.getvalue() == "1.3\n"


def copied_from_fortran_order(w, x):
    table = np.outer([w, x], [1, 2]).T * 2
    table.reshape(-1)[1] = 9
    return table.sum()


def written_through_einsum(w, x):
    table = np.outer([w, x], [1, 2])
    np.einsum("ii->i", table)[:] += 1
    return table.sum()


COUNTER = itertools.count()
REFUSED = {
    "complex zeros": (complex_zeros, "only real numbers"),
    "shown, then read": (shown_then_read, "text"),
    "read from a log": (read_from_a_log, "text"),
    "read from an exception": (read_from_an_exception, "text"),
    "read by a helper": (read_by_a_helper, "text"),
    "read from a closure": (read_from_a_closure, "text"),
    "read after unpacking": (read_after_unpacking, "text"),
    "read from a stream": (read_from_a_stream, "read it back"),
    "read from redirected output": (read_from_redirected_output, "read it back"),
    "copied from Fortran order": (copied_from_fortran_order, "copied"),
    "written through einsum": (written_through_einsum, "share its elements"),
    "a deep copy": (lambda w, x: copy.deepcopy(Tracker())(w), "deepcopy"),
    "a captured iterator": (lambda w, x: w * next(COUNTER), "state"),
    "unsorted knots": (lambda w, x: np.interp(x, [0, 2, 1], [1, 2, 3]), "not in order"),
    "the first type": (
        lambda w, x: np.apply_along_axis(lambda r: max(r[0], 0), 1, np.array([[w], [x]])).sum(),
        "truncate",
    ),
    "one of two arrays": (one_of_two_arrays, "share its elements"),
    "copied by ravel": (copied_by_ravel, "copied"),
    "a list by a computed index": (a_list_by_a_computed_index, "share its elements"),
    "str": (lambda w, x: str(x).startswith("9"), "text"),
    "joined text": (lambda w, x: len(f"[{x}]"), "text"),
    "stored text": (stored_and_read, "text"),
    "a digit": (lambda w, x: (print(f"{x}"), str(x)[0] == "9")[1], "text"),
    "parsed text": (handled(lambda x: float(f"{x:.1f}"), ValueError), "text"),
    "printed and read": (printed_and_read, "text"),
    "an unknown method": (handled(lambda x: x.is_integer(), AttributeError), "is_integer"),
    "an unknown option": (handled(lambda x: np.exp(x, casting="no"), TypeError), "TypeError"),
    "a key": (handled(lambda x: {1.0: 2}.get(x, 0), TypeError), "dict"),
    "a shift": (handled(lambda x: int(x) << 1, TypeError), "<<"),
    "match": (matched, "pattern"),
    "singledispatch": (lambda w, x: dispatched(x), "dispatched"),
    "json": (lambda w, x: len(json.dumps(x)), "TypeError"),
    "errstate": (raising, "floating-point"),
    "warnings": (warning, "floating-point"),
    "python's round": (lambda w, x: round(float(x), 2), "decimal"),
    "python's invert": (lambda w, x: ~(float(x) > 0), "boolean"),
    "either boolean": (lambda w, x: (max(x, 0.5) > 1) + (float(x) > 0), "boolean"),
    "either type": (lambda w, x: isinstance(max(x, 0.5), np.floating), "type"),
    "a repeated list": (lambda w, x: len([w] * int(x)), "repeated"),
    "a huge integer": (lambda w, x: int(x) % 2**63, "too large"),
    "alignment": (lambda w, x: (COUNTS * x - COUNTS.sort_index()).abs().sum(), "labels"),
    "an aligned product": (lambda w, x: (COUNTS * x).dot(COUNTS.sort_index()), "labels"),
    "pandas' where": (lambda w, x: (COUNTS * x).where(COUNTS > 20, 0).sum(), "where"),
    "a matrix power": (lambda w, x: ((np.matrix(np.ones((2, 2))) * x) ** 2).sum(), "power"),
    "float16": (lambda w, x: w * (np.float16(0.1) * (x > 0) * 3), "float16"),
}


@pytest.mark.parametrize(("function", "cause"), REFUSED.values(), ids=REFUSED)
def test_what_is_not_modelled_is_refused_with_its_line(function, cause):
    with pytest.raises(Untraceable, match=rf"test_stand_ins\.py, line \d+ .*\): .*{cause}"):
        trace(function, graph.leaf("w"), graph.leaf("x"))


def log(message):
    if message:
        LOGGER.info("fit: " + message)


class Reporter:
    logger = LOGGER

    def line(self, x):
        return f"x is {x}"

    def say(self, *parts):
        self.logger.warning(" ".join(parts))


def reporting(w, x):
    log(f"w is {w:.2f}")
    reporter = Reporter()
    reporter.say(reporter.line(x), "so far")
    print(", ".join(f"{each:.1f}" for each in (w, x)), file=sys.stderr)
    print([f"{each:.1f}" for each in (w, x)])
    HISTORY.append({"x": f"{x:.1f}"})
    line = f"{w}" if w > 0 else "none"
    line += " and {:.1f}".format(x)
    if not FLAGS:
        print(line)
    try:
        if x < 0:
            raise ValueError(f"{x} is negative")
    except ValueError as error:
        LOGGER.warning(f"skipped: {error}")
        return 5.0
    return w * x


def reporting_in_a_long_loop(w, x):
    total = 0.0
    for k in range(12):
        message = f"{k}: {x:.1f}"
        if x > k:
            print(message)
            total += w
    return total


def suppressed_beside_errstate(w, x):
    value = 7.0
    with np.errstate(all="ignore"), contextlib.suppress(ZeroDivisionError):
        value = 1 / float(x)
    return value


def identical_by_a_call(w, x):
    return w * operator.is_(float(x) == 0.25, True)


def identical(w, x):
    floor = -1.5
    return 7.0 if max(x, floor) is floor else x


def written_through_reshape(w, x):
    table = np.outer([w, x], [1, 2]) * 2
    table.reshape(-1)[1] = 9
    return table.sum()


@pytest.mark.parametrize(
    "function",
    [
        reporting,
        reporting_in_a_long_loop,
        suppressed_beside_errstate,
        identical,
        identical_by_a_call,
        written_through_reshape,
    ],
)
def test_what_is_close_to_a_refusal_still_traces(function):
    assert_same(function, REALS)
    HISTORY.clear()


def test_the_message_of_an_assertion_traces():
    space = {}  # pytest would rewrite an assertion in this file
    exec('def cost(w, x):\n    assert x < 1000, f"{x} is too large"\n    return w * x', space)
    assert_same(space["cost"], REALS)


@pytest.mark.parametrize("bound", [False, True])
def test_a_captured_coroutine_is_left_alone(bound):
    def sink(seen):
        while True:
            seen.append((yield))

    next(coroutine := sink(seen := []))
    send = coroutine.send
    with pytest.raises(Untraceable, match="state that changes"):
        trace(lambda w: (send if bound else coroutine.send)(w), graph.leaf("w"))
    assert not seen


class History(list):
    pass


class Tracker:
    best = None

    def __call__(self, w):
        type(self).best = self.__class__.best = w
        return w


@pytest.mark.parametrize(
    ("make", "store", "read"),
    [
        (threading.local, lambda box, w: setattr(box, "best", w), vars),
        (argparse.Namespace, lambda box, w: setattr(box, "best", w), vars),
        (lambda: argparse.Namespace(seen=[]), lambda box, w: box.seen.append(w), lambda b: b.seen),
        (queue.Queue, lambda box, w: box.put({"w": w}), queue.Queue.qsize),
        (queue.SimpleQueue, lambda box, w: box.put(w), queue.SimpleQueue.qsize),
        (collections.UserDict, lambda box, w: box.update(best=w), len),
        (collections.Counter, lambda box, w: box.update(calls=1), len),
        (optimize.OptimizeResult, lambda box, w: setattr(box, "x", w), len),
        (History, lambda box, w: box.append(w), len),
        (lambda: collections.deque([[]]), lambda box, w: box[0].append(w), lambda box: box[0]),
        (lambda: contextvars.ContextVar("w"), lambda box, w: box.set(w), lambda box: box.get(None)),
        (Tracker, lambda box, w: box(w), lambda box: Tracker.best is not None),
        (lambda: pd.Series([0.0]), lambda box, w: box.iloc.__setitem__(0, 1.0), pd.Series.sum),
        (lambda: pd.Series([0.0]), lambda box, w: box.replace(0, 1, inplace=True), pd.Series.sum),
        (lambda: np.zeros(2), lambda box, w: np.copyto(box, 1.0), np.sum),
    ],
)
def test_nothing_is_left_in_the_users_objects(make, store, read):
    box = make()
    with contextlib.suppress(Untraceable):
        trace(lambda w: (store(box, w), w)[1], graph.leaf("w"))
    assert not read(box)


def test_nothing_is_written_or_logged(tmp_path, caplog):
    with (tmp_path / "log").open("w") as file:
        trace(lambda w: (file.write(f"{w}"), LOGGER.error("%s", w), w)[-1], graph.leaf("w"))
    assert not (tmp_path / "log").read_text() and not caplog.records


def test_a_file_that_was_edited_after_its_import_is_not_read(tmp_path):
    source = """import numpy as np
def cost(w, x):
    total = 0.0
    for k in range(12):
        if x[k] < {}:
            total += np.square(w - x[k])
    return total
"""

    def imported(name):
        (path := tmp_path / name).write_text(source.format(50))
        spec = importlib.util.spec_from_file_location("model", path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return module.cost

    assert_same(imported("kept.py"), np.full((1, 12), 60.0))
    cost = imported("edited.py")
    (tmp_path / "edited.py").write_text(source.format(90))
    with pytest.raises(Untraceable, match="paths"):
        assert_same(cost, np.full((1, 12), 60.0))
