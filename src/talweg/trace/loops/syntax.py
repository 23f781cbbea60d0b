"""Gives each loop in a function's source a second copy of its body: a function for one turn.

    def turn(item):                        # with the loop's variables as nonlocals
        x = item; body                     # where `continue`, `break` and `return` give a code
    loop = FOR(items, turn, ...)
    for x in loop: body                    # as written, for the turns that are not lifted
    else:
        if loop.left_by(3): return value   # one for each `return`, now that the variables are set
        if loop.left_by(0): else clause

`while` is the same with a test, and a comprehension is a loop that appends.
"""

import ast
import copy
from typing import Any

from talweg.trace.control_flow.blocks import (
    BOUND_TO_SCOPE,
    SCOPES,
    Cutter,
    assigned,
    nested_function,
    within,
)

FOR, WHILE, COLLECTED, ITERABLE, LISTED = (
    f"_talweg_{x}" for x in ("for", "while", "collected", "iterable", "listed")
)
GOES_ON, ENDS, BREAKS, FIRST_RETURN = range(4)  # what a turn does

_WRAPPING = {"range", "zip", "enumerate", "reversed", "map"}
FINITE = {"itertuples", "iterrows", "product", "combinations", "pairwise", "ndindex"}
_SUMS = {"sum", "fsum"}
_EXHAUSTING = {*_SUMS, "max", "min", "any", "all", "list", "fromiter"}


