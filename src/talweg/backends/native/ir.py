"""Writes LLVM IR as text, already optimised enough to skip LLVM's own, slow, passes.

Every instruction is written once, in the outermost loop that has all its operands.
"""

from __future__ import annotations

import itertools
import re
import struct
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from talweg.graph.deadline import building

Operand: TypeAlias = "Value | float"
REALS = ("double", "float")
SUFFIXES = {"double": "f64", "float": "f32"}  # in the names of intrinsics


def _arithmetic(
    real: str, whole: str, reflected: bool = False
) -> Callable[[Value, Operand], Value]:
    def method(self: Value, other: Operand) -> Value:
        operands = (other, self) if reflected else (self, other)
        return self.code.binary(real if self.element in REALS else whole, *operands)

    return method


def _comparison(real: str, whole: str) -> Callable[[Value, Operand], Value]:
    def method(self: Value, other: Operand) -> Value:
        test = f"fcmp {real}" if self.element in REALS else f"icmp {whole}"
        return self.code.binary(test, self, other, "i1")

    return method


@dataclass(eq=False, slots=True)
class Value:
    """A register or a literal. Operators write instructions; a scalar meets a vector as a splat."""

    code: Code
    text: str
    element: str
    lanes: int = 1
    depth: int = 0  # of the loop in which it is computed
    literal: float | None = None

    def __post_init__(self) -> None:
        self.code.values[self.text] = self

    @property
    def type(self) -> str:
        return self.element if self.lanes == 1 else f"<{self.lanes} x {self.element}>"

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    __add__, __radd__ = (_arithmetic("fadd contract", "add", flip) for flip in (False, True))
    __sub__, __rsub__ = (_arithmetic("fsub contract", "sub", flip) for flip in (False, True))
    __mul__, __rmul__ = (_arithmetic("fmul contract", "mul", flip) for flip in (False, True))
    __truediv__, __rtruediv__ = (_arithmetic("fdiv", "sdiv", flip) for flip in (False, True))
    __and__, __or__, __xor__ = (_arithmetic("", name) for name in ("and", "or", "xor"))
    __lshift__, __rshift__ = _arithmetic("", "shl"), _arithmetic("", "ashr")
    __lt__, __le__ = _comparison("olt", "slt"), _comparison("ole", "sle")
    __gt__, __ge__ = _comparison("ogt", "sgt"), _comparison("oge", "sge")
    equals, differs = _comparison("oeq", "eq"), _comparison("une", "ne")

    def __neg__(self) -> Value:
        if self.element not in REALS:
            return 0 - self
        return self.code.write(f"fneg {self}", self.element, self.lanes, self)

    def __invert__(self) -> Value:
        return self ^ -1

    def convert(self, instruction: str, element: str) -> Value:
        if element == self.element:
            return self
        target = Value(self.code, "", element, self.lanes).type
        return self.code.write(f"{instruction} {self} to {target}", element, self.lanes, self)

    def spread(self, lanes: int) -> Value:
        """A scalar in every lane."""
        if self.lanes == lanes:
            return self
        if self.literal is not None:
            return Value(self.code, f"splat ({self})", self.element, lanes, literal=self.literal)
        return self.code.vector([self], lanes).shuffle([0] * lanes)

    def lane(self, position: int) -> Value:
        if self.lanes == 1:
            return self
        return self.code.write(f"extractelement {self}, i32 {position}", self.element, 1, self)

    def shuffle(self, positions: Sequence[int], other: Value | None = None) -> Value:
        """Lanes picked from this vector and, counting on, from `other`."""
        if len(positions) == 1:
            return self.lane(positions[0])
        picks = ", ".join(f"i32 {position}" for position in positions)
        second = other or f"{self.type} poison"
        text = f"shufflevector {self}, {second}, <{len(positions)} x i32> <{picks}>"
        return self.code.write(text, self.element, len(positions), self, other or self)

    def offset(self, size: Value | int) -> Value:
        """This pointer, `size` bytes further on."""
        if isinstance(size, int):
            if not size:
                return self
            size = self.code.constant(size, "i64")
        return self.code.write(f"getelementptr i8, {self}, {size}", "ptr", 1, self, size)


@dataclass
class _Block:
    lines: list[str] = field(default_factory=list)
    known: dict[Hashable, Value] = field(default_factory=dict)


