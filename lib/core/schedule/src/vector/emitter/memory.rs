//! The steps that move tiles in and out of UB.

use ge_isa::{Rounding, Space, VScalarOp, block_lanes};
use ge_ops::Scalar;
use ge_tensor::DType;

use super::Emitter;
use crate::nest::{Access, Axis};
use crate::program::{Address, Builder, Expr};
use crate::transfer::Direction;
use crate::vector::ops::{fill, with_scalar};
use crate::vector::shuffle::{copying, for_each_element, is_packed, shuffle, spread};
use crate::vector::staging::Staging;
use crate::vector::steps::{Action, StepId, holder};
use crate::vector::sweep::Sweep;
use crate::vector::view::{Frame, Grouping, Shape, View};

impl Emitter<'_> {
    pub(super) fn start_load(&mut self, b: &mut Builder, id: StepId, access: &Access) {
        if !self.staged.contains_key(&(b.scope(), id)) {
            let indices = self.steps[id].inputs.first().map(|&indices| self.view(b, indices));
            let staging = Staging::new(b, self.frame, access, Direction::In(Space::Ub));
            staging.fetch(b, access, indices.as_ref());
            self.staged.insert((b.scope(), id), staging);
        }
    }

    pub(super) fn finish_load(&mut self, b: &mut Builder, id: StepId, access: &Access) -> View {
        self.start_load(b, id, access);
        let staging = self.staged.remove(&(b.scope(), id)).expect("the load was just started");
        staging.complete(b, access);
        let (frame, dtype) = (self.frame, holder(access.dtype));
        let elements = staging.bytes() / access.dtype.bytes();
        let mut view = staging.view.clone();
        if view.dtype != dtype {
            view = retyped(&view, b.temporary(elements * dtype.bytes()), dtype);
            convert_buffer(b, elements, &view, &staging.view);
        }
        if staging.is_direct || dtype.bytes() == 8 {
            return view;
        }
        let shape = frame.shape(b, self.steps[id].axes);
        let result = if shape.extent(frame.lane).is_none() && is_packed(&view, &shape) {
            spread(b, frame, &shape, &view.address, dtype)
        } else {
            let result = frame.temporary(b, &shape, dtype);
            shuffle(
                b,
                &shape,
                (&result, frame.bytes(&shape, dtype)),
                (&view, (elements - 1) * dtype.bytes()),
            );
            result
        };
        b.release(&view.address);
        result
    }

    /// The buffer that the store or export `sink` will send, if a vector instruction can write it.
    pub(super) fn sink_buffer(&mut self, b: &mut Builder, sink: StepId) -> Option<View> {
        let step = &self.steps[sink];
        match &step.action {
            Action::Store(access)
                if access.contiguous_axis() == Some(self.frame.lane) && access.axes() == step.axes =>
            {
                let staging = Staging::new(b, self.frame, access, Direction::Out);
                Some(self.staged.entry((b.scope(), sink)).insert_entry(staging).get().view.clone())
            }
            Action::Export => Some(self.export_buffer(b, sink)),
            _ => None,
        }
    }

    fn export_buffer(&self, b: &mut Builder, id: StepId) -> View {
        let (shape, dtype) = (self.frame.shape(b, self.steps[id].axes), self.steps[id].dtype);
        self.frame.dense(b.alloc(Space::Ub, self.frame.bytes(&shape, dtype), 2), &shape, dtype)
    }

    pub(super) fn export(&mut self, b: &mut Builder, id: StepId, value: &View) -> View {
        let shape = self.frame.shape(b, self.steps[id].axes);
        if b.is_passed_on(&value.address)
            && value.lies_like(&self.frame.dense(value.address.clone(), &shape, value.dtype), &shape)
        {
            return value.clone();
        }
        let dst = self.export_buffer(b, id);
        self.frame.over(&shape).copy(b, &dst, value);
        dst
    }

    pub(super) fn store(&mut self, b: &mut Builder, id: StepId, access: &Access, value: &View) -> View {
        let frame = self.frame;
        let staging = self
            .staged
            .remove(&(b.scope(), id))
            .unwrap_or_else(|| Staging::new(b, frame, access, Direction::Out));
        let (exact, padded) = (frame.exact_shape(b, access.axes()), frame.shape(b, access.axes()));
        let is_ready =
            staging.is_direct && b.is_passed_on(&value.address) && value.lies_like(&staging.view, &padded);
        let source = if is_ready && (access.blocked.is_none() || value.address == staging.view.address) {
            value
        } else {
            &staging.view
        };
        if source != value && value.dtype.bytes() == 8 {
            for_each_element(b, &exact, &copying(value.dtype), &[value], source);
        } else if source != value && staging.is_direct {
            frame.over(&padded).copy(b, source, value);
        } else if source != value {
            self.shuffle_out(b, self.steps[id].inputs[0], &exact, &staging, value);
        }
        if access.blocked.is_some() {
            zero_padding(b, frame, &padded, source);
        }
        staging.send(b, &source.address);
        source.clone()
    }

    fn shuffle_out(&self, b: &mut Builder, input: StepId, shape: &Shape, staging: &Staging, value: &View) {
        // A gather reads a buffer with no holes, whose groups are whole, and not bytes.
        let frame = Frame { grouped: false, ..self.frame.clone() };
        let (held, dtype) = (frame.shape(b, self.steps[input].axes), holder(value.dtype));
        let dense = frame.dense(value.address.clone(), &held, dtype);
        let mut src = value.clone();
        if !value.lies_like(&dense, &held) || value.address.offset != Expr::Const(0) {
            src = frame.temporary(b, &held, dtype);
            if dtype == value.dtype {
                frame.over(&held).copy(b, &src, value);
            } else {
                frame.over(&held).convert(b, Rounding::Nearest, &src, value);
            }
        }
        let elements = staging.bytes() / value.dtype.bytes();
        let dst = if dtype == value.dtype {
            staging.view.clone()
        } else {
            retyped(&staging.view, b.temporary(elements * dtype.bytes()), dtype)
        };
        let last = frame.bytes(&held, dtype) - dtype.bytes();
        shuffle(b, shape, (&dst, elements * dtype.bytes()), (&src, last));
        if dtype != value.dtype {
            convert_buffer(b, elements, &staging.view, &dst);
            b.release(&dst.address);
        }
        if src.address != value.address {
            b.release(&src.address);
        }
    }
}

