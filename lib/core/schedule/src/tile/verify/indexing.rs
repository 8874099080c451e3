//! The rules of the ops within UB that follow indices, or make them.

use ge_isa::{SORTED_PAIRS, Space::Ub, block_lanes, is_vector_type};
use ge_ops::BinaryOp;
use ge_tensor::DType;

use super::vector::is_combiner;
use super::{Checker, Verdict, require};
use crate::tile::View;

impl Checker<'_> {
    fn holds_indices(&self, view: &View, limit: usize) -> Verdict {
        let dtype = self.tile(view).dtype;
        require!(matches!(dtype, DType::I32 | DType::I64), "indices are i32 or i64, not {dtype}");
        require!((1..=i32::MAX as usize).contains(&limit), "its limit must be from 1 to {}", i32::MAX);
        Ok(())
    }

    pub(super) fn check_index(&self, limit: usize) -> Verdict {
        let [indices, checked] = self.operands([&[Ub], &[Ub]])?;
        self.in_ub(self.op.extents.len())?;
        self.holds_indices(indices, limit)?;
        require!(self.tile(checked).dtype == DType::I32, "its output holds i32");
        self.writes_box()?;
        require!(indices.base != checked.base, "its output overlaps an input; write to another tile");
        if self.tile(indices).dtype == DType::I64 {
            require!(self.fills_its_tile(checked), "it must cover its output's tile, but for padding");
            return Ok(());
        }
        require!(checked.is_box(self.tile(checked), &self.op.shape()), "it must cover its output's tile");
        self.sweeps(block_lanes(DType::I32))
    }

    pub(super) fn pick(&self) -> Verdict {
        let [table, offsets, picked] = self.operands([&[Ub], &[Ub], &[Ub]])?;
        self.fixed_extents()?;
        self.counts(&[self.op.extents.len()], &[0])?;
        self.same_type(table, picked)?;
        self.no_overlap(false)?;
        let (tile, of_offsets) = (self.tile(picked), self.tile(offsets));
        require!(
            self.op.views().all(|view| view.covers(self.tile(view))) && picked.is_box(tile, &self.op.shape()),
            "it works on whole tiles"
        );
        require!(
            of_offsets.dtype == DType::I32 && of_offsets.shape == tile.shape,
            "its offsets must be i32, in the shape of its output"
        );
        require!(
            tile.dtype.bytes() == 4 || (tile.dtype.bytes() == 2 && !tile.is_column()),
            "it picks elements of 32 bits, or of 16 into a tile that is no column"
        );
        Ok(())
    }

    pub(super) fn scan(&self, combiner: BinaryOp, dimension: usize) -> Verdict {
        let [src, dst] = self.operands([&[Ub], &[Ub]])?;
        self.in_ub(0)?;
        self.same_type(src, dst)?;
        is_combiner(combiner)?;
        let (dtype, rank) = (self.tile(src).dtype, self.op.extents.len());
        require!(matches!(dtype, DType::F32 | DType::I32), "it works in f32 or i32, not in {dtype}");
        require!(dimension < rank, "its box has {rank} dimensions, counted from 0");
        require!(src.dims.len().max(dst.dims.len()) <= rank, "it takes no blocked operand");
        self.writes_box()?;
        self.no_overlap(true)?;
        self.sweeps(block_lanes(dtype))
    }

    pub(super) fn sort(&self) -> Verdict {
        let (inputs, outputs) = (&self.op.inputs, &self.op.outputs);
        require!(
            inputs.len() == 2 && (1..=2).contains(&outputs.len()),
            "it takes 2 inputs, and 1 or 2 outputs"
        );
        self.counts(&[2], &[0])?;
        self.in_ub(0)?;
        self.no_overlap(false)?;
        let length = self.op.columns();
        require!(length.is_multiple_of(SORTED_PAIRS), "its last extent must be a multiple of {SORTED_PAIRS}");
        require!(
            self.op.views().all(|view| self.tile(view).dtype.bytes() == 4 && view.dims.len() == 2),
            "its operands are rows of 32-bit elements"
        );
        for input in inputs {
            self.holds(input, self.op.extents.iter(), false)?;
            self.in_blocks(input)?;
        }
        for (output, input) in outputs.iter().zip(inputs.iter().rev()) {
            self.same_type(input, output)?;
            let kept = output.dims[1].count();
            require!(
                output.covers(self.tile(output))
                    && output.dims == outputs[0].dims
                    && output.dims[0].size == self.op.extents[0]
                    && (2..=length).contains(&kept),
                "its outputs are whole tiles of one shape, with a row of at most {length} for each of its own"
            );
            self.in_blocks(output)?;
        }
        Ok(())
    }

    pub(super) fn scatter(&self, limit: usize, combiner: Option<BinaryOp>) -> Verdict {
        let [numbers, updates, rows] = self.operands([&[Ub], &[Ub], &[Ub]])?;
        let (extents, dtype) = (&self.op.extents, self.tile(rows).dtype);
        self.fixed_extents()?;
        self.counts(&[extents.len()], &[1])?;
        self.holds_indices(numbers, limit)?;
        self.same_type(updates, rows)?;
        self.no_overlap(false)?;
        combiner.map_or(Ok(()), is_combiner)?;
        require!(
            if combiner.is_some() { is_vector_type(dtype) } else { matches!(dtype.bytes(), 2 | 4) },
            "it cannot update {dtype}"
        );
        require!(
            numbers.dims.len() == 1
                && updates.dims.len() == extents.len()
                && rows.dims.len() == extents.len(),
            "it takes a list of row numbers, and updates and rows that have a dimension for each extent"
        );
        self.holds(numbers, extents[..1].iter(), false)?;
        self.holds(updates, extents.iter(), false)?;
        self.holds(&rows.first_row(), extents[1..].iter(), false)?;
        let are_blocks = self.op.has_rows_of_blocks(self.program);
        require!(are_blocks || !self.tile(rows).is_column(), "only a column can update a column");
        Ok(())
    }
}
