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
    SCOPES,
    SUMS,
    Cutter,
    assigned,
    callee,
    can_nest,
    lambda_,
    load,
    nested_function,
)

FOR, WHILE, COLLECTED = "_talweg_for", "_talweg_while", "_talweg_collected"
ITERABLE, LISTED = "_talweg_iterable", "_talweg_listed"
GOES_ON, ENDS, BREAKS, FIRST_RETURN = range(4)  # what a turn does

_WRAPPING = {"range", "zip", "enumerate", "reversed", "map"}
FINITE = {"itertuples", "iterrows", "product", "combinations", "pairwise", "ndindex"}
_EXHAUSTING = {*SUMS, "max", "min", "any", "all", "list", "fromiter"}


def _deferred(node: Any) -> ast.expr:
    """An iterable whose `zip`, `enumerate` and their like can be seen into."""
    if callee(node) not in _WRAPPING | FINITE:
        return node
    arguments = [ast.Constant(callee(node)), node.func, *map(_deferred, node.args)]
    return ast.copy_location(ast.Call(load(ITERABLE), arguments, node.keywords), node)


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
        if self.globals is None or (isinstance(node, ast.While) and not can_nest(node.test)):
            return self.generic_visit(node)
        exits, own = _Exits(), assigned([node]) | self.variables
        body = node.body
        if isinstance(node, ast.For):
            body = [ast.copy_location(ast.Assign([node.target], load("_talweg_item")), node), *body]
        body = [*map(exits.visit, self._in_turn(body)), ast.Return(ast.Constant(GOES_ON))]
        turn = nested_function("_talweg_turn", body, node, "_talweg_item", self.globals)
        # A value that no turn can change needs no state from the turn that returns it.
        invariant: Any = tuple(
            FIRST_RETURN + k for k, value in enumerate(exits.values) if not _reads(value, own)
        )
        if isinstance(node, ast.For):
            node.iter = _deferred(node.iter)
            super().visit_For(node)
            maker, source = FOR, node.iter
        else:
            self.generic_visit(node)
            maker, source = WHILE, lambda_(node.test)
        name = f"_talweg_loop_{node.lineno}_{node.col_offset}"
        call = ast.Call(load(maker), [source, load("_talweg_turn"), ast.Constant(invariant)], [])
        start = ast.Assign([ast.Name(name, ast.Store())], call)

        def after(code: int, statements: list[ast.stmt]) -> ast.stmt:
            left_by = ast.Attribute(load(name), "left_by", ast.Load())
            return ast.If(ast.Call(left_by, [ast.Constant(code)], []), statements, [])

        ending = [after(FIRST_RETURN + k, [ast.Return(x)]) for k, x in enumerate(exits.values)]
        ending += [after(GOES_ON, node.orelse)] if node.orelse else []
        target = getattr(node, "target", ast.Name("_talweg_once", ast.Store()))
        loop = ast.For(target, load(name), node.body, ending)
        return [*turn, ast.copy_location(start, node), ast.copy_location(loop, node)]

    visit_While = visit_For

    def visit_Call(self, node: ast.Call) -> ast.AST:
        terms = node.args[0] if node.args and callee(node) in _EXHAUSTING else None
        if isinstance(terms, ast.Call) and getattr(terms.func, "id", "") == "map":
            terms = _as_generator(terms)
        if not isinstance(terms, ast.ListComp | ast.GeneratorExp) or not can_nest(terms):
            return super().visit_Call(node)
        adds = callee(node) in SUMS and len(node.args) == 1 and not node.keywords
        element = _as_sum(terms, node) if adds else _of_item(terms)
        if adds and self.cuts:
            self.zero_what_is_left_out(terms)
        node.args[0] = ast.Constant(None)
        self.generic_visit(node)
        node.args[0] = self._collected(terms, element, adds)
        if callee(node) == "list" and len(node.args) == 1 and not node.keywords:
            node.func, node.args = load(LISTED), [node.func, *node.args]
        return node

    def visit_ListComp(self, node: ast.ListComp) -> ast.AST:
        return self._collected(node, _of_item(node)) if can_nest(node) else self.generic_visit(node)

    def _collected(
        self, node: ast.ListComp | ast.GeneratorExp, element: ast.ListComp, adds: bool = False
    ) -> ast.expr:
        """`element` gives the elements for one item, as a list."""
        outer, self.cuts = self.cuts, True
        self.generic_visit(element)
        self.cuts = outer
        first = node.generators[0]
        items, first.iter = self.visit(_deferred(first.iter)), load("_talweg_items")
        whole = lambda_(self.generic_visit(node), "_talweg_items")  # type: ignore[arg-type]
        arguments = [items, lambda_(element, "_talweg_item"), whole, ast.Constant(adds)]
        return ast.copy_location(ast.Call(load(COLLECTED), arguments, []), node)


def _reads(value: ast.expr | None, names: set[str]) -> bool:
    return value is not None and any(getattr(x, "id", None) in names for x in ast.walk(value))


def _as_generator(source: ast.expr) -> ast.GeneratorExp:
    loop = ast.comprehension(ast.Name("_talweg_each", ast.Store()), source, [], 0)
    return ast.copy_location(ast.GeneratorExp(load("_talweg_each"), [loop]), source)


def _of_item(node: ast.ListComp | ast.GeneratorExp) -> ast.ListComp:
    """A copy of a comprehension that runs over one item."""
    node = copy.deepcopy(node)
    node.generators[0].iter = ast.Tuple([load("_talweg_item")], ast.Load())
    return ast.copy_location(ast.ListComp(node.elt, node.generators), node)


def _as_sum(node: ast.ListComp | ast.GeneratorExp, call: ast.Call) -> ast.ListComp:
    """The same for the terms of a sum, with just one for the item: its own sum, or zero."""
    one = _of_item(node)
    if inner := one.generators[1:]:
        one.elt = ast.Call(copy.deepcopy(call.func), [ast.ListComp(one.elt, inner)], [])
        one.generators = one.generators[:1]
    Cutter.zero_what_is_left_out(one)
    return ast.fix_missing_locations(one)
