"""What JAX has lowered, as StableHLO in MLIR's generic form."""

import sys
from dataclasses import dataclass
from typing import Any

from ge_npu._native import Error


@dataclass
class Program:
    text: str
    name: str
    #: The name of each argument of the module.
    inputs: list[str]
    #: The function's other arguments, which JAX has dropped because nothing reads them.
    unused: frozenset[str]


def is_lowered(model: object) -> bool:
    jax = sys.modules.get("jax")
    return jax is not None and isinstance(model, jax.stages.Lowered)


def program_of(lowered: Any) -> Program:
    """An input keeps its number among the leaves of the function's arguments."""
    # JAX has no public way to tell which arguments it kept.
    lowering = lowered._lowering
    if lowering.const_args:
        raise Error(
            "JAX has turned the function's constants into arguments\n"
            "  help: turn jax_use_simplified_jaxpr_constants off, or pass them as arguments yourself"
        )
    names = [f"input_{number}" for number in range(lowered.in_tree.num_leaves)]
    kept = [names[number] for number in sorted(lowering.compile_args["kept_var_idx"])]
    module = lowered.compiler_ir("stablehlo").operation
    text = module.get_asm(print_generic_op_form=True, enable_debug_info=True)
    return Program(text, module.attributes["sym_name"].value, kept, frozenset(names) - set(kept))
