//! The rules of the ops that move tiles between memories, and of the Cube's.

use ge_isa::Space::{Bias, Gm, L0a, L0b, L0c, L1, Ub};
use ge_isa::{FRACTAL_BYTES, FRACTAL_ROWS, block_lanes, is_convertible, is_cube_type};
use ge_ops::Scalar;
use ge_tensor::DType;

use super::{Checker, Verdict, memory, require};
use crate::tile::{Expr, Extent, Unfolding, View};

/// The largest window size, stride or dilation that `img2col` takes.
const MOST_STEP: usize = 1023;

fn sizes(dims: &[Extent]) -> impl ExactSizeIterator<Item = &Expr> {
    dims.iter().map(|dim| &dim.size)
}

impl Checker<'_> {
    /// That each row of the box `far` can be a burst from or to a row of `chip`.
    fn bursts(&self, far: &[Extent], chip: &View) -> Verdict {
        require!(
            !self.tile(chip).is_column(),
            "a move cannot reach a column; tile.copy spreads and packs one"
        );
        require!(
            !far.is_empty() && chip.dims.len() >= far.len(),
            "its operands must have the same rank, of 1 or more"
        );
        let last = &far[far.len() - 1];
        require!(last.stride == 1 || last.size == 1.into(), "the last dimension in GM must be contiguous");
        self.in_blocks(chip)?;
        self.holds(chip, sizes(far), false)
    }

    /// That `view` is `[planes, rows..., C0]`, with the rows of a plane next to each other.
    fn in_planes(&self, view: &View) -> Verdict {
        let c0 = block_lanes(self.tile(view).dtype);
        require!(
            view.dims.len() > 1 && view.dims[view.dims.len() - 1].count() == c0,
            "a tile in L1 must be [planes, rows, {c0}]"
        );
        self.in_blocks(view)
    }

    fn plain(&self, view: &View, rank: usize) -> Verdict {
        require!(
            view.dims.len() == rank,
            "an operand has {} dimensions, where it needs {rank}",
            view.dims.len()
        );
        Ok(())
    }

    /// The lanes of a move start a block.
    fn starts_rows(&self, rank: usize) -> Verdict {
        require!(
            self.op.indices.get(rank - 1).is_none_or(|start| *start == 0.into()),
            "its last index must be 0"
        );
        Ok(())
    }

    pub(super) fn load(&self) -> Verdict {
        let [gm, chip] = self.operands([&[Gm], &[Ub, L1]])?;
        self.same_type(gm, chip)?;
        self.counts(&[0], &[0, gm.dims.len()])?;
        self.bursts(&gm.dims, chip)?;
        self.starts_rows(gm.dims.len())?;
        if self.tile(chip).space == L1 && chip.dims.len() > gm.dims.len() {
            return self.in_planes(chip);
        }
        self.plain(chip, gm.dims.len())
    }

    pub(super) fn load_patch(&self) -> Verdict {
        let [gm, l1] = self.operands([&[Gm], &[L1]])?;
        self.same_type(gm, l1)?;
        self.counts(&[0], &[0])?;
        self.plain(gm, 5)?;
        self.patch(l1)?;
        let c0 = block_lanes(self.tile(l1).dtype) as i64;
        require!(
            gm.dims[4].size == c0.into() && gm.dims[3].stride == c0,
            "a line's pixels must be blocks in a row"
        );
        self.bursts(&gm.dims, l1)
    }

    fn patch(&self, view: &View) -> Verdict {
        require!(
            view.dims.len() == 5 && view.covers(self.tile(view)),
            "a patch is a whole tile [images, planes, height, width, C0]"
        );
        self.in_planes(view)
    }

    pub(super) fn load_image(&self, strides: &[i64]) -> Verdict {
        let [_, _, l1] = self.operands([&[Gm], &[Gm], &[L1]])?;
        require!(self.tile(l1).dtype == DType::F32, "AIPP gives f32");
        self.counts(&[strides.len()], &[1])?;
        self.plain(l1, strides.len())?;
        self.bursts(
            &self
                .op
                .extents
                .iter()
                .zip(strides)
                .map(|(size, &stride)| Extent::new(size, stride))
                .collect::<Vec<_>>(),
            l1,
        )
    }

    pub(super) fn gather(&self) -> Verdict {
        self.moves_rows(self.operands([&[Gm], &[Ub], &[Ub]])?, 0)
    }

    pub(super) fn put(&self) -> Verdict {
        let [numbers, ub, table] = self.operands([&[Ub], &[Ub], &[Gm]])?;
        self.moves_rows([table, numbers, ub], self.op.extents.len())
    }

    /// After its rows, the table has so many dimensions that `follow` the extents.
    fn moves_rows(&self, [table, numbers, ub]: [&View; 3], follow: usize) -> Verdict {
        let rank = self.op.extents.len();
        self.same_type(table, ub)?;
        self.counts(&[rank], &[0])?;
        let dtype = self.tile(numbers).dtype;
        require!(matches!(dtype, DType::I32 | DType::I64), "its row numbers are {dtype}, not i32 or i64");
        require!(table.dims.len() > 1 + follow, "its table needs at least {} dimensions", 2 + follow);
        let row = &table.dims[1 + follow..];
        self.plain(ub, rank + row.len())?;
        self.holds(numbers, self.op.extents.iter(), true)?;
        self.holds(&View { dims: ub.dims[..rank].to_vec(), ..ub.clone() }, self.op.extents.iter(), false)?;
        self.in_blocks(ub)?;
        self.bursts(row, &View { dims: ub.dims[rank..].to_vec(), ..ub.clone() })
    }

    pub(super) fn store(&self, is_atomic: bool) -> Verdict {
        let [ub, gm] = self.operands([&[Ub], &[Gm]])?;
        self.same_type(ub, gm)?;
        self.counts(&[0], &[0])?;
        let dtype = self.tile(ub).dtype;
        require!(!is_atomic || is_convertible(dtype), "there is no atomic add of {dtype}");
        self.plain(ub, gm.dims.len())?;
        self.bursts(&gm.dims, ub)
    }

    pub(super) fn pad(&self, value: Scalar) -> Verdict {
        let ([chip], rank) = (self.operands([&[Ub, L1]])?, self.op.extents.len());
        self.counts(&[rank], &[0, rank])?;
        self.bursts(&self.op.extents.iter().map(|size| Extent::new(size, 1)).collect::<Vec<_>>(), chip)?;
        self.starts_rows(rank)?;
        let tile = self.tile(chip);
        require!(
            value.to_bits(tile.dtype) == 0 || (tile.space == Ub && tile.dtype.bytes() < 8),
            "L1 and 64-bit tiles are padded with 0"
        );
        if tile.space == Ub {
            return self.plain(chip, rank);
        }
        require!(chip.covers(tile), "in L1 it pads a whole tile");
        if chip.dims.len() > rank { self.in_planes(chip) } else { Ok(()) }
    }

    pub(super) fn copy(&self, is_transposed: bool) -> Verdict {
        if self.op.outputs.iter().any(|output| self.tile(output).space == Bias) {
            return self.copy_to_bias(is_transposed);
        }
        let [src, dst] = self.operands([&[Ub, L1], &[Ub, L1, L0a, L0b]])?;
        self.same_type(src, dst)?;
        let (path, rank) = ([src, dst].map(|view| self.tile(view).space), self.op.extents.len());
        self.counts(&[rank], &[0])?;
        require!(
            !is_transposed || matches!(path[1], L0a | L0b),
            "only a copy to L0A or L0B transposes; in UB, copy a transposed view"
        );
        match path {
            [Ub, Ub] => self.copy_in_ub(src, dst),
            [Ub, L1] => {
                self.fixed_extents()?;
                require!(!self.tile(src).is_column(), "a move cannot reach a column");
                [src, dst].into_iter().try_for_each(|view| {
                    self.in_blocks(view)?;
                    self.holds(view, self.op.extents.iter(), false)
                })
            }
            [L1, Ub] => [src, dst].into_iter().try_for_each(|view| {
                self.plain(view, rank)?;
                self.bursts(
                    &self.op.extents.iter().map(|size| Extent::new(size, 1)).collect::<Vec<_>>(),
                    view,
                )
            }),
            [L1, _] => {
                self.counts(&[2], &[0])?;
                self.plain(src, 3)?;
                self.in_planes(src)?;
                let (rows, c0) = (&src.dims[1], src.dims[2].count() as i64);
                require!(
                    rows.count() == 1 || rows.stride == c0,
                    "the rows of a plane must be next to each other"
                );
                let [rows, depth] = [&self.op.extents[0], &self.op.extents[1]];
                self.holds(
                    src,
                    (if is_transposed { [depth, rows] } else { [rows, depth] }).into_iter(),
                    false,
                )?;
                self.fractals(dst, rows, depth)
            }
            [from, to] => {
                Err(format!("the chip has no path from {} to {}; go through L1", memory(from), memory(to)))
            }
        }
    }

    /// That `view` is a whole tile of L0A or L0B with room for so many rows and so much of K.
    fn fractals(&self, view: &View, rows: &Expr, depth: &Expr) -> Verdict {
        let (tile, c0) = (self.tile(view), block_lanes(self.tile(view).dtype));
        require!(is_cube_type(tile.dtype), "the Cube does not multiply {}", tile.dtype);
        require!(view.covers(tile), "it takes a whole tile of {}", memory(tile.space));
        let [rows, depth] = [rows, depth].map(|size| size.as_const().unwrap_or(1).max(0) as usize);
        let needed = rows.div_ceil(FRACTAL_ROWS).saturating_mul(depth.div_ceil(c0));
        let has = tile.bytes() / FRACTAL_BYTES;
        require!(
            needed <= has,
            "{rows} rows with a K of {depth} are {needed} fractals, and {} has {has}",
            tile.name
        );
        Ok(())
    }

    pub(super) fn img2col(&self, unfolding: &Unfolding) -> Verdict {
        let [patch, l0a] = self.operands([&[L1], &[L0a]])?;
        self.same_type(patch, l0a)?;
        self.counts(&[4], &[5])?;
        self.patch(patch)?;
        let mut steps = [unfolding.window, unfolding.strides, unfolding.dilations].into_iter().flatten();
        require!(
            steps.all(|step| (1..=MOST_STEP).contains(&step)),
            "its window, strides and dilations must be 1 to {MOST_STEP}"
        );
        let extents = &self.op.extents;
        let rows = (&extents[1] * &extents[2]).div_ceil(FRACTAL_ROWS) * FRACTAL_ROWS * &extents[0];
        self.fractals(l0a, &rows, &extents[3])
    }

    pub(super) fn mma(&self) -> Verdict {
        self.counts(&[3], &[0, 1])?;
        let [a, b, sums] = match self.op.inputs.len() {
            3 => self.operands_with_bias()?,
            _ => self.operands([&[L0a], &[L0b], &[L0c]])?,
        };
        let (dtype, tile, extents) = (self.tile(a).dtype, self.tile(sums), &self.op.extents);
        require!(dtype == self.tile(b).dtype, "it multiplies {dtype} by {}", self.tile(b).dtype);
        let wide = if dtype == DType::I8 { DType::I32 } else { DType::F32 };
        require!(tile.dtype == wide, "products of {dtype} accumulate in {wide}, not in {}", tile.dtype);
        self.fractals(a, &extents[0], &extents[2])?;
        self.fractals(b, &extents[1], &extents[2])?;
        let rows = extents[0].as_const().map(|rows| (rows.max(1) as usize).next_multiple_of(FRACTAL_ROWS));
        require!(
            sums.covers(tile)
                && tile.shape.len() == 3
                && (Some(tile.shape[1]), tile.shape[2]) == (rows, FRACTAL_ROWS),
            "its accumulator must be a whole tile [N / 16, M, 16], with M fixed and rounded up to 16"
        );
        self.holds(sums, extents[..2].iter(), false)
    }

    pub(super) fn drain(&self) -> Verdict {
        let ([sums, ub], rank) = (self.operands([&[L0c], &[Ub]])?, self.op.extents.len());
        self.counts(&[rank], &[0])?;
        self.fixed_extents()?;
        let lanes = sums.dims.last().filter(|_| sums.dims.len() == rank + 1);
        require!(
            lanes == Some(&Extent::new(FRACTAL_ROWS, 1)),
            "its input must be blocked, as [N / 16, rows, 16]"
        );
        let tile = self.tile(ub);
        require!(
            is_convertible(tile.dtype) && !tile.is_column(),
            "it cannot give this tile of {}",
            tile.dtype
        );
        self.in_blocks(ub)?;
        [sums, ub].into_iter().try_for_each(|view| self.holds(view, self.op.extents.iter(), false))
    }
}
