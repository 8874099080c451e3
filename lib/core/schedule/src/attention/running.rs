//! The Vector unit's part of attention: the running softmax, and the epilogue.

use ge_isa::{Comparison, VBinaryOp, VUnaryOp};
use ge_ops::BinaryOp;
use ge_tensor::DType;

use super::causal::Causal;
use super::pattern::Pattern;
use crate::Unsupported;
use crate::cube::accumulator::Accumulator;
use crate::cube::drain::{Drain, drained_as};
use crate::nest::{Axis, AxisSet, Nest, NodeId};
use crate::tile::{Builder, Compose};
use crate::vector::emitter::Emitter;
use crate::vector::select::Selection;
use crate::vector::steps::{Action, StepId, Steps};
use crate::view::{Frame, View};

/// The steps for one block of keys.
struct Weighing {
    steps: Steps,
    frame: Frame,
    scores: StepId,
    drain: Drain,
    logits: StepId,
    largest_before: StepId,
    weights: StepId,
    total: StepId,
    largest: StepId,
    /// What the earlier blocks' sums shrink by.
    decay: StepId,
}

/// The steps from the finished sums to the outputs.
struct Finishing {
    steps: Steps,
    frame: Frame,
    sums: StepId,
    total: StepId,
    largest: StepId,
    stores: Vec<StepId>,
}

pub struct Running {
    weighing: Weighing,
    finishing: Finishing,
    rows: AxisSet,
}

impl Running {
    pub(super) fn new(
        nest: &Nest,
        pattern: &Pattern,
        causal: Option<&Causal>,
        rows: &[Axis],
        feature: Axis,
    ) -> Result<Self, Unsupported> {
        let weighing =
            Weighing::new(nest, pattern, causal.map_or(pattern.logits, |causal| causal.unmasked), rows)?;
        let finishing = Finishing::new(nest, pattern, rows, feature, weighing.steps[weighing.largest].dtype)?;
        Ok(Self { weighing, finishing, rows: rows.iter().copied().collect() })
    }

    pub fn padding(&self) -> usize {
        self.weighing.frame.padding
    }

    /// Starts a tile of queries. With one block of keys there is nothing to keep running.
    pub fn start(&self, b: &mut Builder, is_one_block: bool) -> Update<'_> {
        let (weighing, finishing) = (&self.weighing, &self.finishing);
        let filled = |b: &mut Builder, name, frame: &Frame, axes: AxisSet, dtype: DType, value: f64| {
            let shape = frame.shape(b, axes);
            let view = frame.alloc(b, name, &shape, dtype);
            frame.area(&shape).fill(b, &view, 0, value.into());
            view
        };
        // Starting from a finite number keeps `-inf - -inf` out of a block that is masked throughout.
        let dtype = weighing.steps[weighing.largest_before].dtype;
        let lowest = if dtype == DType::F16 { half::f16::MIN.to_f64() } else { f64::from(f32::MIN) };
        let largest = filled(b, "largest", &weighing.frame, self.rows, dtype, lowest);
        let kept = (!is_one_block).then(|| {
            [("total", self.rows), ("weighted", finishing.steps[finishing.sums].axes)]
                .map(|(name, axes)| filled(b, name, &finishing.frame, axes, DType::F32, 0.0))
        });
        Update { running: self, largest, kept }
    }
}

impl Weighing {
    fn new(nest: &Nest, pattern: &Pattern, logits: NodeId, rows: &[Axis]) -> Result<Self, Unsupported> {
        let (row_axes, key): (AxisSet, _) = (rows.iter().copied().collect(), pattern.key);
        let mut selection = Selection::new(nest);
        let (drain, drained) = Drain::after(nest, pattern.scores)?;
        let scores = selection.given(drained, drain.to, row_axes | key);
        let logits = selection.value(logits)?;
        let mut steps = selection.steps;
        if steps.reduced().meets(row_axes | key) || !steps[logits].axes.covers(row_axes | key) {
            return Err(Unsupported::new("its scores are not changed element by element"));
        }
        let dtype = if steps[logits].dtype == DType::F16 { DType::F16 } else { DType::F32 };
        let logits = steps.convert(logits, dtype);

        let largest_before = steps.add(Action::Given(nest.nodes.len()), &[], dtype, row_axes);
        let in_block = steps.reduce(BinaryOp::Max, logits, key.into(), AxisSet::EMPTY);
        let largest = steps.binary(VBinaryOp::Max, in_block, largest_before);
        let shifted = steps.binary(VBinaryOp::Sub, logits, largest);
        let exp = steps.unary(VUnaryOp::Exp, shifted);
        let operand_type = nest.node(nest.node(pattern.result).inputs[1]).dtype;
        let rounded = steps.convert(exp, operand_type);
        let weights = steps.map(Action::Export, &[rounded], operand_type);
        let total = steps.reduce(BinaryOp::Add, exp, key.into(), AxisSet::EMPTY);
        let total = steps.convert(total, DType::F32);
        let growth = steps.binary(VBinaryOp::Sub, largest_before, largest);
        let growth = steps.convert(growth, DType::F32);
        let decay = steps.unary(VUnaryOp::Exp, growth);
        Ok(Self {
            frame: steps.frame(key, rows)?,
            steps,
            scores,
            drain,
            logits,
            largest_before,
            weights,
            total,
            largest,
            decay,
        })
    }
}

