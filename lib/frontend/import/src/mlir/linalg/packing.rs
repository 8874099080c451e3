//! `linalg.pack` and `linalg.unpack`, which cut axes into tiles and move those innermost.

use anyhow::Result;
use ge_tensor::Dim;
use itertools::{Itertools, izip};

use crate::draft::{Border, Expr, Label, Labelled};
use crate::mlir::node::Node;

/// Axis `a` of the plain tensor has the label `a` between tiles, and `rank + a` within one.
struct Packing {
    /// For each axis of the plain tensor, the size of its tiles if it has any.
    tiles: Vec<Option<Dim>>,
    /// The labels of the packed tensor.
    packed: Vec<Label>,
}

impl Packing {
    fn of<'a>(n: Node<'a>, rank: usize, operands: &[Expr<'a>]) -> Result<Self> {
        let (mut tiles, axes) = (vec![None; rank], n.axes("inner_dims_pos", rank)?);
        for (&axis, size) in izip!(&axes, n.mixed("static_inner_tiles", operands)?) {
            tiles[axis] = Some(size.to_size("a tile's size")?);
        }
        let outer = n.optional::<Vec<usize>>("outer_dims_perm")?.filter(|perm| !perm.is_empty());
        let outer = outer.unwrap_or_else(|| (0..rank).collect());
        Ok(Self { tiles, packed: outer.into_iter().chain(axes.iter().map(|axis| rank + axis)).collect() })
    }

    /// The labels of each axis of the plain tensor.
    fn groups(&self) -> Vec<Vec<Label>> {
        let inner = |axis: usize| self.tiles[axis].as_ref().map(|_| self.tiles.len() + axis);
        (0..self.tiles.len()).map(|axis| [axis].into_iter().chain(inner(axis)).collect()).collect()
    }
}

pub fn pack(n: Node<'_>) -> Result<Expr<'_>> {
    let (x, fill) = (n.input(0)?, n.group(2)?.first().copied());
    let packing = Packing::of(n, x.rank(), n.group(3)?)?;
    let (packed, groups) = (Labelled::new(n.input(1)?, packing.packed.clone())?, packing.groups());
    let missing =
        |(group, size): (&Vec<Label>, Dim)| (Dim::ZERO, packed.sizes(group).iter().product::<Dim>() - size);
    let widths = izip!(&groups, x.shape()).map(missing).collect_vec();
    let padded = x.pad_or_crop(&widths, Border::Constant(fill.unwrap_or_else(|| x.alike(0))))?;
    Labelled::new(padded.reshape(&packed.sizes(&groups.concat()))?, groups.concat())?
        .arranged(&packing.packed)
}

pub fn unpack(n: Node<'_>) -> Result<Expr<'_>> {
    let shape = n.input(1)?.shape();
    let packing = Packing::of(n, shape.len(), n.rest(2))?;
    let padded = Labelled::new(n.input(0)?, packing.packed.clone())?.grouped(&packing.groups())?;
    shape.iter().enumerate().try_fold(padded, |x, (axis, size)| x.narrow(axis, 0, size))
}
