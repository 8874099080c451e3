//! Which ops read the same places whatever the ranged sizes are, when each tensor lies in its
//! [room](TensorType::room). A run then only decides how far each loop goes.

use std::ops::Range;

use ge_tensor::{Bindings, Dim, TensorType};
use itertools::Itertools;

use crate::{Computation, Op};

/// The most values of a symbol that a proof goes through.
const MOST_TRIED: i64 = 1 << 12;

impl Computation {
    /// With each size at its upper end, so that each tensor fills its room.
    pub fn at_its_largest(&self) -> Self {
        self.map_dims(|size| size.bounds().1.into())
    }

    pub fn keeps_places(&self) -> bool {
        self.nodes.iter().all(|node| {
            node.op.keeps_places(&node.inputs.iter().map(|&id| self.ty(id)).collect_vec(), &node.ty)
        })
    }
}

impl Op {
    /// How many leading axes of an operand of this `rank` are repeated to the result's sizes, if theirs is 1.
    pub fn broadcast_axes(&self, rank: usize) -> usize {
        match self {
            Self::MatMul { .. } => rank - 2,
            Self::Broadcast { .. } => rank,
            _ if self.is_elementwise() => rank,
            _ => 0,
        }
    }

    /// Whether each element of the result reads where it would if every size were at its upper end.
    pub fn keeps_places(&self, inputs: &[&TensorType], result: &TensorType) -> bool {
        let is_fixed = |size: &Dim| size.as_int().is_some();
        if inputs.iter().all(|input| input.is_fixed()) && result.is_fixed() && self.symbols().is_empty() {
            return true;
        }
        let has_no_ranged_offset = match self {
            Self::DimValue(_) => return true,
            Self::Slice { starts, .. } => starts.iter().all(is_fixed),
            Self::Concat { axis } => {
                fill_in_order(&inputs.iter().map(|part| &part.shape[*axis]).collect_vec())
            }
            Self::Pad { before, after, .. } => {
                let ends = inputs[0].shape.iter().zip(after);
                before.iter().all(is_fixed)
                    && ends.into_iter().all(|(size, after)| is_fixed(size) || after.is_zero())
            }
            Self::Reshape { shape } => {
                reshape_groups(&inputs[0].shape, shape).into_iter().all(|[from, to]| {
                    let sides = [&inputs[0].shape[from], &shape[to]];
                    let [from, to] =
                        sides.map(|sizes| sizes.iter().map(Dim::most).product::<Option<usize>>());
                    from == to
                        && sides
                            .iter()
                            .all(|sizes| sizes.iter().skip_while(|size| size.is_one()).skip(1).all(is_fixed))
                })
            }
            _ => true,
        };
        let rooms: Option<Vec<_>> = inputs.iter().map(|input| input.room()).collect();
        let at_most = self.map_dims(|size| size.bounds().1.into());
        let rooms_agree = rooms.zip(result.room()).is_some_and(|(inputs, result)| {
            at_most.check(&inputs.iter().collect::<Vec<_>>(), &result).is_ok()
        });
        has_no_ranged_offset && rooms_agree
    }
}

/// Whether each size is at its upper end unless all later ones are 0, as with the slices of a ranged batch.
fn fill_in_order(sizes: &[&Dim]) -> bool {
    if sizes.iter().dropping_back(1).all(|size| size.as_int().is_some()) {
        return true;
    }
    let symbol = sizes.iter().flat_map(|size| size.symbols()).all_equal_value().ok();
    symbol.filter(|symbol| symbol.max - symbol.min < MOST_TRIED).is_some_and(|symbol| {
        (symbol.min..=symbol.max).all(|value| {
            let bindings = Bindings::from_iter([(symbol.name.to_string(), value)]);
            let after_the_full =
                sizes.iter().skip_while(|size| size.substitute(&bindings).as_int() == Some(size.bounds().1));
            after_the_full.skip(1).all(|size| size.substitute(&bindings).is_zero())
        })
    })
}

/// The shortest runs of axes that hold equally many elements before and after a reshape.
pub fn reshape_groups(from: &[Dim], to: &[Dim]) -> Vec<[Range<usize>; 2]> {
    let count = |sizes: &[Dim]| sizes.iter().product::<Dim>();
    let (mut groups, mut start) = (Vec::new(), [0, 0]);
    for end in 1..from.len() {
        let own = count(&from[start[0]..end]);
        if let Some(other) = (start[1] + 1..to.len()).find(|&other| count(&to[start[1]..other]) == own) {
            groups.push([start[0]..end, start[1]..other]);
            start = [end, other];
        }
    }
    groups.push([start[0]..from.len(), start[1]..to.len()]);
    groups
}

#[cfg(test)]
mod tests {
    use ge_tensor::{DType, dims};

    use super::*;

    #[test]
    fn a_reshape_keeps_places_unless_it_joins_or_parts_a_ranged_inner_axis() {
        let (batch, length) = (Dim::ranged("batch", 1, 4), Dim::ranged("length", 1, 9));
        let keeps = |from: Vec<Dim>, to: Vec<Dim>| {
            let [input, result] = [from, to.clone()].map(|shape| TensorType::new(DType::F32, shape));
            Op::Reshape { shape: to }.keeps_places(&[&input], &result)
        };
        let (six, one) = (Dim::int(6), Dim::ONE);
        let rows = dims([&batch, &length, &six]);
        assert!(keeps(rows.clone(), dims([&batch, &one, &length, &2.into(), &3.into()])));
        assert!(keeps(dims([&batch, &six, &length]), dims([&(&batch * 6), &length])));
        assert!(!keeps(rows.clone(), dims([&(&batch * &length), &six])));
        assert!(!keeps(rows, dims([&batch, &six, &length])));
    }
}
