"""Computed values as text. They have none, so their placeholder may be shown, but never read."""

import sys
from typing import Any, NoReturn

from talweg.trace.control_flow.bytecode import only_reports
from talweg.trace.recording import active, is_ours, refusal, refuse

_CAUSE = "a computed value is turned into text, and not only to be printed"
_ADVICE = "Compute with the number itself"


def _refuse(*arguments: Any) -> NoReturn:
    refuse(_CAUSE, _ADVICE)


class Placeholder(str):
    """It can be joined to other text, cut and padded, and no more."""

    __slots__ = ()

    def _laid_out(self, *arguments: Any) -> "Placeholder":
        return self


_READING = "eq ne lt le gt ge hash len iter contains"
for _name in [f"__{each}__" for each in _READING.split()] + [n for n in dir(str) if n[0] != "_"]:
    setattr(Placeholder, _name, _refuse)
for _name in ("__getitem__", "ljust", "rjust", "center", "strip", "replace"):
    setattr(Placeholder, _name, Placeholder._laid_out)


def placeholder() -> str:
    """Unless it is shown, or can only be, the trace is refused when it ends."""
    recording, frame = active.get(None), sys._getframe(1)
    while frame.f_back and is_ours(frame.f_globals.get("__name__")):
        frame = frame.f_back
    if recording is None or only_reports(frame):
        return "<traced>"
    mark = f"<traced at {frame.f_code.co_name}:{frame.f_lineno}:{frame.f_lasti}>"
    recording.texts.setdefault(mark, refusal(_CAUSE, _ADVICE))
    return Placeholder(mark)


def show(*arguments: Any, **options: Any) -> None:
    """Takes the place of `print`, a logger's methods and their like, and writes nothing."""
    texts = active.get().texts
    for each in (*arguments, *options.values()):
        if issubclass(type(each), BaseException):
            show(*each.args)
        elif issubclass(type(each), str):
            texts.update({mark: None for mark in texts if str.__contains__(each, mark)})
