"""SciPy's integrators and root finders, with their own signatures and results.

An option that only tunes SciPy's method is accepted, and has no effect on ours.
"""

import functools
import importlib
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from talweg import graph
from talweg.graph import Kind, Node, Shape, routines
from talweg.graph import elementwise as e
from talweg.trace import indexing
from talweg.trace.array import apply, call, wrap
from talweg.trace.conversions import holds_symbolic, unwrap
from talweg.trace.flavours import PYTHON
from talweg.trace.precision import is_fixed
from talweg.trace.recording import EVERY, active, refuse
from talweg.trace.rules import lift
from talweg.trace.solvers import ode, quadrature, roots
from talweg.trace.solvers.callback import Callback, traced

_USUAL = 1.49012e-8  # the tolerance of SciPy's Fortran solvers
_SMOOTH = 1e-10  # our own for differential equations, so that the cost is smooth far below `tol`
_TIGHTEST = 1e-13
_EXPLICIT, _IMPLICIT = ("RK45", "RK23", "DOP853"), ("LSODA", "BDF", "Radau")
_MOST_IMPLICIT = 200  # equations, beyond which a stiff problem takes too many steps, and is NaN
_REACH = 4  # times the way to our root, within which another search may end at another
_WORK = 300  # calls of the user's function, in one of SciPy's solver

OVERRIDES: dict[tuple[str, str], Callable[..., Any]] = {}


class _Constant(Exception):
    """Nothing in the call depends on the parameters or a row, so SciPy itself can make it."""


@functools.cache
def _names(function: Callable[..., Any]) -> list[str]:
    return [*inspect.signature(function).parameters]


def _is_on(option: Any) -> bool:
    return option is not None and not (np.isscalar(option) and option == 0)


def _solver(module: str, names: str, ignored: str = "") -> Callable[[Any], Any]:
    """Register a behaviour, which gets the options that it names. Any other is refused, unless it
    is `ignored` or switched off."""

    def register(behaviour: Callable[..., Any]) -> Any:
        def called(name: str, /, *arguments: Any, **options: Any) -> Any:
            recording, real = active.get(), getattr(importlib.import_module(module), name)
            named = dict(zip(_names(real), arguments, strict=False), **options)
            own = {k: named.pop(k) for k in _names(behaviour) if k in named}
            others = [k for k, v in named.items() if k not in ignored.split() and _is_on(unwrap(v))]
            earlier, budget = recording.failure, recording.budget
            try:
                result = behaviour(**own)
            except _Constant:
                recording.failure, recording.budget = earlier, 10**9
                result, recording.budget = apply(real, None, *arguments, **options), budget
                return result
            if others:
                refuse(f"{name} does not trace with {others[0]}=", "Leave that option out")
            recording.work += _WORK * (budget - recording.budget)
            return result

        for name in names.split():
            OVERRIDES[module, name] = functools.partial(called, name)
        return behaviour

    return register


def _real(value: Any) -> Node:
    return e.cast(lift(unwrap(value)), Kind.REAL)


def _number(value: Any) -> Node:
    return graph.reshape(_real(value), ())


def _vector(value: Any) -> Node:
    node = _real(value)
    return graph.reshape(node, (node.size,))


def _callback(function: Any, args: Any, given: list[Any], *shapes: Shape) -> Callback:
    """Its value has the shape of its last argument."""
    args = args if isinstance(args, tuple) else (args,)
    found = traced(lambda *values: function(*values, *args), *shapes, roots=[function, args])
    if found.is_constant() and not holds_symbolic(given):
        raise _Constant
    return Callback(found.leaves, graph.reshape(found.value, shapes[-1]))


def _tolerated(*tolerances: Any) -> None:
    """The function's own values are only as good as this."""
    recording = active.get()
    recording.accuracy = max(recording.accuracy, *[float(np.max(unwrap(x))) for x in tolerances])


def _check_jumps(name: str, function: Callback, moving: list[Node]) -> None:
    if function.jumps(moving):
        cause = f"the function given to {name} jumps at a place that moves with the parameters"
        refuse(cause, "Solve each side of the jump apart, or smooth it with expit")


def _continuous(result: Node) -> Node:
    """To a solver around this one, the steps of our search are no jumps."""
    recording = active.get()
    if recording.turns.depth:
        recording.seams |= {*graph.walk([result], recording.results)}.difference(recording.results)
    return result


