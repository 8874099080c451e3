//! The step that widens weights of 4 or 8 bits.
//!
//! They lie in planes of 16 columns. So a row of a plane is one block of f16, and one block of scales serves all
//! rows of its block of K, through a stride of 0.

use ge_isa::{BLOCK_BYTES, Rounding, Space, VBinaryOp};
use ge_ops::{NarrowLayout, Scalar};
use ge_tensor::DType;

use super::Emitter;
use crate::nest::{Narrow, ZeroPoint};
use crate::tile::{self, Base, Builder, Compose, Elementwise, Expr, Extent, Formula, Kind, Op, Span};
use crate::view::{Grouping, View};

const COLUMNS: usize = NarrowLayout::PLANE_COLUMNS;

/// The current tile of the weights: its planes, and its rows in whole granules.
struct Part {
    planes: Span,
    rows: Span,
}

impl Part {
    /// Loads it from an argument that has so many elements for each `block` rows of a plane.
    fn load(
        &self,
        b: &mut Builder,
        name: &'static str,
        argument: usize,
        (each, block): (usize, usize),
    ) -> tile::View {
        let Self { planes, rows } = self;
        let (dtype, plane) =
            (b.tile(Base::Argument(argument)).dtype, b.whole(Base::Argument(argument)).dims[0].stride);
        let (length, valid) = (rows.extent.div_ceil(block) * each, rows.valid.clone().div_ceil(block) * each);
        let offset = &planes.origin * plane + &rows.origin / block * each;
        let dims = vec![Extent::new(&planes.valid, plane), Extent::new(&valid, 1)];
        let tile = b.alloc(name, Space::Ub, dtype, vec![planes.extent, length]);
        b.push(Op::new(
            Kind::Load { is_packed: false },
            [tile::View { base: Base::Argument(argument), offset, dims }],
            tile.clone(),
        ));
        if !planes.is_full() || valid != length.into() {
            b.push(
                Op::new(Kind::Pad(Scalar::Int(0).cast(dtype)), [], tile.clone())
                    .over([planes.valid.clone(), valid]),
            );
        }
        tile
    }
}

impl Emitter<'_> {
    pub(super) fn widen(&mut self, b: &mut Builder, narrow: &Narrow, dtype: DType) -> View {
        let (layout, lanes, depth) =
            (narrow.layout, b.span(narrow.lane).clone(), b.span(narrow.depth).clone());
        let whole = |size: Expr, unit: usize| size.div_ceil(unit);
        let part = Part {
            planes: Span {
                origin: b.origin(&narrow.column) / COLUMNS,
                extent: lanes.extent.div_ceil(COLUMNS),
                valid: whole(lanes.valid, COLUMNS),
            },
            rows: Span {
                extent: depth.extent.next_multiple_of(layout.granule()),
                valid: whole(depth.valid, layout.granule()) * layout.granule(),
                origin: depth.origin,
            },
        };
        let (planes, rows) = (part.planes.extent, part.rows.extent);
        let block = if layout.is_per_channel() { layout.padded_depth().max(rows) } else { layout.block };
        let levels = part.load(b, "levels", narrow.levels, (layout.row_bytes(), 1));
        let mut factors = vec![part.load(b, "scales", narrow.scales, (COLUMNS, block))];
        if let ZeroPoint::Argument(argument) = narrow.zero_point {
            factors.push(part.load(b, "zeros", argument, (COLUMNS, block)));
        }

        let wide = b.alloc("t", Space::Ub, DType::F16, vec![planes, rows * COLUMNS]);
        let kind = match layout.bits {
            4 => Kind::Unpack,
            _ => Kind::Map(Formula::single(Elementwise::Convert(Rounding::Nearest), [DType::I8], DType::F16)),
        };
        b.push(Op::new(kind, [levels], wide.clone()).over(wide.sizes()));

        let weights = b.alloc("operand", Space::Ub, dtype, vec![planes, rows, COLUMNS]).base;
        let blocks = rows.div_ceil(block);
        let shape = [planes, blocks, rows / blocks, COLUMNS];
        let by_block =
            factors.iter().map(|factor| tile::View::dense(factor.base, &[planes, blocks, 1, COLUMNS]));
        let inputs: Vec<_> = [tile::View::dense(wide.base, &shape)].into_iter().chain(by_block).collect();
        b.push(
            Op::new(
                Kind::Map(dequantised(narrow.zero_point, dtype)),
                inputs,
                tile::View::dense(weights, &shape),
            )
            .over(shape),
        );

        self.passed_on.push(weights);
        let (size, row) =
            (dtype.bytes() as i64, (COLUMNS * dtype.bytes()).next_multiple_of(BLOCK_BYTES) as i64);
        View {
            address: weights.into(),
            dtype,
            strides: vec![(narrow.lane, size), (narrow.depth, row)],
            grouping: Some(Grouping { axis: narrow.lane, lanes: COLUMNS, stride: rows as i64 * row })
                .filter(|_| planes > 1),
        }
    }
}

/// From the levels as f16, the scales, and any tile of zero points.
fn dequantised(zero_point: ZeroPoint, dtype: DType) -> Formula {
    let (mut formula, exact) = (Formula::default(), if dtype == DType::F16 { dtype } else { DType::F32 });
    let (levels, scales) = (formula.input(0, DType::F16), formula.input(1, dtype));
    let zeros = matches!(zero_point, ZeroPoint::Argument(_)).then(|| formula.input(2, dtype));
    let [mut levels, scales] = [levels, scales].map(|term| formula.convert(term, exact));
    if let Some(zeros) = zeros {
        let zeros = formula.convert(zeros, exact);
        levels = formula.binary(VBinaryOp::Sub, levels, zeros);
    }
    if let ZeroPoint::Number(number) = zero_point
        && number.as_f64() != 0.0
    {
        levels = formula.shift(levels, -number.as_f64());
    }
    let product = formula.mul(levels, scales);
    formula.results = vec![formula.convert(product, dtype)];
    formula
}
