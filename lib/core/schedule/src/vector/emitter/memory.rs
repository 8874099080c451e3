//! The steps that move tiles in and out of UB.

use ge_isa::{Rounding, Space, block_lanes};
use ge_ops::Scalar;
use ge_tensor::DType;

use super::Emitter;
use crate::nest::Access;
use crate::program::Address;
use crate::tile::{Base, Builder, Elementwise, Formula, Kind, Op, Scope, holder};
use crate::vector::staging::{Direction, Staging};
use crate::vector::steps::{Action, StepId};
use crate::view::{Frame, Grouping, Shape, View};

impl Emitter<'_> {
    fn stage(&mut self, b: &mut Builder, mut staging: Staging) -> Staging {
        staging.alloc(b);
        self.passed_on.push(staging.view.address.base);
        staging
    }

    /// Whether `view` starts a tile that is made for passing data between pipes.
    fn is_passed_on(&self, view: &View) -> bool {
        view.address.offset == 0.into() && self.passed_on.contains(&view.address.base)
    }

    pub(super) fn start_load(&mut self, b: &mut Builder, id: StepId, access: &Access) {
        if !self.staged.contains_key(&(b.scope(), id)) {
            let indices = self.steps[id].inputs.first().map(|&indices| self.view(b, indices));
            let staging = self.stage(b, Staging::new(b, self.frame, access, Direction::In));
            staging.fetch(b, access, indices.as_ref());
            self.staged.insert((b.scope(), id), staging);
        }
    }

    /// Whether the step is a load that has been started, and whose tile the Vector unit can use as it is.
    pub(super) fn arrives_ready(&self, scope: Scope, id: StepId) -> bool {
        let (step, staging) = (&self.steps[id], self.staged.get(&(scope, id)));
        staging.filter(|staging| staging.view.dtype == step.dtype).is_some_and(|staging| match step.action {
            Action::Load(_) => staging.is_direct,
            _ => matches!(step.action, Action::Table(_)),
        })
    }

    /// A load's tile once it is complete, in the type that holds its elements.
    pub(super) fn arrive(&mut self, b: &mut Builder, id: StepId, access: &Access) -> Staging {
        self.start_load(b, id, access);
        let mut staging = self.staged.remove(&(b.scope(), id)).expect("the load was just started");
        staging.complete(b, access);
        if staging.view.dtype != holder(access.dtype) {
            let wide = alloc_like(b, &staging.view, holder(access.dtype));
            convert_tile(b, &wide, &staging.view);
            staging.view = wide;
        }
        staging
    }

    pub(super) fn finish_load(&mut self, b: &mut Builder, id: StepId, access: &Access) -> View {
        let Staging { view, is_direct, .. } = self.arrive(b, id, access);
        if is_direct || view.dtype.bytes() == 8 { view } else { self.rearranged(b, id, &view) }
    }

    /// A step's value in a tile of the frame's own layout.
    pub(super) fn rearranged(&self, b: &mut Builder, id: StepId, view: &View) -> View {
        let (frame, dtype) = (self.frame, view.dtype);
        let (exact, padded) =
            (frame.exact_shape(b, self.steps[id].axes), frame.shape(b, self.steps[id].axes));
        let result = frame.alloc(b, "t", &padded, dtype);
        // A copy that gathers gives the padding a value, and one that finds the lanes in a row does not.
        if let (Some(lanes), true) =
            (exact.extent(frame.lane), view.offset(frame.lane, 1) == dtype.bytes() as i64)
        {
            frame.area(&padded).fill(b, &result, lanes, Scalar::Int(0));
        }
        frame.area(&exact).copy(b, &result, view);
        result
    }

    /// The tile that the store or export `sink` will send, if a vector instruction can write it.
    pub(super) fn sink_tile(&mut self, b: &mut Builder, sink: StepId) -> Option<View> {
        let step = &self.steps[sink];
        match &step.action {
            Action::Store(access)
                if access.contiguous_axis() == Some(self.frame.lane) && access.axes() == step.axes =>
            {
                let staging = self.stage(b, Staging::new(b, self.frame, access, Direction::Out));
                Some(self.staged.entry((b.scope(), sink)).insert_entry(staging).get().view.clone())
            }
            Action::Export => Some(self.export_tile(b, sink)),
            _ => None,
        }
    }

    fn export_tile(&mut self, b: &mut Builder, id: StepId) -> View {
        let (shape, dtype) = (self.frame.shape(b, self.steps[id].axes), self.steps[id].dtype);
        let view = self.frame.alloc(b, "operand", &shape, dtype);
        self.passed_on.push(view.address.base);
        view
    }

    pub(super) fn export(&mut self, b: &mut Builder, id: StepId, value: &View) -> View {
        let shape = self.frame.shape(b, self.steps[id].axes);
        let dense = self.frame.dense(value.address.clone(), &shape, value.dtype);
        if self.is_passed_on(value) && value.lies_like(&dense, &shape) {
            return value.clone();
        }
        let dst = self.export_tile(b, id);
        self.frame.area(&shape).copy(b, &dst, value);
        dst
    }

    pub(super) fn store(&mut self, b: &mut Builder, id: StepId, access: &Access, inputs: &[View]) -> View {
        let (frame, value) = (self.frame, &inputs[0]);
        let (exact, padded) = (frame.exact_shape(b, access.axes()), frame.shape(b, access.axes()));
        let mut staging = self.staged.remove(&(b.scope(), id)).unwrap_or_else(|| {
            let mut staging = Staging::new(b, frame, access, Direction::Out);
            // A blocked store zeroes its padding, so it needs a tile of its own.
            let is_ready = staging.is_direct
                && access.blocked.is_none()
                && self.is_passed_on(value)
                && value.lies_like(&staging.view, &padded);
            if is_ready {
                staging.view = value.clone();
            }
            staging
        });
        if staging.view != *value {
            staging = self.stage(b, staging);
            if value.dtype.bytes() == 8 {
                frame.area(&exact).copy(b, &staging.view, value);
            } else if staging.is_direct {
                frame.area(&padded).copy(b, &staging.view, value);
            } else {
                self.gather_out(b, self.steps[id].inputs[0], &exact, &staging.view, value);
            }
        }
        if access.blocked.is_some() {
            zero_padding(b, frame, &padded, &staging.view);
        }
        staging.send(b, access, inputs.get(1));
        staging.view
    }

    fn gather_out(&self, b: &mut Builder, input: StepId, shape: &Shape, dst: &View, value: &View) {
        // A gather reads a tile with no holes, whose groups are whole, and not bytes.
        let frame = Frame { grouped: false, ..self.frame.clone() };
        let (held, dtype) = (frame.shape(b, self.steps[input].axes), holder(value.dtype));
        let dense = frame.dense(value.address.clone(), &held, dtype);
        let mut src = value.clone();
        if !value.lies_like(&dense, &held) || value.address.offset != 0.into() {
            src = frame.alloc(b, "t", &held, dtype);
            if dtype == value.dtype {
                frame.area(&held).copy(b, &src, value);
            } else {
                frame.area(&held).map(b, Elementwise::Convert(Rounding::Nearest), &[value], &src);
            }
        }
        let wide = if dtype == value.dtype { dst.clone() } else { alloc_like(b, dst, dtype) };
        frame.area(shape).copy(b, &wide, &src);
        if dtype != value.dtype {
            convert_tile(b, dst, &wide);
        }
    }
}

