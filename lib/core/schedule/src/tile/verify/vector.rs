//! The rules of the ops within UB.

use ge_isa::{BLOCK_BYTES, Instr, Space::Ub, Strided, block_lanes, is_vector_type};
use ge_ops::{BinaryOp, Computation};
use ge_tensor::DType;
use itertools::Itertools;

use super::{Checker, Verdict, require};
use crate::tile::lower::CopyMethod;
use crate::tile::{Elementwise, Formula, Term, View};

impl Checker<'_> {
    /// What holds for all of them: fixed extents, and operands in UB that have room.
    pub(super) fn in_ub(&self, indices: usize) -> Verdict {
        self.fixed_extents()?;
        self.counts(&[self.op.extents.len()], &[indices])?;
        require!(self.op.views().all(|view| self.tile(view).space == Ub), "its operands must lie in UB");
        self.op.inputs.iter().try_for_each(|input| self.holds(input, self.op.extents.iter(), true))
    }

    /// That the Vector unit can sweep the box, in types of which a block has up to so many `lanes`.
    pub(super) fn sweeps(&self, lanes: usize) -> Verdict {
        let extent = self.op.shape().extent(self.op.lane());
        require!(
            extent.is_none_or(|extent| extent.is_multiple_of(lanes)),
            "its last extent must be 1, or a multiple of {lanes}"
        );
        for view in self.op.views() {
            let tile = self.tile(view);
            require!(tile.dtype.bytes() < 8, "the Vector unit has no {}; use tile.each", tile.dtype);
            require!(
                extent.is_some() || tile.is_column(),
                "with a last extent of 1, its operands must be columns"
            );
            self.in_blocks(view)?;
            if let (Some(extent), true) = (extent, view.dims.len() > self.op.extents.len()) {
                let group = view.dims[view.dims.len() - 1].count();
                require!(
                    group.is_power_of_two()
                        && group >= block_lanes(tile.dtype)
                        && extent.is_multiple_of(group),
                    "a blocked operand's last size must be a power of two that divides the last extent"
                );
            }
        }
        Ok(())
    }

    pub(super) fn writes_box(&self) -> Verdict {
        self.op.outputs.iter().try_for_each(|output| self.holds(output, self.op.extents.iter(), false))
    }

    /// An instruction may write over an input only element by element.
    pub(super) fn no_overlap(&self, may_be_equal: bool) -> Verdict {
        let reach = |view: &View| {
            let steps = view.dims.iter().map(|dim| (dim.count() as i64 - 1) * dim.stride);
            let offset = view.offset.as_const()?;
            Some(steps.fold([offset; 2], |[low, high], step| [low + step.min(0), high + step.max(0)]))
        };
        for (input, output) in itertools::iproduct!(&self.op.inputs, &self.op.outputs) {
            let are_apart =
                || reach(input).zip(reach(output)).is_some_and(|(a, b)| a[1] < b[0] || b[1] < a[0]);
            require!(
                input.base != output.base || (may_be_equal && input == output) || are_apart(),
                "its output overlaps an input; write to another tile"
            );
        }
        Ok(())
    }

    pub(super) fn map(&self, formula: &Formula) -> Verdict {
        self.in_ub(0)?;
        require!(
            !formula.results.is_empty() && formula.results.len() == self.op.outputs.len(),
            "it must yield a value for each output"
        );
        for (result, output) in formula.results.iter().zip(&self.op.outputs) {
            let (made, held) = (formula.terms[result.0].dtype, self.tile(output).dtype);
            require!(made == held, "it yields {made} for a tile of {held}");
        }
        for term in &formula.terms {
            let dtypes = term.inputs.iter().map(|input| formula.terms[input.0].dtype).collect_vec();
            if let Elementwise::Input(index) = term.op {
                let held = self.op.inputs.get(index).map(|input| self.tile(input).dtype);
                require!(held == Some(term.dtype), "its body must take each input in its tile's type");
            }
            require!(
                exists(term, &dtypes),
                "the Vector unit has no {:?} from {dtypes:?} to {}",
                term.op,
                term.dtype
            );
        }
        self.writes_box()?;
        self.no_overlap(true)?;
        self.sweeps(formula.terms.iter().map(|term| block_lanes(term.dtype)).fold(1, usize::max))
    }

    pub(super) fn each(&self, formula: &Computation) -> Verdict {
        self.in_ub(0)?;
        let declared = formula.inputs.iter().chain(formula.output_types()).map(|ty| ty.dtype);
        require!(
            self.op.outputs.len() == 1 && declared.eq(self.op.views().map(|view| self.tile(view).dtype)),
            "its body must take each input and yield its one output, in their tiles' types"
        );
        self.writes_box()?;
        self.no_overlap(true)?;
        let (output, tile) = (&self.op.outputs[0], self.tile(&self.op.outputs[0]));
        if tile.element_bytes() == tile.dtype.bytes() {
            Ok(())
        } else {
            self.spreads_into(output, self.op.shape().points())
        }
    }

    fn spreads_into(&self, column: &View, points: usize) -> Verdict {
        let tile = self.tile(column);
        require!(
            column.covers(tile) && tile.shape.iter().product::<usize>() == points && tile.dtype.bytes() > 1,
            "it writes all of a column of 16 or 32 bits, which must have {points} elements"
        );
        Ok(())
    }

    pub(super) fn copy_in_ub(&self, src: &View, dst: &View) -> Verdict {
        self.in_ub(0)?;
        self.writes_box()?;
        self.no_overlap(false)?;
        let tile = self.tile(dst);
        match CopyMethod::of(self.program, self.op) {
            CopyMethod::Elements => Ok(()),
            CopyMethod::Blocks => self.sweeps(block_lanes(tile.dtype)),
            CopyMethod::Spread => self.spreads_into(dst, self.op.shape().points()),
            CopyMethod::Gather => {
                require!(tile.dtype.bytes() > 1, "bytes cannot be gathered; convert them to f16 first");
                require!(
                    src.base != dst.base && self.fills_its_tile(dst),
                    "a copy that gathers writes all of its output's tile, so must cover it but for padding"
                );
                Ok(())
            }
        }
    }

    /// Whether the box leaves no gap in `view`'s tile as long as a block of bytes.
    pub(super) fn fills_its_tile(&self, view: &View) -> bool {
        let (rank, tile) = (self.op.extents.len(), self.tile(view));
        let placed = view.by_axes(tile, view.base.into(), rank);
        let mut loops = crate::view::dims(&self.op.shape(), &[&placed], None);
        loops.sort_by_key(|dim| dim.strides[0]);
        let step = tile.element_bytes() as i64;
        let follows = |reach: i64, next: i64| {
            (0..BLOCK_BYTES as i64 * tile.dtype.bytes() as i64).contains(&(next - reach))
        };
        let reach = loops.iter().try_fold(step, |reach, dim| {
            follows(reach, dim.strides[0]).then(|| dim.strides[0] * dim.count as i64)
        });
        // Whole groups of lanes may be padding too.
        let spare = placed
            .grouping
            .map_or(0, |group| group.stride * (BLOCK_BYTES / group.lanes).saturating_sub(1) as i64);
        view.offset == 0.into()
            && reach.is_some_and(|reach| {
                follows(reach, tile.bytes() as i64) || (0..=spare).contains(&(tile.bytes() as i64 - reach))
            })
    }

    pub(super) fn reduce(&self, op: BinaryOp) -> Verdict {
        let [src, dst] = self.operands([&[Ub], &[Ub]])?;
        self.in_ub(0)?;
        self.same_type(src, dst)?;
        let dtype = self.tile(src).dtype;
        require!(is_vector_type(dtype), "the Vector unit cannot reduce {dtype}");
        is_combiner(op)?;
        self.holds(src, self.op.extents.iter(), false)?;
        self.holds(dst, self.op.extents.iter(), true)?;
        self.no_overlap(false)?;
        self.sweeps(block_lanes(dtype))?;
        let (shape, kept) = (self.op.shape(), dst.unblocked(self.op.extents.len()));
        if shape.extent(self.op.lane()).is_none() || !self.tile(dst).is_column() {
            return Ok(());
        }
        require!(op != BinaryOp::Mul, "the Vector unit cannot multiply across lanes");
        self.spreads_into(
            dst,
            shape.0.iter().filter(|dim| kept[dim.0.0].count() > 1).map(|dim| dim.1).product(),
        )
    }

    pub(super) fn fill(&self, first_lane: usize) -> Verdict {
        let [dst] = self.operands([&[Ub]])?;
        self.in_ub(0)?;
        self.writes_box()?;
        let lanes = self.op.shape().extent(self.op.lane()).unwrap_or(1);
        require!(
            first_lane <= lanes && (first_lane == 0 || lanes > 1),
            "its first lane is {first_lane}, of {lanes}"
        );
        self.sweeps(block_lanes(self.tile(dst).dtype))
    }

    pub(super) fn unpack(&self) -> Verdict {
        let views = self.operands([&[Ub], &[Ub]])?;
        let [packed, wide] = views.map(|view| self.tile(view));
        require!((packed.dtype, wide.dtype) == (DType::I8, DType::F16), "it turns i8 into f16");
        require!(
            views.iter().all(|view| view.covers(self.tile(view)) && !self.tile(view).is_column()),
            "it takes whole tiles"
        );
        require!(
            wide.bytes() == 4 * packed.bytes() && wide.bytes().is_multiple_of(ge_isa::REPEAT_BYTES),
            "its input must be a multiple of 64 bytes, and its output have twice as many elements"
        );
        Ok(())
    }

    pub(super) fn iota(&self, steps: &[i64]) -> Verdict {
        let [dst] = self.operands([&[Ub]])?;
        self.in_ub(1)?;
        require!(self.tile(dst).dtype == DType::I32, "it counts in i32");
        require!(steps.len() == self.op.extents.len(), "it needs a step for each extent");
        self.writes_box()?;
        self.sweeps(block_lanes(DType::I32))
    }
}

