//! Which part of each axis the current loop is at, and the loops that go through the parts.

use super::{Builder, Level, Scope};
use crate::nest::{Axis, AxisSet, Index, Split};
use crate::tile::Expr;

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
    pub(crate) fn home(&self, axes: AxisSet) -> Scope {
        let binds = |level: &&Level| level.spans.iter().any(|(axis, _)| axes.contains(*axis));
        self.levels.iter().rfind(binds).unwrap_or(&self.levels[0]).scope
    }

    pub(crate) fn bind(&mut self, axis: Axis, span: Span) {
        self.level().spans.push((axis, span));
    }

    /// Narrows `axis` to one of its parts. An axis that stays whole keeps its home.
    pub(crate) fn narrow(&mut self, axis: Axis, index: &Expr, extent: usize) {
        if self.span(axis).extent != extent {
            self.bind(axis, self.span(axis).part(index, extent));
        }
    }

    /// Narrows each axis to tile number `index`, counted with the last axis fastest.
    pub(crate) fn narrow_each(&mut self, tile: &[(Axis, usize)], index: &Expr) {
        let parts: Vec<_> = tile.iter().map(|&(axis, extent)| self.parts(axis, extent)).collect();
        self.narrow_among(tile, &parts, index);
    }

    /// The same, where the axes have so many `parts`.
    pub(crate) fn narrow_among(&mut self, tile: &[(Axis, usize)], parts: &[Expr], index: &Expr) {
        let (mut inner, outermost) = (Expr::from(1), parts.iter().position(|parts| *parts != 1.into()));
        for (position, (&(axis, extent), parts)) in tile.iter().zip(parts).enumerate().rev() {
            let own = if Some(position) == outermost { index / &inner } else { index / &inner % parts };
            self.narrow(axis, &own, extent);
            inner = inner * parts;
        }
    }

    /// How many parts of `extent` hold the current span. Only a ranged axis has its empty ones left out.
    fn parts(&self, axis: Axis, extent: usize) -> Expr {
        match self.span(axis) {
            span if self.is_ranged(axis) && span.parts(extent) > 1 => span.valid.clone().div_ceil(extent),
            span => span.parts(extent).into(),
        }
    }

    pub(crate) fn tiles(&self, tile: &[(Axis, usize)]) -> Expr {
        tile.iter().fold(1.into(), |tiles: Expr, &(axis, extent)| tiles * self.parts(axis, extent))
    }

    /// Runs `body` on the tiles that fall to number `core` of `cores`, which take them in turn.
    pub(crate) fn share_tiles(
        &mut self,
        tile: &[(Axis, usize)],
        core: &Expr,
        cores: usize,
        body: impl FnOnce(&mut Self),
    ) {
        self.share(&self.tiles(tile), core, cores, |b, index| {
            b.narrow_each(tile, index);
            body(b);
        });
    }

    /// The same for the numbers below `count`.
    pub(crate) fn share(
        &mut self,
        count: &Expr,
        core: &Expr,
        cores: usize,
        body: impl FnOnce(&mut Self, &Expr),
    ) {
        let core = if cores == 1 { 0.into() } else { core.clone() };
        let rounds = match count.as_const().map(|count| count as usize) {
            Some(count) if count.is_multiple_of(cores) => (count / cores).into(),
            Some(count) if count < cores => (Expr::from(count) - &core).min(1),
            _ => (count - &core).div_ceil(cores),
        };
        self.repeat(rounds, |b, round| body(b, &(round * cores + &core)));
    }

    pub(crate) fn for_each_tile(&mut self, tile: &[(Axis, usize)], body: impl FnOnce(&mut Self)) {
        self.share_tiles(tile, &0.into(), 1, body);
    }

    /// Runs `body` on each chunk of the whole axes. A shorter last chunk gets code of its own, so
    /// that no padding enters a reduction. On a ranged axis any chunk may be short.
    pub(crate) fn for_each_chunk(&mut self, chunks: &[(Axis, usize)], body: &mut dyn FnMut(&mut Self)) {
        let Some((&(axis, extent), inner)) = chunks.split_first() else { return body(self) };
        if self.is_ranged(axis) {
            let whole = self.wholes[axis.0].clone();
            let count =
                if whole.parts(extent) == 1 { 1.into() } else { whole.valid.clone().div_ceil(extent) };
            return self.repeat(count, |b, chunk| {
                if extent < whole.extent || !b.is_whole(axis) {
                    b.bind(axis, whole.part(chunk, extent));
                }
                b.for_each_chunk(inner, body);
            });
        }
        let Span { origin, extent: size, .. } = self.wholes[axis.0].clone();
        let (whole, rest) = (size / extent, size % extent);
        for (start, count, extent) in [(0, whole, extent), (size - rest, rest.min(1), rest)] {
            self.repeat(count, |b, chunk| {
                if extent < size || !b.is_whole(axis) {
                    b.bind(axis, Span { origin: &origin + (chunk * extent + start), ..Span::whole(extent) });
                }
                b.for_each_chunk(inner, body);
            });
        }
    }

    /// The part of a split axis that the current tile stands for.
    pub(crate) fn part(&self, split: Split) -> Span {
        let valid = if self.is_ranged(split.axis) {
            self.wholes[split.axis.0].valid.clone()
        } else {
            split.size.into()
        };
        Span { valid, ..Span::whole(split.size) }.part(&self.span(split.parts).origin, self.size(split.axis))
    }

    /// Runs `body` on the current part of a split axis. A shorter last part gets code of its own.
    pub(crate) fn in_part(&mut self, split: Split, body: &mut dyn FnMut(&mut Self)) {
        let (number, own) = (self.span(split.parts).clone(), self.part(split));
        let (whole, rest) = (split.size / own.extent, split.size % own.extent);
        let of = |extent: usize| Span { origin: own.origin.clone(), ..Span::whole(extent) };
        let cases = match rest {
            _ if self.is_ranged(split.axis) => vec![(1.into(), own.clone())],
            0 => vec![(1.into(), of(own.extent))],
            _ => vec![
                (Expr::from(whole) - &number.origin, of(own.extent)),
                (&number.origin - whole + 1, of(rest)),
            ],
        };
        for (condition, part) in cases {
            self.when(condition, |b| {
                b.bind(split.parts, number.clone());
                b.bind(split.axis, part.clone());
                let whole = std::mem::replace(&mut b.wholes[split.axis.0], part);
                body(b);
                b.wholes[split.axis.0] = whole;
            });
        }
    }

    pub(crate) fn size(&self, axis: Axis) -> usize {
        self.wholes[axis.0].extent
    }

    /// Whether a run decides its size.
    pub(crate) fn is_ranged(&self, axis: Axis) -> bool {
        self.wholes[axis.0].valid.as_const().is_none()
    }

    pub(crate) fn is_whole(&self, axis: Axis) -> bool {
        (self.span(axis).is_full() || self.is_ranged(axis)) && self.span(axis).extent == self.size(axis)
    }

    pub(crate) fn span(&self, axis: Axis) -> &Span {
        let mut spans = self.levels.iter().rev().flat_map(|level| level.spans.iter().rev());
        &spans.find(|bound| bound.0 == axis).expect("each axis is bound before it is used").1
    }

    /// The value of `index` at the tile's first point.
    pub(crate) fn origin(&self, index: &Index) -> Expr {
        index
            .terms()
            .fold(index.constant.into(), |sum: Expr, (axis, step)| sum + &self.span(axis).origin * step)
    }
}
