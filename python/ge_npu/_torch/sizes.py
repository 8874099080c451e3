"""PyTorch's symbolic sizes, in the compiler's syntax."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import sympy
import torch
from torch.utils._sympy.functions import FloorDiv

from ge_npu._native import Error

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
# The upper end that the compiler gives a size without one.
_UNBOUNDED = 2**31 - 1


def _is_remainder(formula: sympy.Expr) -> bool:
    return type(formula).__name__ in ("Mod", "PythonMod")


def _without_remainder(formula: sympy.Expr) -> sympy.Expr:
    dividend, divisor = formula.args
    return dividend - divisor * FloorDiv(dividend, divisor)


def _as_scaled(formula: sympy.Expr) -> tuple[sympy.Expr, float] | None:
    """The size and the factor of `int(size * factor)`, which is how a resize finds its size."""
    if type(formula).__name__ not in ("TruncToInt", "FloorToInt"):
        return None
    factor, rest = formula.args[0].as_coeff_Mul()
    return (rest.args[0], float(factor)) if type(rest).__name__ == "ToFloat" and factor > 0 else None


@dataclass
class Sizes:
    """What is known about the symbols of one graph."""

    values: Mapping[sympy.Expr, Any] = field(default_factory=dict)
    ranges: Mapping[sympy.Expr, Any] = field(default_factory=dict)

    def resolve(self, value: Any) -> Any:
        """A symbolic value as a Python number if it is known, and otherwise as a formula."""
        if not isinstance(value, SYMBOLIC):
            return value
        formula = sympy.sympify(value.node.expr.xreplace(self.values))
        if formula.free_symbols:
            return formula
        return {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}[type(value)](formula)

    def text(self, size: Any) -> str:
        # The syntax has no brackets but those of functions, so products are multiplied out.
        formula = sympy.sympify(self.resolve(size)).replace(_is_remainder, _without_remainder).expand()
        if formula.is_Integer:
            return str(formula)
        if formula.is_Symbol and formula.is_integer:
            return f"{formula}{self._range(formula)}"
        if scaled := _as_scaled(formula):
            return f"mul_f64({self.text(scaled[0])}, {scaled[1]!r})"
        parts = [self.text(part) for part in formula.args]
        match type(formula).__name__:
            case "Add":
                return " + ".join(parts)
            case "Mul":
                return "*".join(parts)
            case "Pow" if formula.args[1].is_Integer and formula.args[1] > 0:
                return "*".join(parts[:1] * int(formula.args[1]))
            case "FloorDiv" | "CleanDiv":
                return f"floordiv({', '.join(parts)})"
            case "Max" | "Min" as name:
                return f"{name.lower()}({', '.join(parts)})"
        raise Error(f"the size {formula} is not supported\n  help: export the model with fixed sizes")

    def _range(self, symbol: sympy.Symbol) -> str:
        bounds = self.ranges.get(symbol)
        if bounds is None:
            return ""
        # PyTorch traces as if no size were 0 or 1, but lets a program run with them.
        lower = bounds.lower if bounds.lower > 2 else 0
        upper = bounds.upper if isinstance(bounds.upper, sympy.Integer) else _UNBOUNDED
        return f"{{{lower}~{upper}}}"
