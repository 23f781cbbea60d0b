"""Turns a kernel's IR into machine code, and keeps the most recently used."""

import ctypes
from functools import cache, lru_cache
from typing import Any, NamedTuple

from llvmlite import binding as llvm

from talweg.backends.loop import Loop
from talweg.backends.native.kernel import Kernel, Writer
from talweg.backends.native.rows import Layout
from talweg.backends.native.tiling import Machine
from talweg.graph.node import fork_safe_lock

_lock = fork_safe_lock()  # around every call into LLVM


class Processor(NamedTuple):
    triple: str
    name: str
    features: str

    def machine(self, loop: Loop) -> Machine:
        features = self.features.split(",")
        size = 64 if "+avx512f" in features else 32 if "+avx" in features else 16
        many = size == 64 or not self.triple.startswith("x86")
        return Machine(size // loop.real.itemsize, 32 if many else 16)

    def target(self) -> Any:
        target = llvm.Target.from_triple(self.triple)
        return target.create_target_machine(self.name, self.features, opt=2, jit=True)


@cache
def host() -> Processor:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # on some systems LLVM knows the features only by the processor's name
        features = ""
    return Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


@cache
def is_allowed() -> bool:
    """Whether the system grants executable memory. Without it, calling a kernel would crash."""
    with _lock:
        try:
            llvm.check_jit_execution()
        except OSError:
            return False
    return True


def module(kernel: Kernel, context: Any) -> Any:
    parsed = llvm.parse_assembly(
        f"define void @kernel(ptr %arguments) #0 {{\n{kernel.text}\nret void\n}}\n"
        f"{kernel.declarations}\n"
        'attributes #0 = { nounwind "prefer-vector-width"="512" "min-legal-vector-width"="512" }\n'
        '!0 = !{!"branch_weights", i32 1, i32 1000}\n',
        context,
    )
    parsed.verify()
    return parsed


class _MachineCode:
    """Owns the engine, whose end is the end of the code."""

    def __init__(self, kernel: Kernel) -> None:
        self._context = llvm.create_context()  # a shared one would keep every constant for ever
        self._engine = llvm.create_mcjit_compiler(module(kernel, self._context), host().target())
        self._engine.finalize_object()
        address = self._engine.get_function_address("kernel")
        self._function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address)  # releases the GIL

    def __call__(self, arguments: int) -> None:
        self._function(arguments)

    def __del__(self, lock: Any = _lock) -> None:
        with lock:
            for owned in (vars(self).get("_engine"), self._context):  # in this order
                if owned:
                    owned.close()


@lru_cache(maxsize=64)
def compiled(loop: Loop, tables: tuple[tuple[Layout, ...], ...], ordered: bool) -> Kernel | None:
    """None if the loop holds something that only the interpreter can do."""
    if not is_allowed():  # a Dask worker may differ from the process that made the plan
        return None
    with _lock:
        try:
            kernel = Writer(loop, tables, ordered, host().machine(loop)).kernel
        except NotImplementedError:
            return None
        kernel.function = _MachineCode(kernel)
    return kernel