pub(super) fn is_combiner(op: BinaryOp) -> Verdict {
    require!(
        matches!(op, BinaryOp::Add | BinaryOp::Mul | BinaryOp::Max | BinaryOp::Min),
        "it reduces with add, mul, max or min"
    );
    Ok(())
}

/// Whether `term`, whose inputs have these types, is an instruction or can be made of some.
fn exists(term: &Term, inputs: &[DType]) -> bool {
    let (dtype, repeats, mask) = (term.dtype, 0, 0);
    let (dst, src, a, b) = (Strided::dense(()), Strided::dense(()), Strided::dense(()), Strided::dense(()));
    let takes = |count: usize| inputs.len() == count && inputs.iter().all(|&input| input == dtype);
    let is_real = |instr: Instr<(), u64>| instr.exists();
    match term.op {
        Elementwise::Input(_) | Elementwise::Element(_) => true,
        Elementwise::Const(_) => dtype.bytes() < 8,
        Elementwise::Unary(op) => takes(1) && is_real(Instr::VUnary { op, dtype, dst, src, repeats, mask }),
        Elementwise::Binary(op) => {
            takes(2) && is_real(Instr::VBinary { op, dtype, dst, a, b, repeats, mask })
        }
        Elementwise::WithScalar(op, _) => {
            takes(1) && is_real(Instr::VScalar { op, dtype, dst, src, scalar: 0, repeats, mask })
        }
        Elementwise::Convert(rounding) => matches!(*inputs, [from]
            if is_real(Instr::VConvert { from, to: dtype, rounding, dst, src, repeats, mask })),
        Elementwise::Reinterpret => matches!(*inputs, [from] if from.bytes() == dtype.bytes()),
        Elementwise::Select { .. } => {
            inputs.first().is_some_and(|&left| is_vector_type(left))
                && inputs.iter().all(|input| input.bytes() == dtype.bytes())
        }
        Elementwise::Function { .. } => takes(1) && matches!(dtype, DType::F16 | DType::F32),
    }
}
