//! The promises that a simulated run checks, and how a broken one is recorded.

use std::fmt;

use crate::support::clock::Tick;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    OnlyWhatWasReported,
    NeverBack,
    NoAnswerNoVerdict,
    Converges,
    OnlyTheNamedField,
    RecoveryStands,
    NothingLostOrLeaked,
    OnlyNeededRestarts,
    StatusFirst,
    WellFormedStatus,
    Expectation,
    /// The run itself works: nothing panics, and the world can be built.
    Runs,
}

impl fmt::Display for Promise {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::OnlyWhatWasReported => "promise 1, only what the right database reported",
            Self::NeverBack => "promise 2, never a step back",
            Self::NoAnswerNoVerdict => "promise 3, no answer means no write and no verdict",
            Self::Converges => "promise 4, convergence and then silence",
            Self::OnlyTheNamedField => "promise 5, only the named field",
            Self::RecoveryStands => "promise 6, a person's recovery stands",
            Self::NothingLostOrLeaked => "promise 7, nothing is lost and nothing leaks",
            Self::OnlyNeededRestarts => {
                "promise 10, only the restarts that are asked for and needed"
            }
            Self::StatusFirst => "the rule that the operator's status comes first",
            Self::WellFormedStatus => "the kstatus conventions",
            Self::Expectation => "the scenario's expectation",
            Self::Runs => "the run itself",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub promise: Promise,
    pub at: Tick,
    pub detail: String,
}

/// The promise that is broken, and why.
pub type Checked = Result<(), (Promise, &'static str)>;

pub fn require(holds: bool, promise: Promise, why: &'static str) -> Checked {
    if holds { Ok(()) } else { Err((promise, why)) }
}
