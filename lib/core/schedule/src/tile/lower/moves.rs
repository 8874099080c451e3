//! The ops that move tiles between GM, L1 and UB.

use ge_isa::{BLOCK_BYTES, Instr, MAX_BURSTS, Space, block_lanes};
use ge_ops::Scalar;
use itertools::{Itertools, izip};

use super::Lowering;
use super::transfer::{Direction, Leg, Transfer};
use crate::nest::Axis;
use crate::program::{Address, Builder, Expr, Statement};
use crate::tile::{Extent, Op, View};
use crate::view::{Dim, Shape, dims, merged, offset_at};

impl Lowering<'_> {
    /// The move of the box `far`, which lies at `address`, from or to its place at `start` in `chip`.
    fn transfer(&self, address: Address, far: &[Extent], chip: &View, start: &[Expr]) -> Transfer {
        let size = self.storage.tile(chip).dtype.bytes();
        let (near, last) = (chip.unblocked(far.len()), far.len() - 1);
        let most = |dim: usize| (far[dim].size.range(&self.ranges)[1].max(1) as usize).min(near[dim].count());
        let leg = |dim: usize| Leg {
            count: near[dim].count(),
            start: start.get(dim).cloned().unwrap_or(0.into()),
            valid: far[dim].size.clone(),
            gm_stride: far[dim].stride * size as i64,
            chip_stride: near[dim].stride * size as i64,
        };
        Transfer {
            gm: address,
            run: &far[last].size * size,
            longest: most(last) * size,
            pitch: near[last].count() * size,
            legs: (0..last).rev().map(leg).collect(),
        }
    }

    pub(super) fn load(&self, b: &mut Builder, op: &Op) {
        let (gm, chip) = (&op.inputs[0], &op.outputs[0]);
        let tile = self.storage.tile(chip);
        let direction = match chip.dims.len() > gm.dims.len() {
            true => Direction::InAsFractals(chip.dims[0].stride as usize * tile.dtype.bytes()),
            false => Direction::In(tile.space),
        };
        let transfer = self.transfer(self.storage.address(gm), &gm.dims, chip, &op.indices);
        transfer.emit(b, direction, &self.storage.address(chip));
    }

    pub(super) fn store(&self, b: &mut Builder, op: &Op, is_atomic: bool) {
        let (chip, gm) = (&op.inputs[0], &op.outputs[0]);
        let direction = Direction::Out(is_atomic.then_some(self.storage.tile(chip).dtype));
        self.transfer(self.storage.address(gm), &gm.dims, chip, &[]).emit(
            b,
            direction,
            &self.storage.address(chip),
        );
    }

    pub(super) fn load_image(&self, b: &mut Builder, op: &Op, shape: [usize; 3], strides: &[i64]) {
        let ([images, settings], chip) = ([&op.inputs[0], &op.inputs[1]], &op.outputs[0]);
        let [channels, height, width] = shape.map(Expr::from);
        let has_one_row = settings.dims.first().is_none_or(|dim| dim.size == 1.into());
        let settings_stride = if has_one_row { 0 } else { 4 * ge_aipp::Settings::WORDS };
        let far = izip!(&op.extents, strides).map(|(size, &stride)| Extent::new(size, stride)).collect_vec();
        let first = Address::from(images.base).plus(&op.indices[0] * self.storage.tile(chip).dtype.bytes());
        let (transfer, dst) = (self.transfer(first, &far, chip, &[]), self.storage.address(chip));
        transfer.for_each_move(b, Direction::In(Space::L1), &dst, |b, next| {
            b.issue(Instr::LoadImage {
                dst: next.chip,
                images: self.storage.address(images),
                settings: self.storage.address(settings),
                bursts: next.count,
                bytes: next.bytes,
                dst_stride: next.chip_stride,
                src_stride: next.gm_stride,
                first: next.gm.offset,
                channels,
                height,
                width,
                settings_stride: settings_stride.into(),
                images_bytes: self.storage.tile(images).bytes().into(),
            });
        });
    }

    pub(super) fn copy_to_ub(&self, b: &mut Builder, op: &Op) {
        let (l1, ub) = (&op.inputs[0], &op.outputs[0]);
        let far = izip!(&op.extents, &l1.dims).map(|(size, dim)| Extent::new(size, dim.stride)).collect_vec();
        let transfer = self.transfer(self.storage.address(l1), &far, ub, &[]);
        transfer.for_each_move(b, Direction::In(Space::Ub), &self.storage.address(ub), |b, next| {
            b.issue(Instr::CopyToUb {
                dst: next.chip,
                src: next.gm,
                bursts: next.count,
                bytes: next.bytes,
                dst_stride: next.chip_stride,
                src_stride: next.gm_stride,
            });
        });
    }

    pub(super) fn gather(&self, b: &mut Builder, op: &Op) {
        self.move_rows(b, op, [&op.inputs[0], &op.inputs[1], &op.outputs[0]], 0, Direction::In(Space::Ub));
    }

    pub(super) fn put(&self, b: &mut Builder, op: &Op) {
        self.move_rows(
            b,
            op,
            [&op.outputs[0], &op.inputs[0], &op.inputs[1]],
            op.extents.len(),
            Direction::Out(None),
        );
    }

    /// One move for each number. After its rows, the table has so many dimensions that `follow` the extents.
    fn move_rows(
        &self,
        b: &mut Builder,
        op: &Op,
        [table, numbers, chip]: [&View; 3],
        follow: usize,
        direction: Direction,
    ) {
        let rank = op.extents.len();
        let numbers = self.storage.operand(numbers, rank);
        let shape = Shape((0..rank).map(|axis| (Axis(axis), 0)).collect());
        b.batch(|b| {
            b.repeat_each(&op.extents, |b, at| {
                let (var, address) = (b.var(), numbers.element(&shape, at));
                b.push(Statement::LoadIndex {
                    var,
                    address,
                    dtype: numbers.dtype,
                    limit: table.dims[0].size.clone(),
                });
                let gm = self.storage.address(&table.part(&[&[var.into()], &at[..follow]].concat(), &[]));
                let row = View { dims: chip.dims[rank..].to_vec(), ..chip.part(at, &[]) };
                self.transfer(gm, &table.dims[1 + follow..], &row, &[]).emit(
                    b,
                    direction,
                    &self.storage.address(&row),
                );
            });
        });
    }

    pub(super) fn pad(&self, b: &mut Builder, op: &Op, value: Scalar) {
        let (chip, address) = (&op.outputs[0], self.storage.address(&op.outputs[0]));
        let tile = self.storage.tile(chip);
        let data = op.extents.iter().map(|size| Extent::new(size, 0)).collect_vec();
        let mut transfer = self.transfer(address.clone(), &data, chip, &op.indices);
        let (mut blocks, block) = (transfer.pitch / BLOCK_BYTES, BLOCK_BYTES as i64);
        let mut place = (0, block);
        if chip.dims.len() > data.len() {
            (blocks, place) =
                (chip.dims[0].count(), (data.len() - 1, chip.dims[0].stride * tile.dtype.bytes() as i64));
        }
        let valid = transfer.run.clone().div_ceil(BLOCK_BYTES);
        let blocks = Leg { count: blocks, start: 0.into(), valid, gm_stride: 0, chip_stride: place.1 };
        transfer.legs.insert(place.0, blocks);
        match tile.space {
            Space::Ub => transfer.fill_rest_of_ub(b, &address, tile.dtype, value),
            _ => transfer.fill_rest_of_l1(b, &address),
        }
    }

    pub(super) fn copy_to_l1(&self, b: &mut Builder, op: &Op) {
        let (shape, rank) = (op.shape(), op.extents.len());
        let [src, dst] = [&op.inputs[0], &op.outputs[0]].map(|view| self.storage.operand(view, rank));
        let (along, c0) = (Axis(rank - 1), block_lanes(src.dtype));
        // The groups in UB may end in padding that L1 has no room for.
        let lanes = shape.extent(along).unwrap_or(1).next_multiple_of(c0);
        let whole = src.grouping.map_or(lanes, |group| lanes / group.lanes * group.lanes);
        let pieces = [(0, whole), (whole, lanes - whole)];
        b.batch(|b| {
            for (start, extent) in pieces.into_iter().filter(|piece| piece.1 > 0) {
                let (dst, src) = (dst.shifted(along, start), src.shifted(along, start));
                let shape = Shape([&shape.without(along).0[..], &[(along, extent)]].concat());
                copy_blocks(b, [&dst.address, &src.address], dims(&shape, &[&dst, &src], Some((along, c0))));
            }
        });
    }
}

/// Copies one block from UB to L1 at each point of `dims`.
fn copy_blocks(b: &mut Builder, [dst, src]: [&Address; 2], dims: Vec<Dim>) {
    let (mut loops, block) = (merged(dims), BLOCK_BYTES as i64);
    let contiguous = loops.iter().position(|dim| dim.strides == [block, block]);
    let bytes = block * contiguous.map_or(1, |index| loops.remove(index).count) as i64;
    let can_burst = |dim: &Dim| dim.count <= MAX_BURSTS && dim.strides.iter().all(|&stride| stride >= bytes);
    let longest = loops.iter().positions(can_burst).max_by_key(|&index| loops[index].count);
    let bursts = longest.map_or(Dim { count: 1, strides: vec![bytes; 2] }, |index| loops.remove(index));
    b.repeat_each(&loops.iter().map(|dim| dim.count.into()).collect_vec(), |b, indices| {
        b.issue(Instr::CopyToL1 {
            dst: dst.plus(offset_at(&loops, indices, 0)),
            src: src.plus(offset_at(&loops, indices, 1)),
            bursts: bursts.count.into(),
            bytes: bytes.into(),
            dst_stride: bursts.strides[0].into(),
            src_stride: bursts.strides[1].into(),
        });
    });
}
