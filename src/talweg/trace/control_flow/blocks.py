"""Cuts a function into blocks, so that each can merge its own paths.

An `if` in a loop of n turns makes 2ⁿ paths through the function, but only two through each turn.
So where there are too many, each `if`, `try`, loop body and function body becomes a nested
function, and is handed to `MERGED`. What is subscripted goes through `KEYED`, for computed indices.
The source is only compiled: the clone is what runs.
"""

import __future__

import ast
import functools
import linecache
from collections.abc import Iterator
from types import CodeType

MERGED, KEYED = "_talweg_merged", "_talweg_keyed"
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
# These mean something else in a nested function.
_BOUND_TO_SCOPE = (
    ast.Yield, ast.YieldFrom, ast.NamedExpr, ast.Match, ast.ClassDef, ast.AsyncFunctionDef,
)  # fmt: skip


@functools.lru_cache(maxsize=64)
def in_blocks(code: CodeType, file: str) -> CodeType:
    """`code` cut into blocks, or as it is unless a source is found that compiles to just it."""
    linecache.checkcache(file)
    flags = code.co_flags & __future__.annotations.compiler_flag

    def compiled(tree: ast.Module) -> Iterator[CodeType]:
        return _nested(compile(tree, file, "exec", flags, dont_inherit=True))

    try:
        whole = ast.parse("".join(linecache.getlines(file)))
        later = [each for each in whole.body if (each.end_lineno or 0) >= code.co_firstlineno]
        tree = ast.Module(later[:1], [])
        # A notebook compiles each statement alone. In a file, the imports bear on the bytecode.
        if code not in compiled(tree) and code not in compiled(whole):
            return code
    except SyntaxError:
        return code
    cut = ast.fix_missing_locations(_Cutter().visit(tree))
    found = [each for each in compiled(cut) if _signature(each) == _signature(code)]
    return found[0] if len(found) == 1 else code


def _nested(code: CodeType) -> Iterator[CodeType]:
    for each in code.co_consts:
        if type(each) is CodeType:
            yield each
            yield from _nested(each)


def _signature(code: CodeType) -> tuple[object, ...]:
    arguments = code.co_varnames[: code.co_argcount]
    return code.co_name, code.co_firstlineno, code.co_freevars, arguments


def _within(nodes: list[ast.stmt], closed: tuple[type, ...] = _SCOPES) -> Iterator[ast.AST]:
    """The nodes and all that they hold, without entering those of the `closed` kinds."""
    stack: list[ast.AST] = list(nodes)
    while stack:
        yield (node := stack.pop())
        if not isinstance(node, closed):
            stack.extend(ast.iter_child_nodes(node))


def _has(nodes: list[ast.stmt], *kinds: type, closed: tuple[type, ...] = _SCOPES) -> bool:
    return any(isinstance(node, kinds) for node in _within(nodes, closed))


def _leaves(nodes: list[ast.stmt], *jumps: type) -> bool:
    """Whether a `return`, or one of the `jumps` of an enclosing loop, leaves these statements."""
    return _has(nodes, ast.Return) or _has(nodes, *jumps, closed=(*_SCOPES, ast.For, ast.While))


def _assigned(body: list[ast.stmt]) -> set[str]:
    names = set()
    for node in _within(body, _SCOPES + _COMPREHENSIONS):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.ExceptHandler) and node.name:
            names.add(node.name)
        elif isinstance(node, ast.FunctionDef | ast.alias):
            names.add(getattr(node, "asname", None) or node.name.partition(".")[0])
    return names - {"_talweg_block"}


def _block(body: list[ast.stmt], ending: str = "") -> list[ast.stmt]:
    """Statements that run `body` as a block. What it assigns stays in the enclosing function."""
    listed = ", ".join(sorted(_assigned(body)) or ["_talweg_nothing"])
    statements = ast.parse(
        f"if False: {listed}, = ()\n"
        f"def _talweg_block():\n    nonlocal {listed}\n"
        f"{ending}{MERGED}(_talweg_block)"
    ).body
    for node in _within(statements, ()):
        ast.copy_location(node, body[0])
    statements[1].body += body  # type: ignore[attr-defined]
    return statements


class _Cutter(ast.NodeTransformer):
    """Only what lies inside a function is cut, innermost first."""

    _declared: set[str] | None = None  # global and nonlocal names; None where nothing is cut

    def _can_cut(self, body: list[ast.stmt]) -> bool:
        return self._declared is not None and self._declared.isdisjoint(_assigned(body))

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        inside, outer = list(_within(node.body)), self._declared
        branches = _has(node.body, ast.If, ast.Try)
        uses_super = any(getattr(each, "id", "") == "super" for each in inside)
        statements = [each for each in inside if isinstance(each, ast.Global | ast.Nonlocal)]
        declared = {name for each in statements for name in each.names}
        self._declared = None if uses_super or _has(node.body, *_BOUND_TO_SCOPE) else declared
        self.generic_visit(node)
        if branches and self._declared == set():
            node.body = _block(node.body, "return ")
        self._declared = outer
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        """An annotated name cannot be nonlocal."""
        self.generic_visit(node)
        if self._declared is None:
            return node
        return ast.copy_location(
            ast.Assign([node.target], node.value) if node.value else ast.Pass(), node
        )

    def visit_Call(self, node: ast.Call) -> ast.AST:
        """In a sum, a term that a comprehension leaves out is a term of zero."""
        name = getattr(node.func, "id", None) or getattr(node.func, "attr", None)
        terms = node.args[0] if name in ("sum", "fsum") and len(node.args) == 1 else None
        if isinstance(terms, ast.ListComp | ast.GeneratorExp):
            while tests := terms.generators[-1].ifs:
                terms.elt = ast.copy_location(
                    ast.IfExp(tests.pop(), terms.elt, ast.Constant(0)), terms
                )
        return self.generic_visit(node)

    def visit_If(self, node: ast.If | ast.Try) -> ast.AST | list[ast.stmt]:
        self.generic_visit(node)
        stays = self._can_cut([node]) and not _leaves([node], ast.Break, ast.Continue)
        return _block([node]) if stays else node

    visit_Try = visit_If

    def visit_For(self, node: ast.For) -> ast.AST:
        self.generic_visit(node)
        body = node.body
        if self._can_cut(body) and _leaves(body, ast.Continue) and not _leaves(body, ast.Break):
            once = ast.For(ast.Name("_talweg_once", ast.Store()), ast.Constant("1"), node.body, [])
            node.body = _block([ast.copy_location(once, node)])  # where `continue` ends the block
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Del):
            node.value = ast.Call(ast.Name(KEYED, ast.Load()), [node.value], [])
        return node

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        self.generic_visit(node)
        if any(isinstance(each, _BOUND_TO_SCOPE) for each in ast.walk(node)):
            return node
        block = ast.Lambda(ast.arguments([], [], None, [], [], None, []), node)
        return ast.copy_location(ast.Call(ast.Name(MERGED, ast.Load()), [block], []), node)
