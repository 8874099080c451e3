//! The rules of what only a split chip has.

use ge_isa::Space::{Bias, Gm, L0a, L0b, L0c, L1};
use ge_isa::{COUNTERS, CoreKind, FRACTAL_ROWS, MAX_COUNT, block_lanes, is_convertible};
use ge_target::Target;
use ge_tensor::DType;
use itertools::Itertools;

use super::{Checker, Verdict, require};
use crate::tile::Fault;
use crate::tile::lower::Bursts;
use crate::tile::{Extent, Kind, Phase, Program, Statement, View};

pub fn check_phase(program: &Program, phase: &Phase, target: &Target) -> Result<(), Fault> {
    let mut fault = None;
    phase.each_op(&mut |op| {
        let mut tiles = op.views().map(|view| program.tile(view.base));
        let is_special = matches!(op.kind, Kind::FixPipe { .. })
            || tiles.any(|tile| tile.space == Bias || tile.ring.is_some());
        if is_special && !target.is_split() {
            let reason = format!("{} is no split chip, so has no FixPipe, bias table or rings", target.name);
            fault.get_or_insert(Fault { origin: op.origin, reason });
        }
    });
    let kind = program.kind_of(phase).filter(|_| target.is_split());
    fault.map_or_else(|| check_signals(&phase.body, kind).map_err(|reason| Fault { origin: 0, reason }), Err)
}

fn check_signals(body: &[Statement], kind: Option<CoreKind>) -> Verdict {
    body.iter().try_for_each(|statement| match statement {
        Statement::For { body, .. } | Statement::If { body, .. } => check_signals(body, kind),
        Statement::Signal { counter, .. } | Statement::Await { counter } => {
            require!(kind.is_some(), "only the ops of one kind of a split chip's cores can signal and await");
            require!(*counter < COUNTERS, "it uses counter {counter}, and there are {COUNTERS}");
            if let (Statement::Signal { pipe, .. }, Some(kind)) = (statement, kind) {
                require!(kind.pipes().contains(pipe), "it signals after {pipe}, which a {kind} core lacks");
            }
            Ok(())
        }
        Statement::Alloc(_) | Statement::Earlier { .. } | Statement::Op(_) => Ok(()),
    })
}

pub fn check_rings(program: &Program) -> Result<(), Fault> {
    let ends = program.phases.iter().flat_map(|phase| program.rings_of(phase)).map(|id| &program.tiles[id.0]);
    let by_number = ends.filter_map(|tile| Some((tile.ring?.number, tile))).into_group_map();
    for (number, ends) in by_number.into_iter().sorted_by_key(|ring| ring.0) {
        let is_alike = ends.iter().map(|end| (end.ring, end.slots, end.bytes())).all_equal();
        let reason = if ends.len() != 2 || !is_alike {
            "needs two ends, with the same size, slots and place".into()
        } else if number >= COUNTERS || ends[0].slots > Some(MAX_COUNT) {
            format!(
                "needs a number below {COUNTERS} and at most {MAX_COUNT} slots, since a counter orders it"
            )
        } else {
            continue;
        };
        return Err(Fault { origin: ends[0].origin, reason: format!("ring {number} {reason}") });
    }
    let (needed, workspace) = (program.ring_bytes(), program.arguments.last().map_or(0, |last| last.bytes()));
    if needed > program.ring_room || program.ring_room > workspace {
        let reason = format!(
            "its rings take {needed} bytes, and its workspace keeps {} for them; use smaller tiles",
            program.ring_room.min(workspace)
        );
        return Err(Fault { origin: 0, reason });
    }
    Ok(())
}

impl Checker<'_> {
    /// That `view` is a row with a value for each of so many `columns`.
    fn row(&self, view: &View, columns: Option<i64>, what: &str) -> Verdict {
        let is_row = matches!(&view.dims[..], [Extent { size, stride: 1 }] if size.as_const() >= columns);
        require!(
            is_row && view.is_aligned(self.tile(view)),
            "{what} must be one row, with a value for each column"
        );
        Ok(())
    }

    pub(super) fn copy_to_bias(&self, is_transposed: bool) -> Verdict {
        let [l1, table] = self.operands([&[L1], &[Bias]])?;
        self.counts(&[1], &[0])?;
        self.fixed_extents()?;
        let (from, to) = (self.tile(l1).dtype, self.tile(table).dtype);
        let is_widened = matches!(
            (from, to),
            (DType::F32 | DType::F16 | DType::Bf16, DType::F32) | (DType::I32, DType::I32)
        );
        require!(is_widened && !is_transposed, "the bias table takes floats as f32, and i32 as it is");
        let columns = self.op.columns();
        self.row(l1, Some(columns as i64), "its input")?;
        self.row(table, Some(columns.next_multiple_of(FRACTAL_ROWS) as i64), "its output, padded to 16,")
    }

    /// The operands of an `mma` but for its bias.
    pub(super) fn operands_with_bias(&self) -> Result<[&View; 3], String> {
        let [a, b, bias, sums] = self.operands([&[L0a], &[L0b], &[Bias], &[L0c]])?;
        self.same_type(bias, sums)?;
        self.row(bias, self.op.extents[1].as_const(), "its bias")?;
        Ok([a, b, sums])
    }

    pub(super) fn fixpipe(&self, scale: f64, is_atomic: bool) -> Verdict {
        let [sums, output] = if self.op.inputs.len() == 2 {
            let [sums, scales, output] = self.operands([&[L0c], &[L1], &[Gm, L1]])?;
            require!(
                self.tile(scales).dtype == DType::F32 && scale == 1.0,
                "it takes scales in f32, or one scale"
            );
            self.row(scales, self.op.extents.last().and_then(|columns| columns.as_const()), "its scales")?;
            [sums, output]
        } else {
            self.operands([&[L0c], &[Gm, L1]])?
        };
        let (rank, tile) = (self.op.extents.len(), self.tile(output));
        self.counts(&[rank], &[0])?;
        require!(
            rank > 0 && sums.dims.len() == rank + 1 && sums.dims[rank] == Extent::new(FRACTAL_ROWS, 1),
            "its input must be blocked, as [N / 16, rows, 16]"
        );
        self.holds(sums, self.op.extents.iter(), false)?;
        require!(is_convertible(tile.dtype), "it cannot give {}", tile.dtype);
        let can_add = tile.space == Gm && (tile.dtype.is_float() || tile.dtype == DType::I32);
        require!(!is_atomic || can_add, "it adds only floats and i32, and only to GM");
        require!(
            (rank..=rank + 1).contains(&output.dims.len()),
            "its output needs a dimension for each extent"
        );
        let lanes = &output.dims[output.dims.len() - 1];
        let is_whole =
            lanes.size.as_const().is_some_and(|size| size > 0 && size % block_lanes(tile.dtype) as i64 == 0);
        require!(
            (lanes.stride == 1 || lanes.size == 1.into()) && (output.dims.len() == rank || is_whole),
            "its output's columns must be contiguous, or in groups of whole blocks"
        );
        require!(output.dims.iter().all(|dim| dim.stride >= 0), "its output cannot run backwards");
        require!(
            Bursts::of(self.op).is_aligned(),
            "each run of its rows must start at a multiple of 8 rows in L0C"
        );
        if tile.space == L1 {
            self.in_blocks(output)?;
            self.holds(output, self.op.extents.iter(), false)?;
        }
        Ok(())
    }
}
