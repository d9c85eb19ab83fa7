//! What is wrong with a hall, and what to do about it.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::support::text::shortened;

/// The API server's limit for an event's note, which must not cut the command.
const MAX_BYTES: usize = 1024;
const SHORTEST_PROBLEM: usize = 200;

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NextStep {
    /// What is wrong.
    pub problem: String,
    /// What to do about it.
    pub advice: String,
    /// The command for that.
    pub command: String,
}

impl NextStep {
    /// Cuts a long problem short, so that the whole sentence fits in an event.
    pub fn new(problem: &str, advice: &str, command: &str) -> Self {
        let mut step =
            Self { problem: String::new(), advice: advice.into(), command: command.into() };
        let room = MAX_BYTES.saturating_sub(step.to_string().len()).max(SHORTEST_PROBLEM);
        step.problem = shortened(problem, room).into_owned();
        step
    }
}

/// As Ready's message, which is for people.
impl fmt::Display for NextStep {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}. Next, {}: {}", self.problem, self.advice, self.command)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_problem_is_cut_so_that_an_event_keeps_the_whole_command() {
        let text = NextStep::new(&"é".repeat(2000), "look", "kubectl").to_string();
        assert!(text.len() <= MAX_BYTES && text.ends_with("é…. Next, look: kubectl"), "{text}");
    }
}
