"""Compiles the kernels to an object file: `python -m edge.compiler.objects TARGET > kernels.o`.

The host and the firmware builds both come from here. It needs a process of its own, because Numba
reads its settings once, at import.
"""

from __future__ import annotations

import ctypes
import os
import re
import sys
from typing import Any

import llvmlite.binding as llvm

from edge.compiler.targets import TARGET_VARIABLE, Target, find_target
from edge.native import abi

_LLVM_OPTIONS = (
    "--unroll-runtime=false",  # hot loops are already wide, and often run only a few times
    "--lower-interleaved-accesses=false",  # small ARM cores run ld2 slower than a load and unzip
)


def _c_wrapper(name: str, kernel_name: str, argument_types: list[str]) -> str:
    """A C function around Numba's calling convention, whose status is always success here.

    Numba's own `cfunc` wrapper reports exceptions through Python's API, which a TV lacks.
    """
    arguments = ", ".join(f"{kind} %a{index}" for index, kind in enumerate(argument_types))
    return f"""
        define i32 @{name}({arguments}) {{
          %result = alloca i32
          %exception = alloca ptr
          call i32 @"{kernel_name}"(ptr %result, ptr %exception, {arguments})
          %value = load i32, ptr %result
          ret i32 %value
        }}"""


def _entry_modules(target_name: str) -> list[str]:
    """Unoptimised LLVM IR for each entry point, under its C name."""
    # IR that was already optimised for the host compiles to twice the size elsewhere.
    for name in [name for name in os.environ if name.startswith("NUMBA_")]:
        del os.environ[name]
    os.environ.update(NUMBA_OPT="0", NUMBA_LOOP_VECTORIZE="0", NUMBA_SLP_VECTORIZE="0")
    os.environ[TARGET_VARIABLE] = target_name
    import numba

    from edge.kernels import equalizer, stream, tagger
    from edge.kernels.simd import int8, memory

    known_types = {
        ctypes.c_void_p: (numba.types.CPointer(numba.int8), "ptr"),
        ctypes.c_int32: (numba.int32, "i32"),
        ctypes.c_float: (numba.float32, "float"),
    }
    modules, kernels = [], vars(stream) | vars(tagger) | vars(equalizer)
    for name, arguments in abi.ENTRY_POINTS.items():
        numba_types, ir_types = zip(*(known_types[kind] for kind in arguments), strict=True)
        entry: Any = memory.kernel(kernels[name].py_func)
        entry.compile(numba.int32(*numba_types))
        compiled = entry.overloads[numba_types]
        text = compiled.library.get_llvm_str().replace(f"@{int8.FOREIGN_PREFIX}", "@llvm.")
        modules.append(text + _c_wrapper(name, compiled.fndesc.mangled_name, list(ir_types)))
    return modules


def _target_machine(target: Target) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=3, reloc="pic", codemodel="small"
    )


def compile_object(target_name: str) -> bytes:
    target = find_target(target_name)
    machine = _target_machine(target)
    module = llvm.parse_assembly("")
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    for text in _entry_modules(target_name):
        portable = re.sub(r"(?m)^target (triple|datalayout).*$", "", text)
        # Without these, LLVM would bring in an unwinder, and turn stores into calls to memset.
        attributes = r'\1 nounwind "no-builtins" {'
        part = llvm.parse_assembly(re.sub(r"(?m)^( *define .*) \{$", attributes, portable))
        part.triple, part.data_layout = module.triple, module.data_layout
        module.link_in(part)
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name not in abi.ENTRY_POINTS:
            value.linkage = "internal"

    for option in _LLVM_OPTIONS + target.llvm_options:
        llvm.set_option("", option)
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    builder = llvm.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(module, builder)
    return bytes(machine.emit_object(module))


if __name__ == "__main__":
    sys.stdout.buffer.write(compile_object(sys.argv[1]))
