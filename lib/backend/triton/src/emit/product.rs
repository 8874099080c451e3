//! Matmuls and convolutions: on the Cube as `tl.dot`, or as a sum of products if a side is too short for it.

use ge_ops::{BinaryOp, ReduceOp};
use ge_tensor::{DType, Scalar};
use itertools::Itertools;

use super::value::{Origin, Value, computed_in};
use super::{Emitter, Preheader};
use crate::loops::{Axis, NodeId};
use crate::python;
use crate::tiling::{SHORTEST_SIDE, shortest_depth};

pub struct Sums {
    value: Value,
    /// Whether the value is still a matrix, in which several axes make up one side.
    is_flat: bool,
}

impl Emitter<'_> {
    pub(super) fn product(&mut self, id: NodeId, depth: Axis) -> Value {
        let node = self.loops.node(id);
        let dtype = self.loops.node(node.inputs[1]).dtype;
        let sums = self.over(node.reduced(), &node.inputs, |e, preheader| {
            let [left, right] = [0, 1].map(|side| e.value(node.inputs[side]));
            e.multiply([&left, &right], depth, dtype, preheader)
        });
        let needs_vector_unit = sums.is_flat && self.is_stored_plainly(id);
        let mut sums = self.unflatten(sums);
        if needs_vector_unit {
            sums = self.through_vector_unit(&sums);
        }
        let sums = self.collapse(ReduceOp::Sum, sums, node.reduced());
        if node.dtype.is_float() { sums } else { self.convert(&sums, node.dtype) }
    }

    /// In a loop, it adds to the sums of the earlier rounds, and may leave `depth` for the caller to sum.
    pub(super) fn multiply(
        &mut self,
        operands: [&Value; 2],
        depth: Axis,
        dtype: DType,
        preheader: Option<Preheader>,
    ) -> Sums {
        let [rows, columns] =
            operands.map(|value| value.dims.iter().copied().filter(|&axis| axis != depth).collect_vec());
        let sides = [&rows, &columns].map(|dims| self.shape(dims).into_iter().fold(1, usize::saturating_mul));
        let suits_cube = shortest_depth(dtype).is_some_and(|least| self.extent(depth) >= least)
            && sides.iter().all(|&side| side >= SHORTEST_SIDE)
            && !rows.iter().any(|axis| columns.contains(axis));
        if !suits_cube {
            return self.sum_of_products(operands, depth, computed_in(dtype), preheader);
        }

        let length = self.extent(depth);
        let left =
            self.matrix(operands[0], &[&rows[..], &[depth]].concat(), [sides[0], length], depth, dtype);
        let right =
            self.matrix(operands[1], &[&[depth], &columns[..]].concat(), [length, sides[1]], depth, dtype);
        let bytes = sides[0].saturating_add(sides[1]).saturating_mul(length * dtype.bytes());
        self.operand_bytes = self.operand_bytes.max(bytes);
        let options = match dtype {
            DType::F32 => ", input_precision=\"ieee\"",
            DType::I8 => ", out_dtype=tl.int32",
            _ => "",
        };
        let operand = if dtype == DType::Bf16 { ".to(BFLOAT16_OPERAND)" } else { "" };
        let texts = format!("{}{operand}, {}{operand}", left.text, right.text);
        let (is_flat, dims) = (rows.len() + columns.len() > 2, [rows, columns].concat());
        let Some(preheader) = preheader else {
            let call = format!("tl.dot({texts}{options})");
            return Sums {
                value: self.define_as("sums", &call, &dims, dtype.accumulator(), &[&left, &right]),
                is_flat,
            };
        };
        let sums = self.carried(preheader, "sums", &sides, Scalar::ZERO, dtype.accumulator());
        self.statement(format!("{0} = tl.dot({texts}, {0}{options})", sums.text), &[&left, &right, &sums]);
        Sums { value: Value { dims, ..sums }, is_flat }
    }

    /// An operand of `tl.dot`, with zeros past the end of `depth`.
    fn matrix(
        &mut self,
        value: &Value,
        dims: &[Axis],
        shape: [usize; 2],
        depth: Axis,
        dtype: DType,
    ) -> Value {
        let value = self.masked(value, depth.into(), Scalar::ZERO);
        let mut value = self.convert(&value, dtype);
        if value.origin == Origin::Loaded {
            value = self.through_vector_unit(&value);
        }
        if dims.len() > 2 {
            let value = self.in_order(&value, dims);
            return self.define(
                &format!("tl.reshape({}, {})", value.text, python::list(shape)),
                dims,
                dtype,
                &[&value],
            );
        }
        if value.origin != Origin::PlainMatrix {
            return self.in_order(&value, dims);
        }
        value.buffer.into_iter().for_each(|buffer| self.ledger.bypass(buffer));
        if value.dims == dims { value } else { Value { text: format!("tl.trans({})", value.text), ..value } }
    }

    fn sum_of_products(
        &mut self,
        operands: [&Value; 2],
        depth: Axis,
        wide: DType,
        preheader: Option<Preheader>,
    ) -> Sums {
        let [left, right] = operands.map(|value| {
            let value = self.convert(value, wide);
            self.masked(&value, depth.into(), Scalar::ZERO)
        });
        let products = self.binary(BinaryOp::Mul, &left, &right);
        let value = match preheader {
            Some(_) => self.accumulate(ReduceOp::Sum, products, Scalar::ZERO, preheader),
            None => self.collapse(ReduceOp::Sum, products, depth.into()),
        };
        Sums { value, is_flat: false }
    }

    pub(super) fn unflatten(&mut self, Sums { value, is_flat }: Sums) -> Value {
        if !is_flat {
            return value;
        }
        let expression = format!("tl.reshape({}, {})", value.text, python::list(self.shape(&value.dims)));
        self.define(&expression, &value.dims, value.dtype, &[&value])
    }
}