/// The same arrangement of elements in another buffer and type.
fn retyped(view: &View, buffer: Address, dtype: DType) -> View {
    let scaled = |bytes: i64| bytes * dtype.bytes() as i64 / view.dtype.bytes() as i64;
    View {
        address: buffer.plus(&view.address.offset * dtype.bytes() / view.dtype.bytes()),
        dtype,
        strides: view.strides.iter().map(|&(axis, stride)| (axis, scaled(stride))).collect(),
        grouping: view.grouping.map(|group| Grouping { stride: scaled(group.stride), ..group }),
    }
}

/// Converts the first `elements` of the buffer that `src` is in.
fn convert_buffer(b: &mut Builder, elements: usize, dst: &View, src: &View) {
    let frame = Frame { lane: Axis::UNIT, rows: Vec::new(), padding: 1, grouped: false };
    let shape = Shape(vec![(frame.lane, elements)]);
    let flat = |view: &View| frame.dense(view.address.base.into(), &shape, view.dtype);
    frame.over(&shape).convert(b, Rounding::Nearest, &flat(dst), &flat(src));
}

/// Zeroes the lanes that follow the last channel in its block.
fn zero_padding(b: &mut Builder, frame: &Frame, shape: &Shape, view: &View) {
    let (span, unit) = (b.span(frame.lane).clone(), block_lanes(view.dtype));
    let channels = b.size(frame.lane) % unit;
    if channels == 0 {
        return;
    }
    let rows = shape.without(frame.lane);
    let last = View {
        address: view.address.plus(&span.valid / unit * view.offset(frame.lane, unit)),
        ..view.clone()
    };
    b.when(&span.valid % unit, |b| {
        if view.dtype.bytes() > 1 {
            return fill(
                b,
                &frame.over(&rows).sweep(&[&last]).skipping(channels),
                view.dtype,
                Scalar::Int(0).cast(view.dtype),
            );
        }
        // Bytes are cleared in pairs, and an odd channel's neighbour by a mask.
        let pairs = |operands| {
            Sweep::over(
                frame.over(&rows).block_dims(&vec![&last; operands]),
                vec![last.address.clone(); operands],
                DType::U16,
            )
        };
        if channels % 2 == 1 {
            let sweep = pairs(2).skipping(channels / 2);
            with_scalar(b, &sweep, VScalarOp::And, DType::U16, &0xff.into());
        }
        if channels + 1 < unit {
            fill(b, &pairs(1).skipping(channels.div_ceil(2)), DType::U16, Scalar::Int(0));
        }
    });
}
