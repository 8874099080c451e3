//! The way from L1 to a Vector core. AIPP reaches only L1, and only the Cube leads out of there, so a
//! patch of pixels is multiplied by the identity.

use ge_isa::{Comparison, FRACTAL_ROWS, Rounding, Space, block_lanes};
use ge_ops::Scalar;
use ge_tensor::DType;

use super::edit::add_tile;
use super::rings::Edge;
use crate::tile::{
    Compose, Elementwise, Expr, Fault, Formula, Kind, Op, Program, Statement, Tile, Var, View,
};

const PIXEL: DType = DType::F32;
/// The blocks of pixels that one matmul takes.
const CHUNK: usize = 256;
const COPY: Kind = Kind::Copy { is_transposed: false };

/// If `body` needs one, starts it with making the identity in L0B, as a block for each of 16 columns.
pub fn add_identity(program: &mut Program, body: &mut Vec<Statement>) -> Option<View> {
    let mut origin = None;
    let mut note = |op: &Op| {
        if op.views().map(|view| program.tile(view.base).space).eq([Space::L1, Space::Ub]) {
            origin.get_or_insert(op.origin);
        }
    };
    body.iter().for_each(|statement| statement.each_op(&mut note));
    let (origin, size) = (origin?, [FRACTAL_ROWS, block_lanes(PIXEL)]);

    let mut statements = Vec::new();
    let mut tile = |name, space, dtype, leading: &[usize]| {
        let tile = Tile { origin, ..Tile::new(name, space, dtype, [leading, &size].concat()) };
        let (alloc, view) = add_tile(program, tile);
        statements.push(alloc);
        view
    };
    let distance = tile("distance", Space::Ub, DType::I32, &[]);
    let ub = tile("identity", Space::Ub, PIXEL, &[]);
    let l1 = tile("identity1", Space::L1, PIXEL, &[1]);
    let l0 = tile("identity0", Space::L0b, PIXEL, &[1, 1]);
    let mut is_zero = Formula::default();
    let input = is_zero.input(0, DType::I32);
    let (float, zero) = (
        is_zero.term(Elementwise::Convert(Rounding::Nearest), &[input], PIXEL),
        is_zero.constant(0.0, PIXEL),
    );
    is_zero.results = vec![is_zero.compare(Comparison::Eq, float, zero)];
    let ops = [
        Op::new(Kind::Iota(vec![1, -1]), [], distance.clone()).at([0]),
        Op::new(Kind::Map(is_zero), [distance], ub.clone()),
        Op::new(COPY, [ub], l1.clone()),
        Op::new(COPY, [l1], l0.clone()),
    ];
    statements.extend(ops.map(|op| Statement::Op(Op { origin, ..op.over(size) })));
    body.splice(0..0, statements);
    Some(l0)
}

/// Replaces a copy from L1 to UB.
pub fn through_cube(edge: &mut Edge, identity: Option<&View>) -> Result<(), Fault> {
    let (op, c0) = (edge.op, block_lanes(PIXEL));
    let (l1, ub) = (&op.inputs[0], &op.outputs[0]);
    let tile = edge.program.tile(l1.base);
    let is_patch = tile.dtype == PIXEL && l1.covers(tile) && l1.sizes() == ub.sizes();
    let Some(identity) = identity.filter(|_| is_patch) else {
        let reason = "on a split chip, only a whole tile of f32 can go from L1 to UB; load it from GM".into();
        return Err(Fault { origin: op.origin, reason });
    };
    let blocks = tile.bytes() / ge_isa::BLOCK_BYTES;
    if op.extents != l1.sizes() {
        edge.push(Op::new(Kind::Pad(Scalar::Float(0.0)), [], l1.clone()).over(&op.extents));
    }
    let ring = edge.ring(PIXEL, l1.dims.iter().map(|dim| dim.count()).collect());

    let (whole, rest) = (blocks / CHUNK, blocks % CHUNK);
    for (start, count, rows) in [(0, whole, CHUNK), (whole * CHUNK, rest.min(1), rest)] {
        let var = Var(edge.program.vars);
        edge.program.vars += 1;
        let first = if count > 1 { Expr::from(var) * CHUNK + start } else { start.into() };
        let fractals = rows.div_ceil(FRACTAL_ROWS);
        let mut tile = |name, space, shape| {
            add_tile(edge.program, Tile { origin: op.origin, ..Tile::new(name, space, PIXEL, shape) })
        };
        if count == 0 {
            continue;
        }
        let left = tile("pixels0", Space::L0a, vec![fractals, 1, FRACTAL_ROWS, c0]);
        let sums = tile("acc", Space::L0c, vec![1, fractals * FRACTAL_ROWS, FRACTAL_ROWS]);
        let chunk =
            |view: &View, shape: &[usize]| View { offset: &first * c0, ..View::dense(view.base, shape) };
        let fixpipe = Kind::FixPipe { scale: 1.0, slope: None, is_atomic: false };
        let ops = [
            Op::new(COPY, [chunk(l1, &[1, rows, c0])], left.1.clone()).over([rows, c0]),
            Op::new(Kind::Mma, [left.1, identity.clone()], sums.1.clone()).over([rows, c0, c0]),
            Op::new(fixpipe, [sums.1], chunk(&ring, &[rows, c0])).over([rows, c0]),
        ];
        let ops = ops.map(|own| Statement::Op(Op { origin: op.origin, ..own }));
        let body: Vec<_> = [left.0, sums.0].into_iter().chain(ops).collect();
        match count {
            1 => edge.body.extend(body),
            _ => edge.body.push(Statement::For { var, count: count.into(), body }),
        }
    }
    edge.push(Op::new(Kind::Load { is_packed: false }, [ring], ub.clone()));
    Ok(())
}