impl Finishing {
    /// One part of the keys stores its state as it is. The largest score is of the type `scores`.
    fn new(
        nest: &Nest,
        pattern: &Pattern,
        rows: &[Axis],
        feature: Axis,
        scores: DType,
    ) -> Result<Self, Unsupported> {
        let row_axes: AxisSet = rows.iter().copied().collect();
        let mut selection = Selection::new(nest);
        let steps = &mut selection.steps;
        let sums = steps.add(Action::Given(0), &[], DType::F32, row_axes | feature);
        let total = steps.add(Action::Given(1), &[], DType::F32, row_axes);
        let largest = steps.add(Action::Given(2), &[], scores, row_axes);
        let stores = if nest.split.is_some() {
            let state = nest.stores.iter().zip([largest, total, sums]);
            state.map(|(store, step)| steps.store(&store.access, step, None)).collect()
        } else {
            let inverse = steps.unary(VUnaryOp::Reciprocal, total);
            let mut result = steps.mul(sums, inverse);
            if pattern.zeroes_empty_rows {
                let zero = steps.constant(0.0, DType::F32);
                result = steps.select(Comparison::Gt, (total, zero), (result, zero));
            }
            let result = steps.convert(result, drained_as(nest.node(pattern.result).dtype)?);
            selection.assume(pattern.result, result);
            selection.stores()?
        };
        let steps = selection.steps;
        if steps.reduced().meets(nest.node(pattern.result).axes - feature) {
            return Err(Unsupported::new("it reduces across queries or heads"));
        }
        Ok(Self { frame: steps.frame(feature, rows)?, steps, sums, total, largest, stores })
    }
}

/// The running state of one tile of queries.
pub struct Update<'a> {
    running: &'a Running,
    largest: View,
    /// The total weight and the weighted sums, over the blocks so far.
    kept: Option<[View; 2]>,
}

impl<'a> Update<'a> {
    fn goals(&self) -> Vec<StepId> {
        let Weighing { weights, total, largest, decay, .. } = self.running.weighing;
        if self.kept.is_some() { vec![weights, total, largest, decay] } else { vec![weights, total] }
    }

    /// The emitter for the current block, with its loads started.
    pub fn weigher(&self, b: &mut Builder) -> Emitter<'a> {
        let weighing = &self.running.weighing;
        let mut emitter = Emitter::new(&weighing.steps, &weighing.frame, &[], &self.goals());
        emitter.running = weighing.frame.lane.into();
        emitter.prefetch(b, &[weighing.weights]);
        emitter
    }

    /// Turns a block's scores into its weights.
    pub fn weigh(
        &self,
        b: &mut Builder,
        emitter: &mut Emitter,
        scores: &Accumulator,
        causal: Option<&Causal>,
    ) -> View {
        let weighing = &self.running.weighing;
        let drained = scores.drain(b, &weighing.frame, weighing.steps[weighing.scores].axes, weighing.drain);
        emitter.give(b, weighing.scores, drained);
        emitter.give(b, weighing.largest_before, self.largest.clone());
        if let Some(causal) = causal {
            emitter.evaluate(b, &[weighing.logits]);
            let (logits, axes) = (emitter.view(b, weighing.logits), weighing.steps[weighing.logits].axes);
            let (index, first, greatest) = causal.excess(b);
            b.when(greatest, |b| {
                weighing.frame.mask(b, &logits, axes, (&index, first), f64::NEG_INFINITY.into())
            });
        }
        emitter.evaluate(b, &[weighing.weights]);
        emitter.view(b, weighing.weights)
    }

    /// Adds a block's weighted values. The totals come first, while the Cube is still at work.
    pub fn add(&self, b: &mut Builder, emitter: &mut Emitter, block: &Accumulator) {
        let Running { weighing, finishing, rows } = self.running;
        emitter.evaluate(b, &self.goals());
        let (block_total, axes) = (emitter.view(b, weighing.total), finishing.steps[finishing.sums].axes);
        let Some([total, sums]) = &self.kept else {
            let sums = block.drain(b, &finishing.frame, axes, Drain::PLAIN_F32);
            return self.store(b, block_total, sums);
        };
        let [per_row, per_sum] =
            [*rows, axes].map(|axes| finishing.frame.area(&finishing.frame.shape(b, axes)));
        let [largest, decay] = [weighing.largest, weighing.decay].map(|step| emitter.view(b, step));
        per_row.copy(b, &self.largest, &largest);
        per_row.update(b, VBinaryOp::Mul, total, &decay);
        per_sum.update(b, VBinaryOp::Mul, sums, &decay);
        per_row.update(b, VBinaryOp::Add, total, &block_total);
        let block_sums = block.drain(b, &finishing.frame, axes, Drain::PLAIN_F32);
        per_sum.update(b, VBinaryOp::Add, sums, &block_sums);
    }

    /// Ends the tile, after its last block.
    pub fn finish(&self, b: &mut Builder) {
        if let Some([total, sums]) = self.kept.clone() {
            self.store(b, total, sums);
        }
    }

    fn store(&self, b: &mut Builder, total: View, sums: View) {
        let finishing = &self.running.finishing;
        let mut emitter = Emitter::new(&finishing.steps, &finishing.frame, &[], &finishing.stores);
        emitter.give(b, finishing.largest, self.largest.clone());
        emitter.give(b, finishing.total, total);
        emitter.give(b, finishing.sums, sums);
        emitter.evaluate(b, &finishing.stores);
    }
}
