//! Reductions, and the running softmax of flash attention.

use ge_ops::{BinaryOp, ReduceOp, UnaryOp};
use ge_tensor::{DType, Scalar};
use itertools::Itertools;

use super::value::{Value, computed_in};
use super::{Emitter, Preheader};
use crate::loops::{Axis, AxisSet, Node};

const LOWEST: Scalar = Scalar::Float(f64::NEG_INFINITY);

impl Emitter<'_> {
    /// Tiles are joined element by element, and only their total is reduced across its lanes.
    pub(super) fn reduce(&mut self, op: ReduceOp, axes: AxisSet, node: &Node) -> Value {
        let wide = if node.dtype == DType::Bool { DType::I32 } else { computed_in(node.dtype) };
        let identity = op.identity(node.dtype).cast(wide);
        let partial = self.over(axes, &node.inputs, |e, preheader| {
            let value = e.value(node.inputs[0]);
            let value = e.convert(&value, wide);
            let value = e.masked(&value, axes, identity);
            e.accumulate(op, value, identity, preheader)
        });
        let mut total = self.collapse(op, partial, axes);
        if op == ReduceOp::Mean {
            let count = axes.iter().map(|axis| self.loops.size(axis) as i64).product();
            total = self.binary(BinaryOp::Div, &total, &Value::constant(Scalar::Int(count), wide));
        }
        if node.dtype.is_float() { total } else { self.convert(&total, node.dtype) }
    }

    /// Joins `value` to those of the earlier rounds, if it is in a loop.
    pub(super) fn accumulate(
        &mut self,
        op: ReduceOp,
        value: Value,
        start: Scalar,
        preheader: Option<Preheader>,
    ) -> Value {
        let Some(preheader) = preheader else { return value };
        let total = self.running(preheader, "total", &value, start);
        let next = self.binary(op.combiner(), &total, &value);
        self.update(&total, &next);
        total
    }

    fn running(&mut self, preheader: Preheader, stem: &'static str, like: &Value, start: Scalar) -> Value {
        Value {
            dims: like.dims.clone(),
            ..self.carried(preheader, stem, &self.shape(&like.dims), start, like.dtype)
        }
    }

    /// Gives a loop's variable the value `next`, which is not read again.
    fn update(&mut self, variable: &Value, next: &Value) {
        let next = self.in_order(next, &variable.dims);
        let last = self.code.lines.last_mut().expect("`next` was defined");
        match last.trim_start().strip_prefix(&format!("{} = ", next.text)) {
            Some(expression) => {
                *last = format!("{}{} = {expression}", "    ".repeat(self.depth), variable.text)
            }
            None => self.statement(format!("{} = {}", variable.text, next.text), &[variable, &next]),
        }
    }

    /// Reduces a tile along those of its axes that are among `axes`.
    pub(super) fn collapse(&mut self, op: ReduceOp, mut value: Value, axes: AxisSet) -> Value {
        while let Some(position) = value.dims.iter().position(|&axis| axes.contains(axis)) {
            let tile = &value.text;
            let function = match op {
                ReduceOp::Sum | ReduceOp::Mean => None,
                ReduceOp::Max => Some("larger"),
                ReduceOp::Min => Some("smaller"),
                ReduceOp::Product => Some("times"),
            };
            self.code.functions.extend(function);
            let expression = match function {
                Some(function) => format!("tl.reduce({tile}, {position}, {function})"),
                None => format!("tl.sum({tile}, {position})"),
            };
            let mut dims = value.dims.clone();
            dims.remove(position);
            let reduced = self.define(&expression, &dims, value.dtype, &[&value]);
            self.needs_temporaries(1, &value);
            value = reduced;
        }
        value
    }

    /// Walks the keys in blocks. The sums are rescaled whenever the largest score grows.
    pub(super) fn attention(&mut self, node: &Node, key: Axis, zeroes_empty_rows: bool) -> Value {
        let (logits, values) = (node.inputs[0], node.inputs[1]);
        let dtype = self.loops.node(values).dtype;
        let [sums, total] = self.over(key.into(), &node.inputs, |e, preheader| {
            let scores = e.value(logits);
            let scores = e.convert(&scores, dtype.accumulator());
            let scores = e.masked(&scores, key.into(), LOWEST);
            let mut largest = e.collapse(ReduceOp::Max, scores.clone(), key.into());
            let earlier =
                preheader.map(|preheader| (preheader, e.running(preheader, "largest", &largest, LOWEST)));
            if let Some((_, earlier)) = &earlier {
                largest = e.binary(BinaryOp::Max, earlier, &largest);
            }
            // A row that is masked so far must not take -inf from -inf.
            let shift = e.combine([&largest], largest.dtype, |[x]| {
                format!("tl.where({x} > float(\"-inf\"), {x}, 0.0)")
            });
            let weights = Value { beyond: Some(Scalar::ZERO), ..e.exp_of_difference(&scores, &shift) };
            let total = e.collapse(ReduceOp::Sum, weights.clone(), key.into());
            let values = e.value(values);
            let sums = e.multiply([&weights, &values], key, dtype, None);
            let parts = [e.unflatten(sums), total];
            let Some((preheader, earlier)) = earlier else { return parts };
            let decay = e.exp_of_difference(&earlier, &shift);
            e.statement(format!("{} = {}", earlier.text, largest.text), &[&earlier, &largest]);
            let updated = parts.iter().zip(["sums", "total"]).map(|(part, stem)| {
                let so_far = e.running(preheader, stem, part, Scalar::ZERO);
                let next =
                    e.combine([&so_far, &decay, part], part.dtype, |[a, b, c]| format!("{a} * {b} + {c}"));
                e.update(&so_far, &next);
                so_far
            });
            updated.collect_array().expect("there are two parts")
        });
        let mean = self.binary(BinaryOp::Div, &sums, &total);
        if !zeroes_empty_rows {
            return mean;
        }
        self.combine([&total, &mean], mean.dtype, |[total, mean]| {
            format!("tl.where({total} > 0.0, {mean}, 0.0)")
        })
    }

    fn exp_of_difference(&mut self, a: &Value, b: &Value) -> Value {
        let difference = self.binary(BinaryOp::Sub, a, b);
        self.unary(UnaryOp::Exp, &difference)
    }
}
