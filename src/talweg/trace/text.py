"""Computed values as text. They have none, so a placeholder is given, if all its uses are output.

Once it is part of an f-string, nothing can tell the placeholder from real text. So its uses are
found in the bytecode: through expressions, local variables, helpers, returns and exceptions.
"""

import collections
import io
import sys
import traceback
from collections.abc import Mapping
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any, NoReturn

from talweg.trace.control_flow import uses
from talweg.trace.control_flow.bytecode import is_guarded
from talweg.trace.control_flow.uses import Use
from talweg.trace.recording import active, is_library, is_ours, refuse

_JOINING = ("format", "join")
_SEEING_EXCEPTIONS = {"exc_info", "format_exc"}


def _refuse(*arguments: Any) -> NoReturn:
    cause = "a computed value is turned into text, and not only to be printed"
    refuse(cause, "Compute with the number itself")


def placeholder() -> str:
    if active.get(None):
        stack = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
        modules = [frame.f_globals.get("__name__") for frame in stack]
        end = modules.index("talweg.trace.tracing")
        pairs = zip(stack[:end], modules, strict=False)
        frames = [frame for frame, name in pairs if not is_ours(name) and not is_library(name)]
        if not _Flow(frames).returns_to(0):
            _refuse()
    return "<traced>"


def show(*arguments: Any, **options: Any) -> None:
    """Takes the place of `print`, a logger's methods and their like, and writes nothing."""
    stream = options.get("file") or options.get("stream") or sys.stdout
    stream = getattr(stream, "_real", stream)
    if not isinstance(stream, io.TextIOWrapper) and stream not in active.get().terminals:
        refuse("text is printed where the cost can read it back", "Print to the screen or a file")


class Unreadable:
    """Takes the place of a line in a `Log`."""

    __eq__ = __ne__ = __hash__ = __bool__ = __len__ = __iter__ = __contains__ = _refuse
    __str__ = __repr__ = __format__ = __getitem__ = __getattr__ = _refuse


class Log(list[Any]):
    """A list that can be given text. From then on, what is appended cannot be read back."""

    takes_text = False

    def append(self, item: Any) -> None:
        super().append(Unreadable() if self.takes_text else item)


class _Flow:
    """Each method tells whether all uses of some text are output. `frames` are the user's, from
    the innermost, and a `depth` counts in them."""

    def __init__(self, frames: list[FrameType]) -> None:
        self._frames = frames
        self._seen: set[tuple[CodeType, str]] = set()

    def _names(self, depth: int) -> Mapping[str, Any]:
        frame = self._frames[depth]
        return collections.ChainMap(frame.f_locals, frame.f_globals, frame.f_builtins)

    def returns_to(self, depth: int) -> bool:
        if depth >= len(self._frames):
            return False
        frame = self._frames[depth]
        return self._value(frame.f_code, frame.f_lasti, self._names(depth), depth)

    def _value(
        self, code: CodeType, offset: int, names: Mapping[str, Any], depth: int | None
    ) -> bool:
        """The text is that of the instruction at `offset`. A helper not yet called has no depth."""
        for use, detail in uses.of_value(code, offset):
            if use is Use.STORED:
                return all(self._variable(code, name, names, depth) for name in detail)
            if use is Use.RETURNED:
                return depth is not None and self.returns_to(depth + 1)
            if use is Use.RAISED:
                return depth is not None and all(map(self._caught, range(depth, len(self._frames))))
            callee = _look_up(detail, names)
            joins = type(getattr(callee, "__self__", None)) is str and callee.__name__ in _JOINING
            if not (joins or callee is str):
                return self._argument(callee)
        return False

    def _variable(
        self, code: CodeType, name: str, names: Mapping[str, Any], depth: int | None
    ) -> bool:
        if (code, name) in self._seen:
            return True
        self._seen.add((code, name))
        codes = [code]
        if name in code.co_cellvars + code.co_freevars:
            codes = uses.sharing(dict.fromkeys(active.get().codes), name)
            if not any(name in each.co_cellvars for each in codes):  # it outlives the call
                return False
        return all(
            self._value(each, offset, names, depth if each is code else None)
            for each in codes
            for offset in uses.readers(each, name)
        )

    def _argument(self, callee: Any) -> bool:
        owner, is_method = None, type(callee) is MethodType
        if is_method:
            owner, callee = callee.__self__, callee.__func__
        if callee is Log.append:
            owner.takes_text = True  # type: ignore[union-attr]
        if callee is Log.append or callee is show:
            return True
        if type(callee) is not FunctionType or type(callee.__globals__) is dict:  # not a clone
            return False
        code = callee.__code__
        parameters, own = uses.parameters(code), dict.fromkeys(code.co_varnames)
        if is_method and parameters:
            own[parameters[0]], parameters = owner, parameters[1:]
        names = collections.ChainMap(own, callee.__globals__, self._frames[0].f_builtins)
        return all(self._variable(code, name, names, None) for name in parameters)

    def _caught(self, depth: int) -> bool:
        frame = self._frames[depth]
        code = frame.f_code
        return not is_guarded(frame) or (
            _SEEING_EXCEPTIONS.isdisjoint(code.co_names)
            and all(
                self._variable(code, name, self._names(depth), depth) for name in uses.caught(code)
            )
        )


def _look_up(path: tuple[Any, ...], names: Mapping[str, Any]) -> Any:
    """What a dotted name refers to now, or None."""
    try:
        found: Any = "" if path[0] is uses.TEXT else names[path[0]]
        for attribute in path[1:]:
            if attribute is not uses.CALLED:
                found = getattr(found, attribute)
            elif getattr(found, "__name__", "") == "getLogger":
                found = found()
            else:
                return None
    except (LookupError, AttributeError):
        return None
    return found
