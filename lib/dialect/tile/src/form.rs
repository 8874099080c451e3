//! The one form of the ops on tiles, and each op's own settings, in both directions.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use ge_ir::memref::DYNAMIC;
use ge_ir::{Builder, Operation, Value, View};
use ge_ops::Scalar;
use ge_schedule::tile::{Expr, Formula, Kind, Op, Unfolding};
use ge_tensor::DType;

use crate::{
    AnyOp, CheckIndex, Copy, Drain, Each, Fill, FixPipe, Gather, Img2Col, Iota, Load, LoadImage, Map, Mma,
    Pad, Pick, Put, Reduce, Scan, Scatter, Sort, Store, Unpack,
};

const EXTENTS: &str = "static_extents";
const INDICES: &str = "static_indices";

/// Upstream's list of numbers, in which each [`DYNAMIC`] stands for the next of some values.
#[derive(Default)]
pub struct Numbers<'ir> {
    pub fixed: Vec<i64>,
    pub values: Vec<Value<'ir>>,
}

/// The operands of an op on tiles.
pub struct Form<'ir> {
    pub inputs: Vec<Value<'ir>>,
    pub outputs: Vec<Value<'ir>>,
    /// `None` for those of [`implied_extents`].
    pub extents: Option<Numbers<'ir>>,
    pub indices: Numbers<'ir>,
}

/// The extents of an op that leaves them out. `None` if it may not.
pub fn implied_extents(op: &Op) -> Option<Vec<Expr>> {
    match op.kind {
        Kind::Load { .. } | Kind::Store { .. } => Some(Vec::new()),
        Kind::Reduce(_) | Kind::Sort => Some(op.inputs.first()?.sizes()),
        Kind::Scatter { .. } => Some(op.inputs.get(1)?.sizes()),
        Kind::Copy { .. }
        | Kind::CheckIndex { .. }
        | Kind::Pick
        | Kind::Unpack
        | Kind::Scan { .. }
        | Kind::Drain { .. }
        | Kind::Map(_)
        | Kind::Each(_)
        | Kind::Fill { .. }
        | Kind::Iota(_) => Some(op.outputs.first()?.sizes()),
        Kind::LoadImage { .. }
        | Kind::Gather
        | Kind::Put
        | Kind::Pad(_)
        | Kind::Img2Col(_)
        | Kind::Mma
        | Kind::FixPipe { .. } => None,
    }
}

/// A fill's first lane is among them, so that a custom op can compute it from its shapes.
pub fn written_indices(op: &Op) -> Vec<Expr> {
    match op.kind {
        Kind::Fill { first_lane: lane @ 1.., .. } => vec![lane.into()],
        _ => op.indices.clone(),
    }
}

impl<'ir> Form<'ir> {
    pub fn of(op: Operation<'ir>) -> Result<Self> {
        let mut groups = op.operand_groups();
        let mut last = || groups.pop().unwrap_or_default();
        let (indices, extents, outputs, inputs) = (last(), last(), last(), last());
        let fixed: Option<Vec<i64>> = op.attribute(EXTENTS)?;
        ensure!(fixed.is_some() || extents.is_empty(), "it has extents, but no `{EXTENTS}`");
        Ok(Self {
            inputs,
            outputs,
            extents: fixed.map(|fixed| Numbers { fixed, values: extents }),
            indices: Numbers { fixed: op.attribute(INDICES)?.unwrap_or_default(), values: indices },
        })
    }

    /// Builds the op of this `kind`, whose output holds `dtype`. A region is left empty.
    pub fn build(&self, builder: &Builder<'ir>, kind: &Kind, dtype: DType) -> Operation<'ir> {
        macro_rules! op {
            ($view:ident) => {
                self.insert::<$view>(builder, $view::NAME, kind)
            };
        }
        match kind {
            Kind::Load { is_packed } => *op!(Load).set_packed(*is_packed),
            Kind::LoadImage { shape, strides } => *op!(LoadImage).set_shape(shape).set_strides(strides),
            Kind::Gather => *op!(Gather),
            Kind::Put => *op!(Put),
            Kind::Unpack => *op!(Unpack),
            Kind::Store { is_atomic } => *op!(Store).set_atomic(*is_atomic),
            Kind::Pad(value) => *op!(Pad).set_value(value.cast(dtype)),
            Kind::Copy { is_transposed } => *op!(Copy).set_transposed(*is_transposed),
            Kind::Img2Col(Unfolding { window, strides, dilations, pad_value }) => {
                let op = op!(Img2Col).set_window(window).set_strides(strides).set_dilations(dilations);
                *op.set_pad_value(pad_value.cast(dtype))
            }
            Kind::Mma => *op!(Mma),
            Kind::Drain { scale: 1.0, relu } => *op!(Drain).set_relu(*relu),
            Kind::Drain { scale, relu } => *op!(Drain).set_relu(*relu).set_scale((*scale).into()),
            Kind::FixPipe { scale, slope, is_atomic } => {
                let op = op!(FixPipe).set_atomic(*is_atomic);
                let op = if *scale == 1.0 { op } else { op.set_scale((*scale).into()) };
                *slope.map_or(op, |slope| op.set_slope(slope.into()))
            }
            Kind::Map(_) => *op!(Map),
            Kind::Each(_) => *op!(Each),
            Kind::Reduce(combiner) => *op!(Reduce).set_combiner(*combiner),
            Kind::Fill { value, .. } => *op!(Fill).set_value(value.cast(dtype)),
            Kind::Iota(steps) => *op!(Iota).set_steps(steps),
            Kind::CheckIndex { limit } => *op!(CheckIndex).set_limit(*limit),
            Kind::Pick => *op!(Pick),
            Kind::Scan { combiner, dimension } => {
                *op!(Scan).set_combiner(*combiner).set_dimension(*dimension)
            }
            Kind::Sort => *op!(Sort),
            Kind::Scatter { limit, combiner } => {
                let op = op!(Scatter).set_limit(*limit);
                *combiner.map_or(op, |combiner| op.set_combiner(combiner))
            }
        }
    }

    fn insert<V: View<'ir>>(&self, builder: &Builder<'ir>, name: &str, kind: &Kind) -> V {
        let mut op = builder.op(name).regions(matches!(kind, Kind::Map(_) | Kind::Each(_)).into());
        if !matches!(kind, Kind::Pad(_) | Kind::Fill { .. } | Kind::Iota(_)) {
            op = op.operands(&self.inputs);
        }
        let extents = self.extents.as_ref().map_or(&[][..], |extents| &extents.values);
        op = op.operands(&self.outputs).operands(extents).operands(&self.indices.values).record_segments();
        if let Some(extents) = &self.extents {
            op = op.attribute(EXTENTS, &extents.fixed);
        }
        if !self.indices.fixed.is_empty() {
            op = op.attribute(INDICES, &self.indices.fixed);
        }
        op.insert().view().expect("it has the view's name")
    }
}