class Code:
    """The body of one function."""

    def __init__(self) -> None:
        self._blocks = [_Block()]  # one for each open loop
        self._numbers = itertools.count()
        self.declarations: set[str] = set()
        self.values: dict[str, Value] = {}  # by their text
        self._settled = (0, 0)

    @property
    def depth(self) -> int:
        return len(self._blocks) - 1

    def text(self) -> str:
        return "\n".join(self._blocks[0].lines)

    def constant(self, number: float, element: str) -> Value:
        if element in REALS:
            with np.errstate(over="ignore"):
                number = float(np.float32(number) if element == "float" else number)
            text = "0x" + struct.pack(">d", number).hex()
        else:
            text = str(bool(number)).lower() if element == "i1" else str(int(number))
        return Value(self, text, element, literal=number)

    def write(self, text: str, element: str, lanes: int, *operands: Value) -> Value:
        """A pure instruction on `operands`."""
        return self._write(text, text, element, lanes, max([x.depth for x in operands]))

    def _write(self, key: Hashable, text: str, element: str, lanes: int, depth: int) -> Value:
        block = self._blocks[depth]
        if (value := block.known.get(key)) is None:
            building.check()
            value = block.known[key] = Value(
                self, f"%v{next(self._numbers)}", element, lanes, depth
            )
            block.lines.append(f"{value.text} = {text}")
        return value

    def do(self, text: str) -> None:
        """An instruction with an effect, just here."""
        self._blocks[-1].lines.append(text)

    def match(self, *operands: Operand, lanes: int = 1) -> list[Value]:
        """The operands with one type."""
        values = [x for x in operands if isinstance(x, Value)]
        lanes, element = max(lanes, *[x.lanes for x in values]), values[0].element
        return [
            (x if isinstance(x, Value) else self.constant(x, element)).spread(lanes)
            for x in operands
        ]

    def binary(self, instruction: str, left: Operand, right: Operand, result: str = "") -> Value:
        a, b = self.match(left, right)
        return self.write(f"{instruction} {a}, {b.text}", result or a.element, a.lanes, a, b)

    def select(self, condition: Value, yes: Operand, no: Operand) -> Value:
        a, b = self.match(yes, no, lanes=condition.lanes)
        test = condition.spread(a.lanes)
        return self.write(f"select {test}, {a}, {b}", a.element, a.lanes, test, a, b)

    def intrinsic(self, name: str, *operands: Operand) -> Value:
        """One of LLVM's functions whose operands and result have one type."""
        values = self.match(*operands)
        first = values[0]
        vector = f"v{first.lanes}" if first.lanes > 1 else ""
        function = f"{first.type} @llvm.{name}.{vector}{SUFFIXES.get(first.element, first.element)}"
        self.declarations.add(f"declare {function}({', '.join([first.type] * len(values))})")
        text = f"call {function}({', '.join(map(str, values))})"
        return self.write(text, first.element, first.lanes, *values)

    def vector(self, scalars: Sequence[Value], lanes: int = 0) -> Value:
        """The scalars as the first lanes of a vector."""
        lanes = lanes or len(scalars)
        if lanes == 1:
            return scalars[0]
        result = Value(self, "poison", scalars[0].element, lanes)
        for position, scalar in enumerate(scalars):
            text = f"insertelement {result}, {scalar}, i32 {position}"
            result = self.write(text, scalar.element, lanes, result, scalar)
        return result

    def settle(self) -> None:
        """Memory may have changed: later loads stay after this point."""
        self._settled = (next(self._numbers), self.depth)

    def load(self, pointer: Value, element: str, lanes: int = 1, fixed: bool = False) -> Value:
        """Memory as it was at the last `settle`, or at any time if it is `fixed`."""
        moment, depth = (0, 0) if fixed else self._settled
        text = f"load {Value(self, '', element, lanes).type}, {pointer}, align 1"
        return self._write((text, moment), text, element, lanes, max(depth, pointer.depth))

    def reload(self, pointer: Value, element: str, lanes: int = 1) -> Value:
        """Memory as it is just here."""
        text = f"load {Value(self, '', element, lanes).type}, {pointer}, align 1"
        return self._write(next(self._numbers), text, element, lanes, self.depth)

    def store(self, value: Value, pointer: Value) -> None:
        self.do(f"store {value}, {pointer}, align 1")

    def zero(self, pointer: Value, size: int) -> None:
        self.declarations.add("declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)")
        self.do(f"call void @llvm.memset.p0.i64({pointer}, i8 0, i64 {size}, i1 false)")

    def prefetch(self, pointer: Value) -> None:
        self.declarations.add("declare void @llvm.prefetch.p0(ptr, i32, i32, i32)")
        self.do(f"call void @llvm.prefetch.p0({pointer}, i32 0, i32 3, i32 1)")

    def unless(self, rare: Value, usual: Value, other: Callable[[], Value]) -> Value:
        """`usual`, or in the lanes where `rare` holds `other()`, which only then is computed."""
        flags = self.write(f"bitcast {rare} to i{rare.lanes}", f"i{rare.lanes}", 1, rare)
        needed, name = flags.differs(0), f"b{next(self._numbers)}"
        self._blocks.append(_Block())
        # A value that lives in the branch keeps all that is computed from it in there too.
        mixed = self.select(rare, other(), usual)
        branch = self._blocks.pop().lines
        self._blocks[-1].lines += [
            f"br label %{name}\n{name}:",
            f"br {needed}, label %{name}.rare, label %{name}.join, !prof !0",
            f"{name}.rare:",
            *branch,
            f"br label %{name}.end\n{name}.end:\nbr label %{name}.join\n{name}.join:",
        ]
        text = f"phi {usual.type} [{usual.text}, %{name}], [{mixed.text}, %{name}.end]"
        return self._write(text, text, usual.element, usual.lanes, self.depth)

    def pinned(self, value: Value) -> Value:
        """`value`, such that nothing computed from it moves out of the present loop or branch."""
        return Value(self, value.text, value.element, value.lanes, self.depth)

    def outline(self, name: str, body: Callable[[Value], None]) -> tuple[list[str], list[Value]]:
        """The lines of `body(integer)`, for another function, and the values that they take from
        this one. The integer has this `name`."""
        self._blocks.append(_Block())
        body(Value(self, name, "i64", 1, self.depth))
        lines = self._blocks.pop().lines
        text = "\n".join(lines)
        own = {name, *re.findall(r"^(%\S+) =", text, re.MULTILINE)}
        used = dict.fromkeys(re.findall(r"%[\w.]+", text))
        return lines, [self.values[x] for x in used if x in self.values and x not in own]

    def loop(
        self,
        start: Value | int,
        stop: Value | int,
        step: int,
        body: Callable[[Value, list[Value]], Sequence[Value]],
        carried: Sequence[Value] = (),
    ) -> list[Value]:
        """`for i in range(start, stop, step): carried = body(i, carried)`; returns `carried`."""
        first, last = (
            x if isinstance(x, Value) else self.constant(x, "i64") for x in (start, stop)
        )
        enters = None if isinstance(start, int) and isinstance(stop, int) else first < last

        def turn(current: list[Value]) -> tuple[list[Value], Value]:
            results = body(current[0], current[1:])
            return [current[0] + step, *results], current[0] + step < last

        return self._cycle(enters, [first, *carried], turn)[1:]

    def repeat(
        self, body: Callable[[list[Value]], list[Value]], carried: Sequence[Value]
    ) -> list[Value]:
        """`while carried[-1]: carried = body(carried)`; returns `carried`."""
        return self._cycle(carried[-1], carried, lambda old: (new := body(old), new[-1]))

    def _cycle(
        self,
        enters: Value | None,
        initial: Sequence[Value],
        turn: Callable[[list[Value]], tuple[list[Value], Value]],
    ) -> list[Value]:
        """`turn` gives the next values, and whether another turn follows.

        Without `enters`, the first turn is sure to be taken.
        """
        name = f"l{next(self._numbers)}"
        self._blocks.append(_Block())
        current = [
            Value(self, f"%{name}.{k}", x.element, x.lanes, self.depth)
            for k, x in enumerate(initial)
        ]
        following, again = turn(current)
        phis = [
            f"phi {old.type} [{old.text}, %{name}], [{new.text}, %{name}.end]"
            for old, new in zip(initial, following, strict=True)
        ]
        lines = self._blocks.pop().lines
        self._blocks[-1].lines += [
            f"br label %{name}\n{name}:",
            f"br {enters}, label %{name}.body, label %{name}.done"
            if enters
            else f"br label %{name}.body",
            f"{name}.body:",
            *[f"{x.text} = {phi}" for x, phi in zip(current, phis, strict=True)],
            *lines,
            f"br label %{name}.end\n{name}.end:",
            f"br {again}, label %{name}.body, label %{name}.done",
            f"{name}.done:",
        ]
        if not enters:
            return [*map(self.pinned, following)]
        return [
            self._write(next(self._numbers), phi, x.element, x.lanes, self.depth)
            for x, phi in zip(initial, phis, strict=True)
        ]
