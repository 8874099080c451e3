//! Which part of each axis the current loop is at, and the loops that go through the parts.

use super::{Builder, Level, Scope};
use crate::nest::{Axis, AxisSet, Index};
use crate::program::Expr;

/// The part of an axis that a tile covers. On chip the tile always has `extent` entries. In the last
/// tile of an axis fewer may be `valid`; the others are computed on too, but never stored.
#[derive(Clone, Debug)]
pub struct Span {
    pub origin: Expr,
    pub extent: usize,
    pub valid: Expr,
}

impl Span {
    pub fn whole(size: usize) -> Self {
        Self { origin: 0.into(), extent: size, valid: size.into() }
    }

    pub fn parts(&self, extent: usize) -> usize {
        self.extent.div_ceil(extent)
    }

    /// Part number `index`, when this span is divided into parts of `extent`.
    pub fn part(&self, index: &Expr, extent: usize) -> Self {
        let start = if self.parts(extent) == 1 { 0.into() } else { index * extent };
        let valid = match self.valid.as_const() {
            Some(valid) if valid as usize == self.parts(extent) * extent => extent.into(),
            Some(valid) if valid as usize == self.extent => (&self.valid - &start).min(extent),
            _ => (&self.valid - &start).min(extent).max(0),
        };
        Self { origin: &self.origin + start, extent, valid }
    }

    pub fn is_full(&self) -> bool {
        self.valid.as_const() == Some(self.extent as i64)
    }
}

impl Builder {
    /// The outermost scope in which the spans of `axes` are what they are now.
    pub fn home(&self, axes: AxisSet) -> Scope {
        let binds = |level: &&Level| level.spans.iter().any(|(axis, _)| axes.contains(*axis));
        self.levels.iter().rfind(binds).unwrap_or(&self.levels[0]).scope
    }

    pub fn bind(&mut self, axis: Axis, span: Span) {
        self.level().spans.push((axis, span));
    }

    /// Narrows `axis` to one of its parts. An axis that stays whole keeps its home.
    pub fn narrow(&mut self, axis: Axis, index: &Expr, extent: usize) {
        if self.span(axis).extent != extent {
            self.bind(axis, self.span(axis).part(index, extent));
        }
    }

    /// Narrows each axis to tile number `index`, counted with the last axis fastest.
    pub fn narrow_each(&mut self, tile: &[(Axis, usize)], index: &Expr) {
        let (mut inner, total) = (1, self.tiles(tile));
        for &(axis, extent) in tile.iter().rev() {
            let parts = self.span(axis).parts(extent);
            let own = if inner * parts == total { index / inner } else { index / inner % parts };
            self.narrow(axis, &own, extent);
            inner *= parts;
        }
    }

    pub fn tiles(&self, tile: &[(Axis, usize)]) -> usize {
        tile.iter().map(|&(axis, extent)| self.span(axis).parts(extent)).product()
    }

    /// Runs `body` on the tiles that fall to number `core` of `cores`, which take them in turn.
    pub fn share_tiles(
        &mut self,
        tile: &[(Axis, usize)],
        core: &Expr,
        cores: usize,
        body: impl FnOnce(&mut Self),
    ) {
        let tiles = self.tiles(tile);
        let core = if cores == 1 { 0.into() } else { core.clone() };
        let count = match tiles % cores {
            0 => (tiles / cores).into(),
            _ if tiles < cores => (Expr::from(tiles) - &core).min(1),
            _ => (Expr::from(tiles) - &core).div_ceil(cores),
        };
        self.repeat(count, |b, round| {
            b.narrow_each(tile, &(round * cores + &core));
            body(b);
        });
    }

    pub fn for_each_tile(&mut self, tile: &[(Axis, usize)], body: impl FnOnce(&mut Self)) {
        self.share_tiles(tile, &0.into(), 1, body);
    }

    /// Runs `body` on each chunk of the whole axes. A shorter last chunk gets code of its own, so
    /// that no padding enters a reduction.
    pub fn for_each_chunk(&mut self, chunks: &[(Axis, usize)], body: &mut dyn FnMut(&mut Self)) {
        let Some((&(axis, extent), inner)) = chunks.split_first() else { return body(self) };
        let size = self.size(axis);
        let (whole, rest) = (size / extent, size % extent);
        for (start, count, extent) in [(0, whole, extent), (size - rest, rest.min(1), rest)] {
            self.repeat(count, |b, chunk| {
                if extent < size {
                    b.bind(axis, Span { origin: chunk * extent + start, ..Span::whole(extent) });
                }
                b.for_each_chunk(inner, body);
            });
        }
    }

    pub fn size(&self, axis: Axis) -> usize {
        self.sizes[axis.0]
    }

    pub fn span(&self, axis: Axis) -> &Span {
        let mut spans = self.levels.iter().rev().flat_map(|level| level.spans.iter().rev());
        &spans.find(|bound| bound.0 == axis).expect("each axis is bound before it is used").1
    }

    /// The value of `index` at the tile's first point.
    pub fn origin(&self, index: &Index) -> Expr {
        index
            .terms()
            .fold(index.constant.into(), |sum: Expr, (axis, step)| sum + &self.span(axis).origin * step)
    }
}