/// The inverse of [`Form::build`]. It takes those of `indices` that the kind holds. `formula` reads a map's body.
pub fn kind_of<'ir>(
    op: AnyOp<'ir>,
    dtype: DType,
    indices: &mut Vec<Expr>,
    formula: impl FnOnce(Map<'ir>) -> Result<Formula>,
) -> Result<Kind> {
    Ok(match op {
        AnyOp::Load(op) => Kind::Load { is_packed: op.packed() },
        AnyOp::LoadImage(op) => {
            Kind::LoadImage { shape: exactly("shape", op.shape())?, strides: op.strides() }
        }
        AnyOp::Gather(_) => Kind::Gather,
        AnyOp::Put(_) => Kind::Put,
        AnyOp::Unpack(_) => Kind::Unpack,
        AnyOp::Store(op) => Kind::Store { is_atomic: op.atomic() },
        AnyOp::Pad(op) => Kind::Pad(element(op.value(), dtype)?),
        AnyOp::Copy(op) => Kind::Copy { is_transposed: op.transposed() },
        AnyOp::Img2Col(op) => Kind::Img2Col(Unfolding {
            window: exactly("window", op.window())?,
            strides: exactly("strides", op.strides())?,
            dilations: exactly("dilations", op.dilations())?,
            pad_value: element(op.pad_value(), dtype)?,
        }),
        AnyOp::Mma(_) => Kind::Mma,
        AnyOp::Drain(op) => Kind::Drain { scale: op.scale().map_or(1.0, Scalar::as_f64), relu: op.relu() },
        AnyOp::FixPipe(op) => Kind::FixPipe {
            scale: op.scale().map_or(1.0, Scalar::as_f64),
            slope: op.slope().map(Scalar::as_f64),
            is_atomic: op.atomic(),
        },
        AnyOp::Map(op) => Kind::Map(formula(op)?),
        AnyOp::Each(op) => Kind::Each(Arc::new(ge_graph::block_computation(op.body().block())?)),
        AnyOp::Reduce(op) => Kind::Reduce(op.combiner()),
        AnyOp::Fill(op) => {
            let lane = indices.pop().map_or(Some(0), |lane| usize::try_from(lane.as_const()?).ok());
            let first_lane =
                lane.filter(|_| indices.is_empty()).context("its first lane must be one fixed number")?;
            Kind::Fill { value: element(op.value(), dtype)?, first_lane }
        }
        AnyOp::Iota(op) => Kind::Iota(op.steps()),
        AnyOp::CheckIndex(op) => Kind::CheckIndex { limit: op.limit() },
        AnyOp::Pick(_) => Kind::Pick,
        AnyOp::Scan(op) => Kind::Scan { combiner: op.combiner(), dimension: op.dimension() },
        AnyOp::Sort(_) => Kind::Sort,
        AnyOp::Scatter(op) => Kind::Scatter { limit: op.limit(), combiner: op.combiner() },
        AnyOp::Alloc(_)
        | AnyOp::Earlier(_)
        | AnyOp::Cores(_)
        | AnyOp::Ring(_)
        | AnyOp::Signal(_)
        | AnyOp::Await(_) => bail!("it is not an op on tiles"),
        AnyOp::Apply(_) | AnyOp::Convert(_) | AnyOp::Bitcast(_) | AnyOp::Element(_) | AnyOp::Yield(_) => {
            bail!("it belongs in the body of a tile.map")
        }
    })
}

fn exactly<const N: usize>(name: &str, sizes: Vec<usize>) -> Result<[usize; N]> {
    sizes.try_into().ok().with_context(|| format!("`{name}` needs {N} numbers"))
}

/// A float may round, but an integer type must hold the value.
fn element(value: Scalar, dtype: DType) -> Result<Scalar> {
    let held = value.cast(dtype);
    ensure!(dtype.is_float() || held.as_f64() == value.as_f64(), "{value} does not fit {dtype}");
    Ok(held)
}

impl<'ir> Numbers<'ir> {
    pub fn push_fixed(&mut self, number: i64) {
        self.fixed.push(number);
    }

    pub fn push_value(&mut self, value: Value<'ir>) {
        self.fixed.push(DYNAMIC);
        self.values.push(value);
    }
}