/// The same arrangement of elements as `view`, in a new tile of another type.
fn alloc_like(b: &mut Builder, view: &View, dtype: DType) -> View {
    let base = b.alloc("t", Space::Ub, dtype, b.tile(view.address.base).shape.clone()).base;
    let scaled = |bytes: i64| bytes * dtype.bytes() as i64 / view.dtype.bytes() as i64;
    View {
        address: Address { base, offset: &view.address.offset * dtype.bytes() / view.dtype.bytes() },
        dtype,
        strides: view.strides.iter().map(|&(axis, stride)| (axis, scaled(stride))).collect(),
        grouping: view.grouping.map(|group| Grouping { stride: scaled(group.stride), ..group }),
    }
}

/// Converts all of the tile that `src` is in.
fn convert_tile(b: &mut Builder, dst: &View, src: &View) {
    let formula = Formula::single(Elementwise::Convert(Rounding::Nearest), [src.dtype], dst.dtype);
    let [to, from]: [Base; 2] = [dst, src].map(|view| view.address.base);
    b.push(Op::new(Kind::Map(formula), [b.whole(from)], b.whole(to)).over(b.tile(to).shape.iter().copied()));
}

/// Zeroes the lanes that follow the last channel in its block.
fn zero_padding(b: &mut Builder, frame: &Frame, shape: &Shape, view: &View) {
    let (valid, unit) = (b.span(frame.lane).valid.clone(), block_lanes(view.dtype));
    let first_lane = b.size(frame.lane) % unit;
    if first_lane > 0 {
        let kind = Kind::Fill { value: Scalar::Int(0).cast(view.dtype), first_lane };
        let mut fill = frame.area(&shape.with(frame.lane, unit)).op(b, kind, &[], view);
        fill.outputs[0].offset = &valid / unit * (view.offset(frame.lane, unit) / view.dtype.bytes() as i64);
        b.when(valid % unit, |b| b.push(fill));
    }
}
