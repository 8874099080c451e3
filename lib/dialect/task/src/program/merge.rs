//! Moves buffers into other buffers, which is how tensors come to alias.

use std::collections::BTreeSet;

use super::{Area, BufferId, Home, Program, View};

/// Records the moves. The program's own views change only in [`Merger::apply`].
pub struct Merger {
    /// The buffer that each one has moved into, and its offset there.
    parents: Vec<Option<(BufferId, u64)>>,
    homes: Vec<Home>,
    users: Vec<BTreeSet<usize>>,
}

impl Merger {
    pub fn new(program: &Program) -> Self {
        Self {
            parents: vec![None; program.buffers.len()],
            homes: program.buffers.iter().map(|buffer| buffer.home).collect(),
            users: program.users().into_iter().map(BTreeSet::from_iter).collect(),
        }
    }

    /// Where a view lies after the moves so far.
    pub fn resolve(&mut self, view: &View) -> View {
        let (mut buffer, mut offset) = (view.buffer, 0);
        while let Some((parent, within)) = self.parents[buffer] {
            // Skipping a level each time keeps long chains of moves cheap.
            if let Some((grandparent, outer)) = self.parents[parent] {
                self.parents[buffer] = Some((grandparent, outer + within));
            }
            (buffer, offset) = (parent, offset + within);
        }
        View { buffer, offset: offset + view.offset, ..view.clone() }
    }

    /// The area of a resolved view, unless it lies in an input or a weight.
    pub fn area(&self, view: &View) -> Option<Area> {
        self.homes[view.buffer].area()
    }

    /// The tasks that touch a resolved view's buffer, or any that moved into it.
    pub fn users(&self, view: &View) -> &BTreeSet<usize> {
        &self.users[view.buffer]
    }

    /// Moves the buffer of `moved` to where `place` starts. Both views are resolved.
    pub fn relocate(&mut self, moved: &View, place: &View) {
        self.parents[moved.buffer] = Some((place.buffer, place.offset));
        if self.area(moved) == Some(Area::Output) && self.area(place).is_some() {
            self.homes[place.buffer] = Home::Planned(Area::Output);
        }
        let mut others = std::mem::take(&mut self.users[moved.buffer]);
        let users = &mut self.users[place.buffer];
        if others.len() > users.len() {
            std::mem::swap(users, &mut others);
        }
        users.extend(others);
    }

    pub fn apply(mut self, program: &mut Program) {
        for view in program.views_mut() {
            *view = self.resolve(view);
        }
        for (buffer, home) in program.buffers.iter_mut().zip(self.homes) {
            buffer.home = home;
        }
    }
}
