//! Loops and branches.

use ge_ir::{Block, scf};

use super::{Kind, Num};

impl<'e> Num<'e> {
    /// Runs `body` with a counter from 0 up to `self`, so not at all if that is 0 or less.
    pub fn repeat(self, body: impl FnOnce(Self)) {
        self.fold([], |counter, []| {
            body(counter);
            []
        });
    }

    /// As [`Self::repeat`], passing values from each iteration to the next.
    pub fn fold<const N: usize>(
        self,
        start: [Self; N],
        body: impl FnOnce(Self, [Self; N]) -> [Self; N],
    ) -> [Self; N] {
        match self.as_known() {
            Some(..=0) => return start,
            Some(1) => return body(self.like(0), start),
            _ => {}
        }
        let emitter = self.emitter();
        let types = start.map(|num| emitter.ty(num.kind()));
        let (zero, one, values) = (self.like(0).value(), self.like(1).value(), start.map(Self::value));
        let op = scf::For::build(&emitter.builder(), &types, zero, self.value(), one, &values);
        let block = op.region().add_block(&[&[emitter.ty(Kind::Int)], &types[..]].concat());
        let carried =
            std::array::from_fn(|index| Self::new(emitter, block.argument(index + 1), start[index].kind()));
        self.yielding(block, || body(Self::new(emitter, block.argument(0), Kind::Int), carried));
        std::array::from_fn(|index| Self::new(emitter, (*op).result(index), start[index].kind()))
    }

    /// Runs `body` if `self` holds.
    pub fn when(self, body: impl FnOnce()) {
        let op = scf::If::build(&self.emitter().builder(), &[], self.value());
        self.yielding(op.then_region().add_block(&[]), || {
            body();
            []
        });
    }

    /// Computes only the side that `self` picks.
    pub fn choose(self, if_true: impl FnOnce() -> Self, if_false: impl FnOnce() -> Self) -> Self {
        self.choose_all(|| [if_true()], || [if_false()])[0]
    }

    pub fn choose_all<const N: usize>(
        self,
        if_true: impl FnOnce() -> [Self; N],
        if_false: impl FnOnce() -> [Self; N],
    ) -> [Self; N] {
        let emitter = self.emitter();
        // The results' types are known only once a side has been emitted.
        let op = scf::If::build(&emitter.builder(), &[emitter.ty(Kind::Int); N], self.value());
        let yielded = self.yielding(op.then_region().add_block(&[]), if_true);
        self.yielding(op.else_region().add_block(&[]), if_false);
        std::array::from_fn(|index| {
            let (result, kind) = ((*op).result(index), yielded[index].kind());
            result.set_type(emitter.ty(kind));
            Self::new(emitter, result, kind)
        })
    }

    fn yielding<const N: usize>(self, block: Block<'e>, body: impl FnOnce() -> [Self; N]) -> [Self; N] {
        let emitter = self.emitter();
        emitter.inside(block, || {
            let results = body();
            scf::Yield::build(&emitter.builder(), &results.map(Self::value));
            results
        })
    }
}
