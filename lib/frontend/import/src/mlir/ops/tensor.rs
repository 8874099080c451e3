//! The `tensor` dialect.

use anyhow::{Context, Result, ensure};
use ge_tensor::Dim;
use itertools::{Itertools, izip};

use crate::draft::{Border, Expr};
use crate::mlir::node::Node;
use crate::mlir::table::Importer;
use crate::mlir::{liveness, types};

/// These read a tensor from outside, also in the body of another op.
pub const ON_ELEMENTS: &[Importer] = &[
    Importer::new("tensor.extract", |n| n.input(0)?.elements_at(n.rest(1))),
    Importer::new("tensor.dim", |n| {
        let [x, axis] = n.operands()?;
        Ok(n.draft().dim(x.dim(x.axis(axis.to_int("the axis")?)?)))
    }),
];

pub const IMPORTERS: &[Importer] = &[
    Importer::new("tensor.empty", |n| n.draft().full(n.dtype()?, &n.shape_with(n.inputs)?, 0)),
    Importer::new("tensor.splat", |n| n.input(0)?.broadcast_to(&n.shape_with(n.rest(1))?)),
    Importer::new("tensor.generate", |n| generate(n, &n.shape_with(n.inputs)?)),
    Importer::new("tensor.from_elements", |n| match n.inputs {
        [] => n.draft().full(n.dtype()?, &n.shape()?, 0),
        elements => Expr::stack(elements, 0)?.reshape(&n.shape()?),
    }),
    Importer::new("tensor.cast", |n| n.input(0)),
    Importer::new("tensor.bitcast", |n| Ok(n.input(0)?.reinterpret(n.dtype()?))),
    Importer::new("tensor.rank", |n| Ok(n.draft().dim(n.input(0)?.rank().into()))),
    Importer::new("tensor.reshape", |n| n.input(0)?.reshape(&n.input(1)?.to_sizes("the shape")?)),
    Importer::new("tensor.expand_shape", |n| {
        n.input(0)?.reshape(&sizes(&n.mixed("static_output_shape", n.rest(1))?)?)
    }),
    Importer::new("tensor.collapse_shape", |n| {
        let (x, groups) = (n.input(0)?, n.attr::<Vec<Vec<usize>>>("reassociation")?);
        x.reshape(&groups.iter().map(|group| group.iter().map(|&axis| x.dim(axis)).product()).collect_vec())
    }),
    Importer::new("tensor.concat", |n| Expr::concat(n.inputs, n.attr("dim")?)),
    Importer::new("tensor.pad", pad),
    Importer::new("tensor.extract_slice", extract_slice),
    Importer::new("tensor.insert_slice", insert_slice),
    Importer::new("tensor.insert", |n| {
        let whole = n.input(1)?;
        whole.overwrite(n.input(0)?.with_rank(whole.rank())?, n.rest(2), &vec![1; whole.rank()])
    }),
];

fn sizes(scalars: &[Expr]) -> Result<Vec<Dim>> {
    scalars.iter().map(|scalar| scalar.to_size("a size")).collect()
}

/// What the op's body yields at each place of a tensor.
fn generate<'a>(n: Node<'a>, shape: &[Dim]) -> Result<Expr<'a>> {
    let positions = |(axis, size): (usize, &Dim)| n.draft().positions(shape.len(), axis, size.clone());
    let positions: Vec<_> = shape.iter().enumerate().map(positions).try_collect()?;
    n.scope.run(n.block(0)?, &positions)?[0].broadcast_to(shape)
}

fn pad(n: Node<'_>) -> Result<Expr<'_>> {
    let (x, block) = (n.input(0)?, n.block(0)?);
    let widths = |name, group| {
        let widths = n.mixed(name, n.group(group)?)?;
        widths.iter().map(|width| width.to_offsets("a padding")).flatten_ok().collect::<Result<Vec<_>>>()
    };
    let widths = izip!(widths("static_low", 1)?, widths("static_high", 2)?).collect_vec();
    let fill = if block.arguments().iter().all(|position| position.is_unused()) {
        n.scope.evaluate(block, &[], &liveness::yielded(block))?[0]
    } else {
        generate(n, &izip!(x.shape(), &widths).map(|(size, (low, high))| size + low + high).collect_vec())?
    };
    x.pad_or_crop(&widths, Border::Constant(fill))
}

/// The offsets, sizes and strides of a slice.
struct Slice<'a> {
    starts: Vec<Expr<'a>>,
    sizes: Vec<Dim>,
    steps: Vec<i64>,
}

impl<'a> Slice<'a> {
    /// The operands that are offsets come in the group `first`.
    fn of(n: Node<'a>, first: usize) -> Result<Self> {
        let steps = n.mixed("static_strides", n.group(first + 2)?)?;
        Ok(Self {
            starts: n.mixed("static_offsets", n.group(first)?)?,
            sizes: sizes(&n.mixed("static_sizes", n.group(first + 1)?)?)?,
            steps: steps.iter().map(|step| step.to_int("a stride")).try_collect()?,
        })
    }
}

fn extract_slice(n: Node<'_>) -> Result<Expr<'_>> {
    let Slice { starts, sizes, steps } = Slice::of(n, 1)?;
    // The result may leave out axes whose size is written as 1.
    let mut declared = types::sizes(n.result_type()?).into_iter().peekable();
    let is_kept =
        |(written, _): &(i64, &Dim)| declared.next_if(|size| *written != 1 || *size == Some(1)).is_some();
    let kept =
        izip!(n.attr::<Vec<i64>>("static_sizes")?, &sizes).filter(is_kept).map(|(_, size)| size.clone());
    n.input(0)?.window(&starts, &sizes, &steps)?.reshape(&kept.collect_vec())
}

fn insert_slice(n: Node<'_>) -> Result<Expr<'_>> {
    let Slice { starts, sizes, steps } = Slice::of(n, 2)?;
    let steps: Vec<usize> =
        steps.into_iter().map(usize::try_from).try_collect().context("a stride is negative")?;
    ensure!(!steps.contains(&0), "a stride is 0");
    n.input(1)?.overwrite(n.input(0)?.reshape(&sizes)?, &starts, &steps)
}
