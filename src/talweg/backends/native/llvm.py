"""All that needs LLVM: turning a kernel's IR into an object file, and loading one on any system.

Callers hold `linking.lock`, or for compiling `linking.compiling()`.
"""

from ctypes import string_at
from functools import cache
from typing import Any, NamedTuple

from llvmlite import binding

from talweg.backends.loop import Loop
from talweg.backends.native import linking
from talweg.backends.native.kernel import Source
from talweg.backends.native.tiling import Machine

# Instructions without a branch. LLVM's second scheduling takes quadratic time in them, for no gain.
_LONG_BLOCK = 2000


class Processor(NamedTuple):
    triple: str
    name: str
    features: str

    def machine(self, loop: Loop) -> Machine:
        features = self.features.split(",")
        size = 64 if "+avx512f" in features else 32 if "+avx" in features else 16
        many = size == 64 or not self.triple.startswith("x86")
        return Machine(size // loop.real.itemsize, 32 if many else 16)

    def target(self, level: int = 2) -> Any:
        model = {"reloc": "pic", "codemodel": "small"} if linking.SUITS_HOST else {}
        target = binding.Target.from_triple(self.triple)
        return target.create_target_machine(self.name, self.features, opt=level, jit=True, **model)


@cache
def host() -> Processor:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    try:
        features = binding.get_host_cpu_features().flatten()
    except RuntimeError:  # on some systems LLVM knows the features only by the processor's name
        features = ""
    return Processor(binding.get_process_triple(), binding.get_host_cpu_name(), features)


def module(source: Source, context: Any) -> Any:
    parsed = binding.parse_assembly(
        f"define void @kernel(ptr %arguments) #0 {{\n{source.text}\nret void\n}}\n"
        f"{source.declarations}\n"
        'attributes #0 = { nounwind "prefer-vector-width"="512" "min-legal-vector-width"="512" }\n'
        '!0 = !{!"branch_weights", i32 1, i32 1000}\n',
        context,
    )
    parsed.verify()
    return parsed


def object_file(source: Source) -> bytes:
    longest = max(block.count("\n") for block in source.text.split(":\n"))
    with (
        binding.create_context() as context,  # a shared one would keep every constant for ever
        module(source, context) as parsed,
        host().target(1 if longest > _LONG_BLOCK else 2) as target,
    ):
        parsed.triple, parsed.data_layout = host().triple, str(target.target_data)
        return _emit(target, parsed)


def _emit(target: Any, parsed: Any) -> bytes:
    """As `target.emit_object`, but outside llvmlite's one lock, so that two threads can compile.

    LLVM allows that where each has a context and a target machine of its own.
    """
    library = binding.ffi.lib
    if not (emit := getattr(library.LLVMPY_TargetMachineEmitToMemory, "_cfn", None)):
        return target.emit_object(parsed)
    with binding.ffi.OutputString() as error:
        if not (file := emit(target, parsed, True, error)):
            raise RuntimeError(str(error))
    try:
        return string_at(library.LLVMPY_GetBufferStart(file), library.LLVMPY_GetBufferSize(file))
    finally:
        library.LLVMPY_DisposeMemoryBuffer(file)


class Loaded:
    """An object file's kernel. This owns the engine, whose end is the end of the code."""

    def __init__(self, file: bytes, symbols: tuple[str, ...]) -> None:
        for symbol in symbols:
            binding.add_symbol(symbol, linking.address(symbol))
        self._engine = binding.create_mcjit_compiler(binding.parse_assembly(""), host().target())
        self._engine.add_object_file(binding.ObjectFileRef.from_data(file))
        self._engine.finalize_object()
        self._function = linking.FUNCTION(self._engine.get_function_address("kernel"))

    def __call__(self, arguments: int) -> None:
        self._function(arguments)

    def __del__(self, lock: Any = linking.lock) -> None:
        with lock:
            if engine := vars(self).get("_engine"):
                engine.close()
