//! Addresses, masks, loads and stores.
//!
//! Huawei's compiler makes a block move of an access whose address is a sum of strided ranges, and whose
//! mask compares each range with scalars. So all else in a condition is moved to its scalar side.

use std::cmp::Reverse;

use ge_ops::ReduceOp;
use ge_tensor::{DType, Scalar};
use itertools::Itertools;

use super::ledger::{BLOCK_BYTES, tile_bytes};
use super::value::{Origin, Value, subscript};
use super::{Emitter, FAULT, quirks};
use crate::loops::{Access, Axis, AxisSet, Bound, Index, Node, NodeId};
use crate::python::{self, stored_type};

/// `Σ factor * text + constant`
fn sum(terms: impl IntoIterator<Item = (String, i64)>, constant: i64) -> String {
    let scaled = |(text, factor): (String, i64)| {
        (factor < 0, if factor.abs() == 1 { text } else { format!("{text} * {}", factor.abs()) })
    };
    let constant = (constant != 0).then(|| (constant < 0, constant.abs().to_string()));
    let parts = terms.into_iter().map(scaled).chain(constant).sorted_by_key(|part| part.0);
    let mut text = String::new();
    for (is_negative, part) in parts {
        text += match (text.is_empty(), is_negative) {
            (true, false) => "",
            (true, true) => "-",
            (false, false) => " + ",
            (false, true) => " - ",
        };
        text += &part;
    }
    if text.is_empty() { "0".into() } else { text }
}

fn all_of(conditions: &[String]) -> String {
    match conditions {
        [only] => only.clone(),
        _ => conditions.iter().map(|condition| format!("({condition})")).join(" & "),
    }
}

