//! Everything that a decision rests on.

use crate::{
    model::{Answers, Snapshot},
    reconcile::memory::Memory,
    support::clock::Tick,
};

#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub snapshot: &'a Snapshot,
    pub answers: &'a Answers,
    pub memory: &'a Memory,
    pub now: Tick,
}