def _name(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _lambda(body: ast.expr, *names: str) -> ast.Lambda:
    return ast.Lambda(ast.arguments([], [*map(ast.arg, names)], None, [], [], None, []), body)


def _callee(node: ast.AST) -> str | None:
    function = node.func if isinstance(node, ast.Call) else None
    return getattr(function, "id", None) or getattr(function, "attr", None)


def _opened(node: Any) -> ast.expr:
    """An iterable whose `zip`, `enumerate` and their like can be seen into."""
    if _callee(node) not in _WRAPPING | FINITE:
        return node
    arguments = [ast.Constant(_callee(node)), node.func, *map(_opened, node.args)]
    return ast.copy_location(ast.Call(_name(ITERABLE), arguments, node.keywords), node)


class _Exits(ast.NodeTransformer):
    """Turns the ways out of a loop's body into codes, and keeps what each `return` gives."""

    def __init__(self) -> None:
        self.values: list[ast.expr | None] = []
        self._depth = 0

    def visit(self, node: Any) -> Any:
        if isinstance(node, SCOPES):
            return node
        if isinstance(node, ast.For | ast.While):
            self._depth += 1
            node.body = [*map(self.visit, node.body)]
            self._depth -= 1
            node.orelse = [*map(self.visit, node.orelse)]
            return node
        if isinstance(node, ast.Return):
            self.values.append(node.value)
            code = FIRST_RETURN + len(self.values) - 1
        elif isinstance(node, ast.Break | ast.Continue) and not self._depth:
            code = BREAKS if isinstance(node, ast.Break) else GOES_ON
        else:
            return self.generic_visit(node)
        return ast.copy_location(ast.Return(ast.Constant(code)), node)


class Lifter(Cutter):
    def _in_turn(self, nodes: list[Any]) -> list[Any]:
        """A copy whose branches are cut into blocks, as a turn may have many."""
        outer, self.cuts = self.cuts, True
        holder = ast.Module(copy.deepcopy(nodes), [])
        self.generic_visit(holder)
        self.cuts = outer
        return holder.body

    def visit_For(self, node: ast.For | ast.While) -> Any:
        if self.globals is None or (isinstance(node, ast.While) and not _is_plain(node.test)):
            return self.generic_visit(node)
        is_for = isinstance(node, ast.For)
        taking = (
            [ast.Assign([node.target], _name("_talweg_item"))] if isinstance(node, ast.For) else []
        )
        exits, own = _Exits(), assigned([node])
        body = self._in_turn([*[ast.copy_location(x, node) for x in taking], *node.body])
        body = [*map(exits.visit, body), ast.Return(ast.Constant(GOES_ON))]
        turn = nested_function("_talweg_turn", body, node, "_talweg_item", self.globals)
        # A value that no turn can change needs no state from the turn that returns it.
        own |= self.variables
        plain = [
            FIRST_RETURN + k
            for k, value in enumerate(exits.values)
            if not any(
                getattr(each, "id", None) in own for each in within([value] if value else [], ())
            )
        ]
        if isinstance(node, ast.For):
            node.iter = _opened(node.iter)
            super().visit_For(node)
            source = node.iter
        else:
            self.generic_visit(node)
            source = _lambda(node.test)
        name = f"_talweg_loop_{node.lineno}_{node.col_offset}"
        arguments = [source, _name("_talweg_turn"), ast.Constant(tuple(plain))]  # type: ignore[arg-type]
        start = ast.Assign(
            [ast.Name(name, ast.Store())], ast.Call(_name(FOR if is_for else WHILE), arguments, [])
        )

        def after(code: int, statements: list[ast.stmt]) -> ast.stmt:
            left_by = ast.Attribute(_name(name), "left_by", ast.Load())
            return ast.If(ast.Call(left_by, [ast.Constant(code)], []), statements, [])

        ending = [after(FIRST_RETURN + k, [ast.Return(x)]) for k, x in enumerate(exits.values)]
        ending += [after(GOES_ON, node.orelse)] if node.orelse else []
        target = getattr(node, "target", ast.Name("_talweg_once", ast.Store()))
        loop = ast.For(target, _name(name), node.body, ending)
        return [*turn, ast.copy_location(start, node), ast.copy_location(loop, node)]

    visit_While = visit_For

    def visit_Call(self, node: ast.Call) -> ast.AST:
        terms = node.args[0] if node.args and _callee(node) in _EXHAUSTING else None
        if isinstance(terms, ast.Call) and getattr(terms.func, "id", "") == "map":
            terms = _as_generator(terms)
        if not isinstance(terms, ast.ListComp | ast.GeneratorExp) or not _is_plain(terms):
            return super().visit_Call(node)
        adds = _callee(node) in _SUMS and len(node.args) == 1 and not node.keywords
        element = _as_sum(terms, node) if adds else _of_item(terms)
        if adds and self.cuts:
            self.zero_what_is_left_out(terms)
        node.args[0] = ast.Constant(None)
        self.generic_visit(node)
        node.args[0] = self._collected(terms, element, adds)
        if _callee(node) == "list" and len(node.args) == 1 and not node.keywords:
            node.func, node.args = _name(LISTED), [node.func, *node.args]
        return node

    def visit_ListComp(self, node: ast.ListComp) -> ast.AST:
        return (
            self._collected(node, _of_item(node)) if _is_plain(node) else self.generic_visit(node)
        )

    def _collected(
        self, node: ast.ListComp | ast.GeneratorExp, element: ast.ListComp, adds: bool = False
    ) -> ast.expr:
        """`element` gives the elements for one item, as a list."""
        outer, self.cuts = self.cuts, True
        self.generic_visit(element)
        self.cuts = outer
        first = node.generators[0]
        items, first.iter = self.visit(_opened(first.iter)), _name("_talweg_items")
        whole = _lambda(self.generic_visit(node), "_talweg_items")  # type: ignore[arg-type]
        call = ast.Call(
            _name(COLLECTED),
            [items, _lambda(element, "_talweg_item"), whole, ast.Constant(adds)],
            [],
        )
        return ast.copy_location(call, node)


def _is_plain(node: ast.AST) -> bool:
    return not any(isinstance(each, BOUND_TO_SCOPE) for each in ast.walk(node))


def _as_generator(source: ast.expr) -> ast.GeneratorExp:
    loop = ast.comprehension(ast.Name("_talweg_each", ast.Store()), source, [], 0)
    return ast.copy_location(ast.GeneratorExp(_name("_talweg_each"), [loop]), source)


def _of_item(node: ast.ListComp | ast.GeneratorExp) -> ast.ListComp:
    """A copy of a comprehension that runs over one item."""
    node = copy.deepcopy(node)
    node.generators[0].iter = ast.Tuple([_name("_talweg_item")], ast.Load())
    return ast.copy_location(ast.ListComp(node.elt, node.generators), node)


def _as_sum(node: ast.ListComp | ast.GeneratorExp, call: ast.Call) -> ast.ListComp:
    """The same for the terms of a sum, with just one for the item: its own sum, or zero."""
    one = _of_item(node)
    if inner := one.generators[1:]:
        one.elt = ast.Call(copy.deepcopy(call.func), [ast.ListComp(one.elt, inner)], [])
        one.generators = one.generators[:1]
    Cutter.zero_what_is_left_out(one)
    return ast.fix_missing_locations(one)
