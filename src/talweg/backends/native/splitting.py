"""Lets several threads share the large nests of a step.

Such a nest becomes a function of one part: a range of blocks along an axis that it does not
reduce. Every result is then computed by the same instructions whoever takes its part, so the
number of threads changes no bit.

The thread that runs the kernel leads. It posts the function on a *board*, the start of the scratch
memory, and claims parts from the first on. Helpers claim them from the last, so each core meets
the same data in every step. They may come and go at any time: the leader waits only for parts that
were claimed.
"""

import os
from collections.abc import Callable, Mapping
from typing import Any

from talweg import graph
from talweg.backends.native.arguments import CLOSED
from talweg.backends.native.ir import Code, Value
from talweg.backends.native.linking import PREFIX
from talweg.backends.native.schedule import Nest, is_pointwise
from talweg.backends.native.tiling import Machine, Part, Tiling, instructions
from talweg.graph import Node

_LEAST = 40_000  # instructions in a nest, below which moving its arrays between cores eats the gain
_LEAST_PART = 8_000  # and in a part, which takes a few hundred to claim
_MOST_PARTS = 64
_STINT = 400  # parts after which a helper returns, to see whether it had a core to itself

# The board's first word is three numbers of 16 bits: the parts, and the claims from either end.
# A claim holds if it leaves no more claims than parts. Until its part is done, the post stays.
# The function and its frame follow. The count of parts done has a cache line of its own.
_RUNTIME = f"""
declare i32 @{PREFIX}sched_yield()

define internal i64 @claim(ptr %board, i64 %end) #0 {{
  %function.at = getelementptr i8, ptr %board, i64 8
  %frame.at = getelementptr i8, ptr %board, i64 16
  %done.at = getelementptr i8, ptr %board, i64 64
  %seen = load atomic i64, ptr %board monotonic, align 8
  %worth = call i1 @is_open(i64 %seen)
  br i1 %worth, label %try, label %none
try:
  %one = shl i64 1, %end
  %word = atomicrmw add ptr %board, i64 %one acquire
  %holds = call i1 @is_open(i64 %word)
  br i1 %holds, label %work, label %none
work:
  %shifted = lshr i64 %word, %end
  %before = and i64 %shifted, 65535
  %parts = lshr i64 %word, 32
  %left = sub i64 %parts, %before
  %backwards = sub i64 %left, 1
  %leads = icmp eq i64 %end, 0
  %part = select i1 %leads, i64 %before, i64 %backwards
  %function = load ptr, ptr %function.at
  %frame = load ptr, ptr %frame.at
  call void %function(ptr %frame, i64 %part)
  %done = atomicrmw add ptr %done.at, i64 1 release
  ret i64 1
none:
  ret i64 0
}}

define internal i1 @is_open(i64 %word) #0 {{
  %first = and i64 %word, 65535
  %shifted = lshr i64 %word, 16
  %last = and i64 %shifted, 65535
  %claims = add i64 %first, %last
  %parts = lshr i64 %word, 32
  %open = icmp ult i64 %claims, %parts
  ret i1 %open
}}

; Claims parts until the word at %goal.at is %goal, or it has had %most. Idling yields the core.
define internal void @work(ptr %board, i64 %end, ptr %goal.at, i64 %goal, i64 %most) #0 {{
entry:
  br label %turn
turn:
  %idle = phi i64 [0, %entry], [%next, %look]
  %had = phi i64 [0, %entry], [%has, %look]
  %worked = call i64 @claim(ptr %board, i64 %end)
  %has = add i64 %had, %worked
  %busy = icmp ne i64 %worked, 0
  %longer = add i64 %idle, 1
  %next = select i1 %busy, i64 0, i64 %longer
  %tired = icmp ugt i64 %next, 4000
  br i1 %tired, label %yield, label %look
yield:
  %ignored = call i32 @{PREFIX}sched_yield()
  br label %look
look:
  %now = load atomic i64, ptr %goal.at acquire, align 8
  %reached = icmp eq i64 %now, %goal
  %enough = icmp eq i64 %has, %most
  %ends = or i1 %reached, %enough
  br i1 %ends, label %out, label %turn
out:
  ret void
}}

define internal void @post(ptr %board, ptr %function, ptr %frame, i64 %parts) #0 {{
  %function.at = getelementptr i8, ptr %board, i64 8
  %frame.at = getelementptr i8, ptr %board, i64 16
  %done.at = getelementptr i8, ptr %board, i64 64
  store ptr %function, ptr %function.at
  store ptr %frame, ptr %frame.at
  store atomic i64 0, ptr %done.at monotonic, align 8
  %word = shl i64 %parts, 32
  store atomic i64 %word, ptr %board release, align 8
  call void @work(ptr %board, i64 0, ptr %done.at, i64 %parts, i64 -1)
  ret void
}}
"""