def _integrator(
    name: str, slope: Callback, first: Node, rtol: Any, atol: Any, longest: Any, is_implicit: bool
) -> Callable[[Node], Node]:
    _tolerated(rtol, atol)
    loosest = max(float(np.min(unwrap(rtol))), _TIGHTEST)
    relative = max(min(loosest / 100, _SMOOTH), _TIGHTEST)
    absolute = lift(np.asarray(unwrap(atol)) * (relative / loosest) + np.finfo(np.float32).tiny)
    stiff = is_implicit and first.size <= _MOST_IMPLICIT
    problem = ode.Problem(slope, relative, absolute, _number(longest), stiff)

    def solve(times: Node) -> Node:
        time, state = slope.leaves
        _check_jumps(name, slope, [state] if is_fixed(times) else [time, state])
        return _continuous(ode.solution(problem, first, times))

    return solve


@_solver(
    "scipy.integrate",
    "odeint",
    "col_deriv ml mu tcrit h0 hmin mxstep mxhnil mxordn mxords printmessg",
)
def _odeint(
    func: Any,
    y0: Any,
    t: Any,
    args: Any = (),
    Dfun: Any = None,
    rtol: Any = None,
    atol: Any = None,
    hmax: Any = 0.0,
    tfirst: bool = False,
) -> Any:
    def swapped(t: Any, y: Any, *rest: Any) -> Any:
        return func(y, t, *rest)

    first = _vector(y0)
    slope = _callback(func if tfirst else swapped, args, [y0, t], (), first.shape)
    rtol, atol = (_USUAL if each is None else each for each in (rtol, atol))
    return wrap(_integrator("odeint", slope, first, rtol, atol, hmax or math.inf, True)(_vector(t)))


@_solver("scipy.integrate", "solve_ivp", "first_step jac jac_sparsity lband uband min_step")
def _solve_ivp(
    fun: Any,
    t_span: Any,
    y0: Any,
    method: str = "RK45",
    t_eval: Any = None,
    dense_output: bool = False,
    args: Any = None,
    rtol: Any = 1e-3,
    atol: Any = 1e-6,
    max_step: Any = math.inf,
) -> Any:
    first, (start, stop) = _vector(y0), map(_number, t_span)
    args = () if args is None else tuple(args)
    slope = _callback(fun, args, [y0, t_span, t_eval], (), first.shape)
    method = getattr(unwrap(method), "__name__", method)
    if method not in _EXPLICIT + _IMPLICIT:
        refuse(f"solve_ivp does not trace with the method {method}", "Use one of SciPy's own")
    integrate = _integrator("solve_ivp", slope, first, rtol, atol, max_step, method in _IMPLICIT)

    def at(times: Node) -> Node:
        states = integrate(graph.concatenate([graph.reshape(start, (1,)), times]))
        return graph.transpose(lift(indexing.read(states, slice(1, None))), (1, 0))

    def dense(t: Any) -> Any:
        times = _vector(t)
        order = routines.argsort(e.absolute(times - start))
        in_order = at(graph.gather(times, order))
        states = indexing.read(in_order, (slice(None), routines.argsort(order)))
        return wrap(graph.reshape(lift(states), first.shape + _real(t).shape))

    y = at(graph.reshape(stop, (1,)) if t_eval is None else _vector(t_eval))
    success = _success(y)
    status = success - 1  # SciPy's is 0, or −1 after a failure
    if t_eval is None:
        states, times = _LastOnly(wrap(y)), _LastOnly(wrap(graph.reshape(stop, (1,))))
    else:
        states, times = wrap(y), call(np.array, t_eval, float)
    sol = dense if dense_output else None
    return _Result(
        "solve_ivp", y=states, t=times, sol=sol, success=success, status=status, message="<traced>"
    )


def _success(solution: Node) -> Any:
    return wrap(~graph.max_(e.isnan(solution)), PYTHON)


class _Result:
    """SciPy's result, with the fields that a trace has."""

    def __init__(self, solver: str, **fields: Any) -> None:
        self._solver = solver
        vars(self).update(fields)

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        refuse(f"the result of {self._solver} has no {name} in a trace", "Do without it")


class _LastOnly:
    """Values at times that the solver chooses, of which only the last means anything."""

    def __init__(self, last: Any) -> None:
        self._last = last

    def __getitem__(self, key: Any) -> Any:
        parts = indexing.as_tuple(key)
        if len(parts) < self._last.ndim:
            return _LastOnly(self._last[key])
        if type(parts[-1]) is not int or parts[-1] != -1:
            self.__getattr__("")
        return self._last[key]

    def __getattr__(self, name: str) -> Any:
        refuse("the times that solve_ivp chooses are its own", "Give t_eval=, or use the last")


