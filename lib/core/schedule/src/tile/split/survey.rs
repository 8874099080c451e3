//! Where a body's ops and tiles stand. Ops are numbered in the order of the text.

use rustc_hash::FxHashMap;

use crate::tile::{Op, Statement, TileId, Var, View};

/// A position in [`Survey::scopes`]. The body itself is 0.
pub type ScopeId = usize;

pub struct Scope {
    parent: Option<ScopeId>,
    /// A branch has none.
    pub counter: Option<Var>,
}

/// Where a tile's life starts.
#[derive(Clone, Copy)]
pub struct Birth {
    pub scope: ScopeId,
    pub ops_before: usize,
}

#[derive(Default)]
pub struct Survey<'a> {
    pub ops: Vec<&'a Op>,
    /// Of each op.
    pub scope_of: Vec<ScopeId>,
    pub scopes: Vec<Scope>,
    pub births: FxHashMap<TileId, Birth>,
    /// The tile that each `earlier` copy stands for.
    pub copies: FxHashMap<TileId, TileId>,
    /// The least and the greatest value of each variable.
    pub ranges: Vec<[i64; 2]>,
    uses: FxHashMap<TileId, Vec<usize>>,
}

impl<'a> Survey<'a> {
    /// `body` runs on so many `cores`, in a program with these `ranges` of its variables.
    pub fn new(body: &'a [Statement], cores: usize, ranges: Vec<[i64; 2]>) -> Self {
        let mut survey = Self { ranges, ..Self::default() };
        survey.ranges[Var::CORE.0] = [0, cores as i64 - 1];
        survey.visit(body, Scope { parent: None, counter: None });
        survey
    }

    fn visit(&mut self, body: &'a [Statement], scope: Scope) {
        let (id, parent) = (self.scopes.len(), Some(self.scopes.len()));
        self.scopes.push(scope);
        for statement in body {
            match statement {
                Statement::Alloc(tile) => {
                    self.births.insert(*tile, Birth { scope: id, ops_before: self.ops.len() });
                }
                Statement::Earlier { tile, of, .. } => drop(self.copies.insert(*tile, *of)),
                Statement::For { var, count, body } => {
                    self.ranges.resize(self.ranges.len().max(var.0 + 1), [0; 2]);
                    self.ranges[var.0] = [0, (count.range(&self.ranges)[1] - 1).max(0)];
                    self.visit(body, Scope { parent, counter: Some(*var) });
                }
                Statement::If { body, .. } => self.visit(body, Scope { parent, counter: None }),
                Statement::Signal { .. } | Statement::Await { .. } => {}
                Statement::Op(op) => {
                    for tile in op.views().filter_map(View::tile) {
                        let uses = self.uses.entry(self.original(tile)).or_default();
                        uses.extend((uses.last() != Some(&self.ops.len())).then_some(self.ops.len()));
                    }
                    self.ops.push(op);
                    self.scope_of.push(id);
                }
            }
        }
    }

    pub fn original(&self, tile: TileId) -> TileId {
        self.copies.get(&tile).copied().unwrap_or(tile)
    }

    /// The ops that touch a tile, or any copy of it.
    pub fn uses(&self, tile: TileId) -> &[usize] {
        self.uses.get(&self.original(tile)).map_or(&[], Vec::as_slice)
    }

    /// Whether an op may see what another iteration has put into the tile.
    pub fn has_copies(&self, tile: TileId) -> bool {
        self.copies.iter().any(|(&copy, &of)| tile == copy || tile == of)
    }

    /// `scope`, and then those around it.
    pub fn around(&self, scope: ScopeId) -> impl Iterator<Item = ScopeId> {
        std::iter::successors(Some(scope), |&scope| self.scopes[scope].parent)
    }

    /// The most times that `inner` runs for each time that `outer` does.
    pub fn executions(&self, inner: ScopeId, outer: ScopeId) -> usize {
        let loops = self.around(inner).take_while(|&scope| scope != outer);
        let counts =
            loops.filter_map(|scope| self.scopes[scope].counter).map(|var| self.ranges[var.0][1] + 1);
        counts.fold(1, |product: usize, count| product.saturating_mul(count as usize))
    }
}
