//! A graph of what the Vector unit really does, in the types that it does it in. It is the same for
//! every tile size.

use ge_isa::block_lanes;
use ge_ops::{BinaryOp, Scalar};
use ge_tensor::DType;
use indexmap::IndexSet;
use itertools::Itertools;
use rustc_hash::FxBuildHasher;

use crate::Unsupported;
use crate::nest::{Access, Axis, AxisSet, Index, Narrow, Ranking, Scattering};
pub use crate::tile::TermId as StepId;
use crate::tile::{Compose, Elementwise, Expr, Formula, holder, stored_as};
use crate::view::Frame;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    /// Bytes arrive as f16, which holds them exactly.
    Load(Access),
    /// With a lookup, its second input is the row numbers.
    Store(Access),
    /// A tile that the schedule puts in UB itself. The number tells several apart.
    Given(usize),
    /// Leaves its input dense in a buffer of its own, for another pipe to read.
    Export,
    Iota(Index),
    /// A size that the kernel takes at run time.
    Size(Expr),
    /// Loads narrow weights, and leaves them in the type that the Cube takes.
    Widen(Narrow),
    Compute(Elementwise),
    /// Repeats its input along more axes.
    Spread,
    Reduce(BinaryOp, AxisSet),
    /// A load that is left as GM has it: row numbers, or all that a lookup may read. A lookup's index then runs
    /// along an axis that no other step has.
    Table(Access),
    /// Makes its input a position below this limit, or fails the run.
    CheckIndex(usize),
    /// The element of a table at a checked index along this axis.
    Pick(Axis),
    Scan(BinaryOp, Axis),
    /// Its input is the keys, as the tile op takes them.
    Sort(Ranking),
    Scatter(Scattering),
}

impl Action {
    /// The axes that it goes through, and that its result lacks.
    pub fn reduced(&self) -> AxisSet {
        match *self {
            Self::Reduce(_, axes) => axes,
            Self::Sort(Ranking { over, .. }) | Self::Scatter(Scattering { over, .. }) => {
                AxisSet::from(over) - Axis::UNIT
            }
            _ => AxisSet::EMPTY,
        }
    }

