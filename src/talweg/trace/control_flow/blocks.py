"""Cuts a function into blocks, so that each can merge its own paths.

An `if` in a loop of n turns makes 2ⁿ paths through the function, but only two through each turn.
So where there are too many, each `if`, `try`, loop body and function body becomes a nested
function, and is handed to `MERGED`. What is subscripted goes through `KEYED`, for computed indices.
"""

import ast
from collections.abc import Collection, Iterator, Sequence
from typing import Any

MERGED, KEYED = "_talweg_merged", "_talweg_keyed"
SUMS = {"sum", "fsum"}
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
# These mean something else in a nested function.
_BOUND_TO_SCOPE = (
    ast.Yield, ast.YieldFrom, ast.NamedExpr, ast.Match, ast.ClassDef, ast.AsyncFunctionDef,
)  # fmt: skip


def within(nodes: Sequence[ast.AST], closed: tuple[type, ...] = SCOPES) -> Iterator[ast.AST]:
    """The nodes and all that they hold, without entering those of the `closed` kinds."""
    stack: list[ast.AST] = list(nodes)
    while stack:
        yield (node := stack.pop())
        if not isinstance(node, closed):
            stack.extend(ast.iter_child_nodes(node))


def _has(nodes: list[ast.stmt], *kinds: type, closed: tuple[type, ...] = SCOPES) -> bool:
    return any(isinstance(node, kinds) for node in within(nodes, closed))


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def lambda_(body: ast.expr, *names: str) -> ast.Lambda:
    return ast.Lambda(ast.arguments([], [*map(ast.arg, names)], None, [], [], None, []), body)


def callee(node: ast.AST) -> str | None:
    """The last name of the function, if `node` is a call."""
    function = node.func if isinstance(node, ast.Call) else None
    return getattr(function, "id", None) or getattr(function, "attr", None)


def can_nest(node: ast.AST) -> bool:
    """Whether an expression means the same inside a lambda."""
    return not any(isinstance(each, _BOUND_TO_SCOPE) for each in ast.walk(node))


def _jumps_out(nodes: list[ast.stmt], *jumps: type) -> bool:
    """Whether a `return`, or one of the `jumps` of an enclosing loop, leaves these statements."""
    return _has(nodes, ast.Return) or _has(nodes, *jumps, closed=(*SCOPES, ast.For, ast.While))


def assigned(body: list[ast.stmt]) -> set[str]:
    names = set()
    for node in within(body, SCOPES + _COMPREHENSIONS):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.ExceptHandler) and node.name:
            names.add(node.name)
        elif isinstance(node, ast.FunctionDef | ast.alias):
            names.add(getattr(node, "asname", None) or node.name.partition(".")[0])
    return {name for name in names if not name.startswith("_talweg_")}


def _is_bound_to_scope(body: list[ast.stmt]) -> bool:
    """An assignment expression is like any other, unless it reaches out of a comprehension."""
    others = [kind for kind in _BOUND_TO_SCOPE if kind is not ast.NamedExpr]
    comprehensions: Any = [x for x in within(body) if isinstance(x, _COMPREHENSIONS)]
    return _has(body, *others) or _has(comprehensions, ast.NamedExpr)


def _spell_out_super(function: ast.FunctionDef) -> None:
    """Without arguments, `super` would take those of the nested function."""
    if not (arguments := [*function.args.posonlyargs, *function.args.args]):
        return
    for call in within(function.body):
        if isinstance(call, ast.Call) and getattr(call.func, "id", "") == "super":
            call.args = call.args or [load("__class__"), load(arguments[0].arg)]


def nested_function(
    name: str,
    body: list[ast.stmt],
    place: ast.AST,
    argument: str = "",
    shared: Collection[str] = (),
) -> list[ast.stmt]:
    """Statements that define a function. What it assigns stays in the enclosing one, or in the
    module if it is `shared`."""
    listed = ", ".join(sorted(assigned(body).difference(shared)) or ["_talweg_nothing"])
    source = f"if False: {listed}, = ()\ndef {name}({argument}):\n    nonlocal {listed}"
    source += "".join(f"; global {each}" for each in sorted(shared))
    statements = ast.parse(source).body
    for node in within(statements, ()):
        ast.copy_location(node, place)
    statements[1].body += body  # type: ignore[attr-defined]
    return statements