impl Emitter<'_> {
    /// The axis's indices, within a tile along `dims`.
    fn along(&self, axis: Axis, dims: &[Axis]) -> String {
        let name = self.scope.indices.get(&axis).map_or("0", String::as_str);
        format!("{name}{}", if self.extent(axis) > 1 { subscript(&[axis], dims) } else { String::new() })
    }

    fn affine(&self, index: &Index, dims: &[Axis]) -> String {
        let terms = index.terms().sorted_by_key(|term| Reverse(term.1.abs()));
        sum(terms.map(|(axis, factor)| (self.along(axis, dims), factor)), index.constant)
    }

    /// Those of `axes` whose last tile reaches past their end, each with its indices and its size.
    fn overhanging(&self, axes: AxisSet, dims: &[Axis]) -> Vec<(String, usize)> {
        let overhangs =
            |&axis: &Axis| axes.contains(axis) && !self.loops.size(axis).is_multiple_of(self.extent(axis));
        dims.iter()
            .copied()
            .filter(overhangs)
            .map(|axis| (self.along(axis, dims), self.loops.size(axis)))
            .collect()
    }

    /// The conditions for a bound, but for those that always hold.
    fn within(&mut self, Bound { index, size }: &Bound, dims: &[Axis]) -> Vec<String> {
        let (lowest, highest) = index.range(|axis| self.loops.size(axis));
        let sides =
            [(lowest < 0).then_some((">=", 0)), (highest >= *size as i64).then_some(("<", *size as i64))];
        let mut conditions = Vec::new();
        for (relation, limit) in sides.into_iter().flatten() {
            let Some(&axis) = self.tiled(index.axes()).first() else {
                let holds = format!("{} {relation} {limit}", self.affine(index, dims));
                conditions.push(self.define_as("inside", &holds, &[], DType::Bool, &[]).text);
                continue;
            };
            // Rounds up. A negative limit is as good as 0, so it does not matter which way that rounds.
            let step = index.coefficient(axis);
            let scaled = index.without(axis) * -1 + (limit + step - 1);
            let limit = match step {
                _ if scaled.axes().is_empty() => (scaled.constant / step).to_string(),
                1 => self.affine(&scaled, dims),
                _ => format!("({}) // {step}", self.affine(&scaled, dims)),
            };
            conditions.push(format!("{} {relation} {limit}", self.along(axis, dims)));
        }
        conditions
    }

    /// The axes of the tile that `access` moves, in the order that they have in memory.
    pub(super) fn dims_of(&self, access: &Access, row: Option<&Value>) -> Vec<Axis> {
        let looked_up = row.map_or(&[][..], |row| &row.dims);
        let stride = |axis: &Axis| match access.lookup {
            Some(stride) if looked_up.contains(axis) => (stride, 1),
            _ => (access.offset.coefficient(*axis), 0),
        };
        let axes = looked_up.iter().copied().chain(self.tiled(access.axes())).unique();
        axes.sorted_by_key(|axis| Reverse(stride(axis))).collect()
    }

    /// The pointers, and `, mask=...` if there is one.
    fn address(&mut self, access: &Access, row: Option<&Value>, dims: &[Axis]) -> (String, String) {
        let start = dims.iter().fold(access.offset.clone(), |index, &axis| index.without(axis));
        let mut parts = vec![self.arguments[&access.tensor].name.clone()];
        match self.affine(&start, dims) {
            start if start == "0" => {}
            start if quirks::looks_interleaved(access, dims) => {
                parts.push(format!("({start}) * {}", quirks::ONE))
            }
            start if start.contains(['+', '-']) => parts.push(format!("({start})")),
            start => parts.push(start),
        }

        if let (Some(row), Some(stride)) = (row, access.lookup) {
            parts.push(sum([(format!("{}{}", row.text, subscript(&row.dims, dims)), stride)], 0));
        }
        let strided = dims.iter().map(|&axis| (self.along(axis, dims), access.offset.coefficient(axis)));
        parts.extend(strided.filter(|term| term.1 != 0).map(|term| sum([term], 0)));

        let edges = self.overhanging(dims.iter().copied().collect(), dims).into_iter();
        let mut conditions = edges.map(|(indices, size)| format!("{indices} < {size}")).collect_vec();
        for bound in &access.bounds {
            conditions.extend(self.within(bound, dims));
        }
        let mask =
            if conditions.is_empty() { String::new() } else { format!(", mask={}", all_of(&conditions)) };
        (parts.join(" + "), mask)
    }

    /// Elements that are moved one by one are copied again on chip, about once for each axis.
    fn count_staging(&mut self, access: &Access, dims: &[Axis]) {
        if dims.last().is_some_and(|&axis| access.offset.coefficient(axis) != 1) {
            self.ledger.allocate(dims.len() * tile_bytes(&self.shape(dims), BLOCK_BYTES));
        }
    }

    pub(super) fn load(&mut self, node: &Node, access: &Access) -> Value {
        let row = node.inputs.first().map(|&input| self.value(input));
        let (dims, stored) = (self.dims_of(access, row.as_ref()), stored_type(node.dtype));
        let row = row.map(|row| self.in_order(&row, &dims));
        let (pointers, mut mask) = self.address(access, row.as_ref(), &dims);
        if !mask.is_empty() {
            mask += &format!(", other={}", python::number(access.fill, stored));
        }
        let expression = format!("tl.load({pointers}{mask})");
        let loaded = self.define(&expression, &dims, stored, &row.iter().collect_vec());
        self.count_staging(access, &dims);
        let origin = if self.is_plain_matrix(access, &dims) { Origin::PlainMatrix } else { Origin::Loaded };
        self.convert(&Value { beyond: Some(access.fill), origin, ..loaded }, node.dtype)
    }

    pub(super) fn store(&mut self, value: Value, access: &Access) {
        let (dims, dtype) = (self.dims_of(access, None), self.arguments[&access.tensor].dtype);
        let value = self.convert(&value, dtype);
        let value = self.convert(&value, stored_type(dtype));
        let value = self.spread(&value, &dims);
        let (pointers, mask) = self.address(access, None, &dims);
        self.statement(format!("tl.store({pointers}, {}{mask})", value.text), &[&value]);
        self.count_staging(access, &dims);
    }

    pub(super) fn iota(&mut self, index: &Index, dtype: DType) -> Value {
        let dims = self
            .tiled(index.axes())
            .into_iter()
            .sorted_by_key(|&axis| -index.coefficient(axis))
            .collect_vec();
        let indices = self.define(&self.affine(index, &dims), &dims, DType::I32, &[]);
        self.needs_temporaries(dims.len(), &indices);
        self.convert(&indices, dtype)
    }

    pub(super) fn row(&mut self, index: NodeId, rows: usize) -> Value {
        let index = self.value(index);
        let size = rows as i64;
        if let Some(known) = index.constant.map(Scalar::as_i64).filter(|known| (-size..size).contains(known))
        {
            return Value::constant(Scalar::Int(known.rem_euclid(size)), DType::I32);
        }
        let index = self.variable(&index);
        let is_valid =
            self.combine([&index], DType::Bool, |[i]| format!("({i} >= -{rows}) & ({i} < {rows})"));
        let wrong = self.combine([&is_valid], DType::I32, |[is_valid]| format!("tl.where({is_valid}, 0, 1)"));
        let wrong = self.masked(&wrong, wrong.axes(), Scalar::ZERO);
        let any = self.collapse(ReduceOp::Max, wrong.clone(), wrong.axes());
        self.statement(format!("tl.store({FAULT}, {0}, mask={0} > {1})", any.text, quirks::ZERO), &[&any]);
        self.code.reports_faults = true;
        let index = self.convert(&index, DType::I32);
        let row = self.combine([&is_valid, &index], DType::I32, |[is_valid, i]| {
            format!("tl.where({is_valid}, tl.where({i} < 0, {i} + {rows}, {i}), 0)")
        });
        self.needs_temporaries(3, &row);
        row
    }

    /// With all the tiled ones of `axes`, and with `fill` past their ends.
    pub(super) fn masked(&mut self, value: &Value, axes: AxisSet, fill: Scalar) -> Value {
        let dims = self.joined(&[&value.dims, &self.tiled(axes - value.axes())]);
        let (value, fill) = (self.spread(value, &dims), fill.cast(value.dtype));
        // Spelled unlike an access's mask, since Huawei's compiler fails on a condition that serves as both.
        let edges = self.overhanging(axes, &dims).into_iter();
        let conditions = edges.map(|(indices, size)| format!("{indices} <= {}", size - 1)).collect_vec();
        if conditions.is_empty() || value.beyond.is_some_and(|beyond| beyond.cast(value.dtype) == fill) {
            return value;
        }
        let fill = Value::constant(fill, value.dtype).text;
        let kept = self
            .combine([&value], value.dtype, |[x]| format!("tl.where({}, {x}, {fill})", all_of(&conditions)));
        self.needs_temporaries(2, &kept);
        // The indices become a vector too, and are compared in 64 bits.
        let longest = self.tiled(axes).into_iter().map(|axis| self.extent(axis)).max().unwrap_or(1);
        self.ledger.allocate(2 * tile_bytes(&[longest], DType::I64.bytes()));
        kept
    }
}