@_solver("scipy.integrate", "quad", "limit maxp1 limlst")
def _quad(
    func: Any,
    a: Any,
    b: Any,
    args: Any = (),
    epsabs: float = _USUAL,
    epsrel: float = _USUAL,
    points: Any = None,
) -> Any:
    function = _callback(func, args, [a, b], ())
    _tolerated(epsabs, epsrel)
    ends = [_number(a), _number(b)]
    _check_jumps("quad", function, [] if all(map(is_fixed, ends)) else [*function.leaves])
    return wrap((_continuous(_integral(function, a, b, points)), 0.0), PYTHON)


def _integral(function: Callback, a: Any, b: Any, points: Any) -> Node:
    ends = _number(a), _number(b)
    if points is not None:
        return quadrature.in_pieces(function, *ends, _vector(points))
    signs = [0.0 if holds_symbolic(x) or np.isfinite(x) else math.copysign(1, x) for x in (a, b)]
    if not any(signs):
        return quadrature.integral(function, *ends, False)
    middle = graph.constant(0.0) if all(signs) else ends[signs.index(0)]
    left, right = (
        quadrature.integral(function, middle, graph.constant(x), True) if x else 0.0 for x in signs
    )
    return lift(right - left)


def _root(root: Node, error: type[Exception]) -> Node:
    active.get().raise_if(e.isnan(root), error)
    active.get().watch(root)
    return _continuous(root)


def _watch_rivals(function: Callback, a: Node, b: Node, is_hard: Node | bool = False) -> None:
    """In a row with several roots between `a` and `b`, SciPy may find another than ours. Where the
    search `is_hard`, it may find none."""
    if (recording := active.get()).has_rows and not recording.turns.depth:
        recording.watch(roots.are_several(function, a, b) | is_hard, EVERY)


def _from_start(function: Callback, start: Node, is_system: bool) -> Node:
    root, was_damped = roots.from_start(function, start, is_system)
    reach = _REACH * e.absolute(root - start)
    _watch_rivals(function, start - reach, start + reach, was_damped)
    return root


@_solver("scipy.optimize", "brentq brenth bisect ridder toms748", "maxiter disp k")
def _bracketed(
    f: Any, a: Any, b: Any, args: Any = (), xtol: float = 2e-12, rtol: float = 1e-15
) -> Any:
    function = _callback(f, args, [a, b], ())
    _tolerated(xtol, rtol)
    ends = _number(a), _number(b)
    _watch_rivals(function, *ends)
    return wrap(_root(roots.bracketed(function, *ends), ValueError), PYTHON)


@_solver("scipy.optimize", "newton", "maxiter fprime2 x1 disp")
def _newton(
    func: Any, x0: Any, fprime: Any = None, args: Any = (), tol: float = _USUAL, rtol: float = 0.0
) -> Any:
    start = _real(x0)
    function = _callback(func, args, [x0], start.shape)
    _tolerated(tol, rtol)
    return wrap(_root(_from_start(function, start, is_system=False), RuntimeError))


@_solver("scipy.optimize", "root_scalar", "method fprime2 x1 maxiter options")
def _root_scalar(
    f: Any,
    args: Any = (),
    bracket: Any = None,
    fprime: Any = None,
    x0: Any = None,
    xtol: Any = None,
    rtol: Any = None,
) -> Any:
    if fprime is True:
        refuse("root_scalar does not trace with fprime=True", "Return only the value")
    options = args, xtol or _USUAL, rtol or 0.0
    root = _newton(f, x0, None, *options) if bracket is None else _bracketed(f, *bracket, *options)
    return _Result("root_scalar", root=root, converged=wrap(~e.isnan(unwrap(root)), PYTHON))


@_solver("scipy.optimize", "fsolve", "col_deriv maxfev band epsfcn factor diag")
def _fsolve(func: Any, x0: Any, args: Any = (), fprime: Any = None, xtol: float = _USUAL) -> Any:
    start = _vector(x0)
    function = _callback(func, args, [x0], start.shape)
    _tolerated(xtol)
    root = _from_start(function, start, is_system=True)
    active.get().watch(root)
    return wrap(_continuous(root))


@_solver("scipy.optimize", "root", "options")
def _root_of_system(
    fun: Any, x0: Any, args: Any = (), method: str = "hybr", jac: Any = None, tol: Any = None
) -> Any:
    function = (lambda *values: fun(*values)[0]) if jac is True else fun
    x = _fsolve(function, x0, args, xtol=tol or (_USUAL if method in ("hybr", "lm") else 1e-5))
    return _Result("root", x=x, success=_success(unwrap(x)), message="<traced>")