def _block(body: list[ast.stmt], ending: str = "") -> list[ast.stmt]:
    """Statements that run `body` as a block."""
    call = ast.parse(f"{ending}{MERGED}(_talweg_block)").body
    for node in within(call, ()):
        ast.copy_location(node, body[0])
    return nested_function("_talweg_block", body, body[0]) + call


class Cutter(ast.NodeTransformer):
    """Only what lies inside a function is cut, innermost first."""

    def __init__(self, cuts: bool) -> None:
        self.cuts = cuts
        self.variables: set[str] = set()  # of the function
        self.globals: set[str] | None = None  # that it declares; None if nothing can be nested

    def _can_cut(self, body: list[ast.stmt]) -> bool:
        return self.cuts and self.globals is not None and self.globals.isdisjoint(assigned(body))

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        inside, outer = list(within(node.body)), (self.globals, self.variables)
        branches = _has(node.body, ast.If, ast.Try)
        _spell_out_super(node)
        statements = [each for each in inside if isinstance(each, ast.Global | ast.Nonlocal)]
        declared = {name for x in statements if isinstance(x, ast.Global) for name in x.names}
        self.globals = None if _is_bound_to_scope(node.body) else declared
        arguments = {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
        self.variables = assigned(node.body) | arguments
        self.generic_visit(node)
        if branches and self.cuts and self.globals is not None and not statements:
            node.body = _block(node.body, "return ")
        self.globals, self.variables = outer
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        """An annotated name cannot be nonlocal."""
        self.generic_visit(node)
        if self.globals is None:
            return node
        return ast.copy_location(
            ast.Assign([node.target], node.value) if node.value else ast.Pass(), node
        )

    def visit_Call(self, node: ast.Call) -> ast.AST:
        terms = node.args[0] if callee(node) in SUMS and len(node.args) == 1 else None
        if self.cuts and isinstance(terms, ast.ListComp | ast.GeneratorExp):
            self.zero_what_is_left_out(terms)
        return self.generic_visit(node)

    @staticmethod
    def zero_what_is_left_out(terms: ast.ListComp | ast.GeneratorExp) -> None:
        """In a sum, a term that a comprehension leaves out is a term of zero."""
        while tests := terms.generators[-1].ifs:
            terms.elt = ast.copy_location(ast.IfExp(tests.pop(), terms.elt, ast.Constant(0)), terms)

    def visit_If(self, node: ast.If | ast.Try) -> ast.AST | list[ast.stmt]:
        self.generic_visit(node)
        stays = self._can_cut([node]) and not _jumps_out([node], ast.Break, ast.Continue)
        return _block([node]) if stays else node

    visit_Try = visit_If

    def visit_For(self, node: ast.For) -> ast.AST:
        self.generic_visit(node)
        body = node.body
        if (
            self._can_cut(body)
            and _jumps_out(body, ast.Continue)
            and not _jumps_out(body, ast.Break)
        ):
            once = ast.For(ast.Name("_talweg_once", ast.Store()), ast.Constant("1"), node.body, [])
            node.body = _block([ast.copy_location(once, node)])  # where `continue` ends the block
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        if self.cuts and not isinstance(node.ctx, ast.Del):
            node.value = ast.Call(load(KEYED), [node.value], [])
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        if self.cuts and isinstance(node.ops[-1], ast.In | ast.NotIn):
            node.comparators[-1] = ast.Call(load(KEYED), node.comparators[-1:], [])
        return node

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        self.generic_visit(node)
        if not (self.cuts and can_nest(node)):
            return node
        return ast.copy_location(ast.Call(load(MERGED), [lambda_(node)], []), node)
