//! The steps of lookups, scatters, sorts and running totals.

use ge_isa::{Comparison, VBinaryOp, VScalarOp, VUnaryOp, is_vector_type};
use ge_ops::{BinaryOp, Op, ReduceOp};
use ge_tensor::DType::{F32, I32, I64};

use super::{Selection, too_large};
use crate::Unsupported;
use crate::nest::{Access, Axis, AxisSet, Index, Lookup, Node, NodeId, Ranking, Scattering};
use crate::tile::{Compose, Elementwise, holder};
use crate::vector::steps::{Action, Step, StepId};

/// A row of this many bytes is worth a move of its own.
const LONG_ROW_BYTES: usize = 64;
/// The bits of the NaNs that come first and last in the total order of f32.
const FIRST_NAN: i64 = 0x7fc0_0000;
pub const LAST_KEY: i64 = -1;

impl Selection<'_> {
    pub(super) fn lookup(
        &mut self,
        access: &Access,
        lookup: Lookup,
        node: &Node,
    ) -> Result<StepId, Unsupported> {
        let dtype = holder(node.dtype);
        if let Some(axis) = self.table_axis(access, lookup) {
            let offset = access.offset.clone() + Index::from(axis) * lookup.stride;
            let all = Action::Table(Access { offset, lookup: None, ..access.clone() });
            let table = self.steps.add(all, &[], dtype, access.offset.axes());
            let index = self.checked(node.inputs[0], lookup.limit)?;
            return Ok(self.steps.map(Action::Pick(axis), &[table, index], dtype));
        }
        if !access.offset.axes().meets(lookup.axes) {
            let index = self.row_numbers(node.inputs[0]);
            return Ok(self.steps.add(Action::Load(access.clone()), &[index], dtype, node.axes));
        }
        if lookup.ranged_limit.is_some() {
            return Err(Unsupported::new(
                "it looks up single elements along an axis whose size a run decides",
            ));
        }
        // Each index has a table of its own, so the start of that becomes a part of the index.
        let (own, shared): (Vec<_>, Vec<_>) =
            access.offset.terms().partition(|term| lookup.axes.contains(term.0));
        let start = Index::new(0, own);
        let (low, high) = start.range(|axis| self.nest.size(axis));
        let limit = (high - low + (lookup.limit as i64 - 1) * lookup.stride + 1) as usize;
        if limit > i32::MAX as usize {
            return Err(too_large());
        }
        let (start, index) = (self.iota(&(start + -low))?, self.checked(node.inputs[0], lookup.limit)?);
        let scaled = self.steps.with_scalar(VScalarOp::Mul, index, lookup.stride);
        let index = self.steps.binary(VBinaryOp::Add, start, scaled);
        let (offset, lookup) =
            (Index::new(access.offset.constant + low, shared), Some(Lookup { limit, stride: 1, ..lookup }));
        Ok(self.steps.add(
            Action::Load(Access { offset, lookup, ..access.clone() }),
            &[index],
            dtype,
            node.axes,
        ))
    }

    /// The scalar unit reads them where they arrive, and need not wait for the Vector unit.
    pub(super) fn row_numbers(&mut self, node: NodeId) -> StepId {
        let step = self.as_integer(node);
        match self.steps[step].clone() {
            Step { action: Action::Load(access), inputs, dtype, axes }
                if inputs.is_empty() && access.blocked.is_none() =>
            {
                self.steps.add(Action::Table(access), &[], dtype, axes)
            }
            _ => step,
        }
    }

    /// The axis along which a table lies in UB, if it is to be looked up there.
    fn table_axis(&mut self, access: &Access, lookup: Lookup) -> Option<Axis> {
        let (bytes, first) = (access.dtype.bytes(), self.nest.sizes.len());
        let is_short = bytes < 8
            && access.blocked.is_none()
            && lookup.stride as usize * bytes < LONG_ROW_BYTES
            && lookup.limit > 1
            && lookup.ranged_limit.is_none();
        let tables =
            self.tables.as_mut().filter(|tables| is_short && first + tables.len() < AxisSet::CAPACITY)?;
        if !tables.contains(&lookup.limit) {
            tables.push(lookup.limit);
        }
        tables.iter().position(|&size| size == lookup.limit).map(|index| Axis(first + index))
    }

    fn checked(&mut self, node: NodeId, limit: usize) -> Result<StepId, Unsupported> {
        let most = i32::try_from(limit).map_err(|_| too_large())?;
        let mut index = self.as_integer(node);
        // The Vector unit may read all of a load's tile. One that the scalar unit wrote has gaps.
        if self.steps[index].dtype == I64 && !matches!(self.steps[index].action, Action::Load(_)) {
            for (op, bound) in [(BinaryOp::Min, i32::MAX), (BinaryOp::Max, -most - 1)] {
                let bound = self.steps.constant(i64::from(bound), I64);
                index = self.steps.element(&Op::Binary(op), &[(index, I64), (bound, I64)], I64, I64);
            }
            index = self.steps.convert(index, I32);
        }
        Ok(self.steps.map(Action::CheckIndex(limit), &[index], I32))
    }

    pub(super) fn scan(&mut self, op: ReduceOp, axis: Axis, node: &Node) -> Result<StepId, Unsupported> {
        let held = self.total_type(op, node)?.accumulator();
        let x = self.as_type(node.inputs[0], held);
        if axis == Axis::UNIT {
            return Ok(x);
        }
        let x = self.steps.spread(x, axis.into());
        Ok(self.steps.map(Action::Scan(op.combiner(), axis), &[x], held))
    }

    pub(super) fn sort(&mut self, ranking: &Ranking, node: &Node) -> Result<StepId, Unsupported> {
        let (input, dtype) = (node.inputs[0], self.nest.node(node.inputs[0]).dtype);
        let held = self.holding_type(&[input]);
        let held = held.ok_or_else(|| Unsupported::new(format!("the Vector unit cannot sort {dtype}")))?;
        let x = self.as_type(input, held.accumulator());
        let steps = &mut self.steps;
        let keys = if held.is_float() {
            let x = if ranking.is_descending { x } else { steps.scale(x, -1.0) };
            // This makes both zeros one.
            let x = steps.shift(x, 0.0);
            let bits = steps.term(Elementwise::Reinterpret, &[x], I32);
            let nan = steps.constant(if ranking.is_descending { FIRST_NAN } else { LAST_KEY }, I32);
            let endless = steps.constant(f64::INFINITY, F32);
            steps.select(Comparison::Le, (x, endless), (bits, nan))
        } else {
            let x = if ranking.is_descending { x } else { steps.unary(VUnaryOp::Not, x) };
            // Below zero, a float's other bits count away from it.
            let negated = steps.scale(x, -1.0);
            let mirrored = steps.with_scalar(VScalarOp::Add, negated, i64::from(i32::MAX));
            let zero = steps.constant(0_i64, I32);
            steps.select(Comparison::Ge, (x, zero), (x, mirrored))
        };
        let keys = steps.spread(keys, ranking.over.into());
        let axes = (steps[keys].axes - ranking.over) | ranking.rank.axes();
        Ok(steps.add(Action::Sort(ranking.clone()), &[keys], I32, axes))
    }

    pub(super) fn scatter(&mut self, scattering: Scattering, node: &Node) -> Result<StepId, Unsupported> {
        let dtype = holder(node.dtype);
        let is_exact = match scattering.combine {
            None => dtype.bytes() < 8,
            Some(ReduceOp::Max | ReduceOp::Min) => is_vector_type(dtype),
            Some(_) => is_vector_type(node.dtype),
        };
        if !is_exact {
            return Err(Unsupported::new(format!("the Vector unit cannot scatter {}", node.dtype)));
        }
        if scattering.limit > i32::MAX as usize {
            return Err(too_large());
        }
        let [table, updates] = [0, 2].map(|input| self.as_type(node.inputs[input], dtype));
        let (numbers, each) = (self.as_integer(node.inputs[1]), AxisSet::from(scattering.over) - Axis::UNIT);
        let inputs = [
            table,
            self.steps.spread(numbers, each),
            self.steps.spread(updates, (node.axes - scattering.rows) | each),
        ];
        Ok(self.steps.add(Action::Scatter(scattering), &inputs, dtype, node.axes))
    }
}
