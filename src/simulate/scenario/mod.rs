//! A scenario: the halls as they stand at the start, and what then happens. `docs/simulation.md`
//! describes the file. Random schedules are scenarios too, so one engine runs both.

mod file;
mod load;
mod random;
mod words;

pub use file::*;
pub use load::{BUILT_IN, load};
pub use random::random;
pub use words::{Content, GenerationName, Period};