    pub fn is_in_order(&self) -> bool {
        matches!(self, Self::Scan(..) | Self::Sort(_) | Self::Scatter(_))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    pub action: Action,
    pub inputs: Vec<StepId>,
    pub dtype: DType,
    pub axes: AxisSet,
}

impl Step {
    /// The result type of each instruction that it takes, roughly.
    pub fn instructions(&self) -> Vec<DType> {
        if matches!(self.action, Action::Widen(_)) {
            return vec![DType::F16, self.dtype];
        }
        let Action::Compute(function @ Elementwise::Function { .. }) = &self.action else {
            return vec![self.dtype];
        };
        let composed = Formula::single(function.clone(), [self.dtype], self.dtype).composed();
        composed.terms[1..].iter().map(|term| term.dtype).collect()
    }
}

/// Each step comes after its inputs, and equal steps are one.
#[derive(Default)]
pub struct Steps(IndexSet<Step, FxBuildHasher>);

impl std::ops::Index<StepId> for Steps {
    type Output = Step;
    fn index(&self, id: StepId) -> &Step {
        &self.0[id.0]
    }
}

impl Steps {
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (StepId, &Step)> {
        self.0.iter().enumerate().map(|(id, step)| (StepId(id), step))
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn accesses(&self) -> impl Iterator<Item = &Access> {
        self.0.iter().filter_map(|step| match &step.action {
            Action::Load(access) | Action::Store(access) => Some(access),
            _ => None,
        })
    }

    /// The axes that reductions run over.
    pub fn reduced(&self) -> AxisSet {
        self.axes_of(Action::reduced)
    }

    /// The axes of running totals. One core takes their tiles in order.
    pub fn scanned(&self) -> AxisSet {
        self.axes_of(|action| if let Action::Scan(_, axis) = *action { axis.into() } else { AxisSet::EMPTY })
    }

    /// The axes of sorted results, which no tile divides.
    pub fn ranked(&self) -> AxisSet {
        self.axes_of(
            |action| if let Action::Sort(ranking) = action { ranking.rank.axes() } else { AxisSet::EMPTY },
        )
    }

    fn axes_of(&self, axes: impl Fn(&Action) -> AxisSet) -> AxisSet {
        self.0.iter().map(|step| axes(&step.action)).collect()
    }

    /// The frame whose lanes run along `lane`. It has the `leading` rows first, and then the others in
    /// the order that GM has them.
    pub fn frame(&self, lane: Axis, leading: &[Axis]) -> Result<Frame, Unsupported> {
        let blocked = || self.accesses().filter(|access| access.blocked.is_some());
        if blocked().any(|access| access.contiguous_axis() != Some(lane) || access.dtype.bytes() == 8) {
            return Err(Unsupported::new("an operand's channel blocks do not run along the lanes"));
        }
        if blocked().next().is_some() && self.0.iter().any(|step| step.action.is_in_order()) {
            return Err(Unsupported::new("a sort, a scan or a scatter takes no channel blocks"));
        }
        let mut lanes = AxisSet::from(lane);
        for step in self.0.iter().rev() {
            match &step.action {
                Action::Sort(ranking) => lanes = lanes | ranking.over,
                Action::Reduce(BinaryOp::Mul, axes) if axes.meets(lanes) => {
                    return Err(Unsupported::new("the Vector unit cannot multiply across lanes"));
                }
                Action::Scatter(_) if step.action.reduced().meets(lanes) => {
                    return Err(Unsupported::new("a scatter's updates cannot lie along the lanes"));
                }
                _ => {}
            }
        }
        let widest = self.accesses().max_by_key(|access| access.axes().iter().count());
        let reach = |axis: &Axis| {
            widest.map(|access| access.reach(*axis)).filter(|&reach| reach > 0).unwrap_or(i64::MAX)
        };
        let all: AxisSet = self.0.iter().map(|step| step.axes).collect();
        let others =
            (all - lane - leading.iter().copied().collect::<AxisSet>()).iter().sorted_by_key(reach).rev();
        let dtypes = self.0.iter().flat_map(|step| match &step.action {
            Action::Load(access) | Action::Table(access) | Action::Store(access) => {
                [step.dtype, access.dtype]
            }
            _ => [step.dtype; 2],
        });
        Ok(Frame {
            lane,
            rows: leading.iter().copied().chain(others).collect(),
            padding: dtypes.map(block_lanes).fold(block_lanes(DType::F32), usize::max),
            grouped: blocked().next().is_some(),
        })
    }

    pub fn add(&mut self, action: Action, inputs: &[StepId], dtype: DType, axes: AxisSet) -> StepId {
        StepId(self.0.insert_full(Step { action, inputs: inputs.to_vec(), dtype, axes }).0)
    }

    /// A step that varies along the axes of its inputs.
    pub fn map(&mut self, action: Action, inputs: &[StepId], dtype: DType) -> StepId {
        let axes = inputs.iter().map(|&input| self[input].axes).collect();
        self.add(action, inputs, dtype, axes)
    }

    pub fn spread(&mut self, x: StepId, axes: AxisSet) -> StepId {
        if self[x].axes.covers(axes) {
            return x;
        }
        let x = self.convert(x, holder(self[x].dtype));
        self.add(Action::Spread, &[x], self[x].dtype, self[x].axes | axes)
    }

    /// The result of a split reduction also varies along the axis of its `parts`.
    pub fn reduce(&mut self, op: BinaryOp, x: StepId, axes: AxisSet, parts: AxisSet) -> StepId {
        if axes.is_empty() {
            return x;
        }
        let x = self.spread(x, axes);
        self.add(Action::Reduce(op, axes), &[x], self[x].dtype, (self[x].axes - axes) | parts)
    }

    pub fn store(&mut self, access: &Access, x: StepId, row_numbers: Option<StepId>) -> StepId {
        let x =
            if self[x].dtype == stored_as(access.dtype) { x } else { self.convert(x, holder(access.dtype)) };
        let x = self.spread(x, access.axes());
        let x = self.convert(x, access.dtype);
        self.map(
            Action::Store(access.clone()),
            &[x].into_iter().chain(row_numbers).collect_vec(),
            self[x].dtype,
        )
    }
}

impl Compose for Steps {
    fn term(&mut self, op: Elementwise, inputs: &[StepId], dtype: DType) -> StepId {
        self.map(Action::Compute(op), inputs, dtype)
    }

    fn dtype(&self, id: StepId) -> DType {
        self[id].dtype
    }

    fn number(&self, id: StepId) -> Option<Scalar> {
        if let Action::Compute(Elementwise::Const(value)) = self[id].action { Some(value) } else { None }
    }
}