# A helper calls the kernel with a negative number of steps, and then the board.
_ENTRANCE = f"""
%steps = load i64, ptr %arguments
%helps = icmp slt i64 %steps, 0
br i1 %helps, label %help, label %lead
help:
%board.at = getelementptr i8, ptr %arguments, i64 8
%board = load ptr, ptr %board.at
%closed.at = getelementptr i8, ptr %board, i64 {CLOSED}
call void @work(ptr %board, i64 16, ptr %closed.at, i64 1, i64 {_STINT})
ret void
lead:
"""


class Splitter:
    """Writes the nests of one kernel, whose `board` is None if they are to stay whole."""

    def __init__(self, code: Code, machine: Machine, board: Value | None) -> None:
        self._code, self._machine = code, machine
        self._board = board if hasattr(os, "sched_yield") else None
        self._frames: list[str] = []
        self.shared = 0.0  # the instructions of the nests that were split

    def prologue(self) -> str:
        """What the kernel must begin with."""
        return "\n".join(self._frames) + _ENTRANCE if self._frames else ""

    def write(
        self, nest: Nest, tiling: Tiling, arrays: Mapping[Node, Any], sweep: Callable[[Tiling], Any]
    ) -> None:
        """`sweep` writes the nest's loops, or the part of them that its tiling names."""
        blocks = {
            axis: length // tiling.step(axis)
            for axis, length in enumerate(nest.domain)
            if self._board and axis not in nest.reduced and _writes_apart(nest)
        }
        work = instructions(nest, tiling.axis, self._machine, arrays) if blocks else 0
        if work < _LEAST or max(blocks.values()) < 2:
            sweep(tiling)
            return
        wanted = min(int(work // _LEAST_PART), _MOST_PARTS)
        # Parts of an outer axis lie together in memory, and those of the vectors' axis do not.
        axis = max(blocks, key=lambda axis: (min(blocks[axis], wanted), axis != tiling.axis, -axis))
        parts, step = min(blocks[axis], wanted), tiling.step(axis)

        def body(part: Value) -> None:
            start, stop = (k * blocks[axis] / parts * step for k in (part, part + 1))
            sweep(tiling._replace(part=Part(axis, start, stop, part.equals(parts - 1))))

        self._post(body, parts)
        self.shared += work

    def _post(self, body: Callable[[Value], None], parts: int) -> None:
        """Make a function of `body`, which finds in a frame the values that it has from outside."""
        code, name = self._code, f"nest{len(self._frames)}"
        lines, captured = code.outline("%part", body)
        frame = "{" + ", ".join(value.type for value in captured) + "}"
        self._frames.append(f"%{name} = alloca {frame}")
        loads = []
        for k, value in enumerate(captured):
            place = f"%{name}.{k} = getelementptr {frame}, ptr %{name}, i32 0, i32 {k}"
            code.do(f"{place}\nstore {value}, ptr %{name}.{k}")
            loads += [place, f"{value.text} = load {value.type}, ptr %{name}.{k}"]
        code.do(f"call void @post({self._board}, ptr @{name}, ptr %{name}, i64 {parts})")
        head = f"define internal void @{name}(ptr %{name}, i64 %part) #0 {{"
        code.declarations |= {_RUNTIME, "\n".join([head, *loads, *lines, "ret void\n}"])}


def _writes_apart(nest: Nest) -> bool:
    """Whether iterations along the axes that are not reduced write different elements."""
    plain = (graph.contract, graph.sum_, graph.max_)
    return all(is_pointwise(task.node) or task.node.operation in plain for task in nest.tasks)
