//! Defines Triton variables, and gives them another type or other axes.

use std::cmp::Reverse;

use ge_tensor::{DType, Scalar};
use itertools::Itertools;

use super::ledger::{BLOCK_BYTES, tile_bytes};
use super::value::{Value, computed_in, subscript, triton_type, widening};
use super::{Emitter, Preheader};
use crate::loops::Axis;
use crate::python;

impl Emitter<'_> {
    /// The axes of all `lists`, in the results' order if every list can keep its own that way. Else the
    /// longest does.
    pub(super) fn joined(&self, lists: &[&[Axis]]) -> Vec<Axis> {
        let mut dims: Vec<Axis> = Vec::new();
        for list in lists.iter().sorted_by_key(|list| Reverse(list.len())) {
            for (position, axis) in list.iter().enumerate() {
                if !dims.contains(axis) {
                    let next = dims.iter().position(|known| list[position..].contains(known));
                    dims.insert(next.unwrap_or(dims.len()), *axis);
                }
            }
        }
        let place = |axis: &Axis| Reverse(self.loops.stores[0].1.offset.coefficient(*axis));
        if lists.iter().all(|list| list.iter().is_sorted_by_key(place)) {
            dims.sort_by_key(place);
        }
        dims
    }

    pub(super) fn shape(&self, dims: &[Axis]) -> Vec<usize> {
        dims.iter().map(|&axis| self.extent(axis)).collect()
    }

    pub(super) fn bytes(&self, dims: &[Axis], dtype: DType) -> usize {
        let is_sparse = dims.iter().any(|&axis| self.sparse.contains(axis));
        // The Vector unit works on bools and bytes as 16-bit floats.
        tile_bytes(&self.shape(dims), if is_sparse { BLOCK_BYTES } else { dtype.bytes().max(2) })
    }

    /// Writes a statement that reads `operands`.
    pub(super) fn statement(&mut self, text: String, operands: &[&Value]) {
        self.ledger.next_statement();
        operands.iter().filter_map(|operand| operand.buffer).for_each(|buffer| self.ledger.read(buffer));
        self.line(text);
    }

    pub(super) fn define_as(
        &mut self,
        stem: &'static str,
        expression: &str,
        dims: &[Axis],
        dtype: DType,
        operands: &[&Value],
    ) -> Value {
        let name = self.name(stem);
        self.statement(format!("{name} = {expression}"), operands);
        let buffer = Some(self.ledger.allocate(self.bytes(dims, dtype)));
        Value { dims: dims.to_vec(), buffer, ..Value::scalar(name, dtype) }
    }

    pub(super) fn define(
        &mut self,
        expression: &str,
        dims: &[Axis],
        dtype: DType,
        operands: &[&Value],
    ) -> Value {
        self.define_as("v", expression, dims, dtype, operands)
    }

    /// Counts `count` more tiles like `value`, for the statement that was written last.
    pub(super) fn needs_temporaries(&mut self, count: usize, value: &Value) {
        self.ledger.allocate(count * self.bytes(&value.dims, value.dtype));
    }

    /// A variable that the loops after `preheader` update.
    pub(super) fn carried(
        &mut self,
        preheader: Preheader,
        stem: &'static str,
        shape: &[usize],
        start: Scalar,
        dtype: DType,
    ) -> Value {
        let (name, start) = (self.name(stem), python::number(start.cast(dtype), dtype));
        let (indent, ty) = ("    ".repeat(preheader.depth), triton_type(dtype));
        let line = format!("{indent}{name} = tl.full({}, {start}, {ty})", python::list(shape));
        self.code.lines.insert(preheader.line, line);
        let buffer = Some(self.ledger.allocate_before_loop(tile_bytes(shape, dtype.bytes())));
        Value { buffer, ..Value::scalar(name, dtype) }
    }

    /// Defines an element-wise function of `operands`, from their texts once they have the same axes.
    pub(super) fn combine<const N: usize>(
        &mut self,
        operands: [&Value; N],
        dtype: DType,
        expression: impl FnOnce([String; N]) -> String,
    ) -> Value {
        let dims = self.joined(&operands.map(|operand| &operand.dims[..]));
        let ordered = operands.map(|operand| self.in_order(operand, &dims));
        let texts =
            ordered.each_ref().map(|value| format!("{}{}", value.text, subscript(&value.dims, &dims)));
        let result = self.define(&expression(texts), &dims, dtype, &ordered.each_ref());
        for repeated in ordered.iter().filter(|value| !value.dims.is_empty() && value.dims.len() < dims.len())
        {
            self.ledger.allocate(self.bytes(&dims, repeated.dtype));
        }
        result
    }

    /// With its own axes in the order that they have in `dims`.
    pub(super) fn in_order(&mut self, value: &Value, dims: &[Axis]) -> Value {
        let wanted = dims.iter().copied().filter(|axis| value.dims.contains(axis)).collect_vec();
        if wanted == value.dims {
            return value.clone();
        }
        let order = wanted.iter().filter_map(|axis| value.dims.iter().position(|own| own == axis));
        let expression = format!("tl.permute({}, {})", value.text, python::list(order));
        let permuted = self.define(&expression, &wanted, value.dtype, &[value]);
        self.needs_temporaries(1, &permuted);
        Value { beyond: value.beyond, ..permuted }
    }

    /// Repeated along those of `dims` that it lacks.
    pub(super) fn spread(&mut self, value: &Value, dims: &[Axis]) -> Value {
        let value = self.in_order(value, dims);
        if value.dims == dims {
            return value;
        }
        let shape = python::list(self.shape(dims));
        let expression = match value.constant {
            Some(constant) => {
                format!(
                    "tl.full({shape}, {}, {})",
                    python::number(constant, value.dtype),
                    triton_type(value.dtype)
                )
            }
            None => format!("tl.broadcast_to({}{}, {shape})", value.text, subscript(&value.dims, dims)),
        };
        self.define(&expression, dims, value.dtype, &[&value])
    }

    /// As a tensor, where a bare number would not do.
    pub(super) fn variable(&mut self, value: &Value) -> Value {
        if value.constant.is_some() { self.define(&value.text, &[], value.dtype, &[]) } else { value.clone() }
    }

    /// Rounds or wraps. A float must fit if it becomes an integer.
    pub(super) fn convert(&mut self, value: &Value, to: DType) -> Value {
        if value.dtype == to {
            return value.clone();
        }
        if let Some(constant) = value.constant.filter(|_| value.dtype != DType::U64) {
            return Value::constant(constant.cast(to), to);
        }
        if let Some((signed, wide)) = widening(value.dtype) {
            let (mask, types) = ((1_i64 << signed.bits()) - 1, [signed, wide].map(triton_type));
            let widen =
                |[x]: [String; 1]| format!("{x}.to({}, bitcast=True).to({}) & {mask:#x}", types[0], types[1]);
            let widened = self.combine([value], wide, widen);
            self.needs_temporaries(2, &widened);
            return self.convert(&widened, to);
        }
        // The 16-bit floats convert only to and from f32, and the Vector unit compares nothing narrow.
        let is_direct = |from: DType| from == DType::F32 || !(from.is_half() || to.is_half());
        let value = match value.dtype {
            from if to != DType::F32 && !is_direct(from) => self.convert(value, DType::F32),
            from if to == DType::Bool => self.convert(value, computed_in(from)),
            _ => value.clone(),
        };
        let expression = match to {
            DType::Bool => format!("{} != 0", value.text),
            _ => format!("{}.to({})", value.text, triton_type(to)),
        };
        let beyond = value.beyond.map(|beyond| beyond.cast(to));
        Value { beyond, ..self.define(&expression, &value.dims, to, &[&value]) }
    }
}
