//! The promises, checked from outside the reconcile: against what the databases really said and what
//! the API server really holds. It calls none of the deciding code, and parses no string.

mod convergence;
mod evictions;
mod expectation;
mod ownership;
mod status;
mod writes;

pub use convergence::converge;
pub use expectation::expect;
