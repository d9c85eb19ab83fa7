//! The shape of an unhealthy message: "Problem. Next, advice: command".

use std::fmt;

use crate::support::text::shortened;

/// The API server's limit for an event's note, which must not cut the command.
const MAX_BYTES: usize = 1024;
const SHORTEST_PROBLEM: usize = 200;
const NEXT: &str = ". Next, ";

#[derive(Debug, PartialEq, Eq)]
pub struct Message<'a> {
    /// The only part that may hold outside text unquoted.
    pub problem: &'a str,
    pub advice: &'a str,
    pub command: &'a str,
}

impl<'a> Message<'a> {
    /// `None` for a healthy message, which has no next step.
    pub fn parse(text: &'a str) -> Option<Self> {
        let (problem, next) = text.rsplit_once(NEXT)?;
        let (advice, command) = next.split_once(": ")?;
        Some(Self { problem, advice, command })
    }
}

impl fmt::Display for Message<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { problem, advice, command } = self;
        let next = format!("{NEXT}{advice}: {command}");
        let room = MAX_BYTES.saturating_sub(next.len()).max(SHORTEST_PROBLEM);
        write!(formatter, "{}{next}", shortened(problem, room))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_problem_cannot_pass_itself_off_as_the_next_step() {
        let message =
            Message { problem: "A pod says. Next, run: other", advice: "look", command: "kubectl" };
        assert_eq!(Message::parse(&message.to_string()), Some(message));
    }

    #[test]
    fn a_long_problem_is_cut_so_that_an_event_keeps_the_whole_command() {
        let problem = "é".repeat(2000);
        let text = Message { problem: &problem, advice: "look", command: "kubectl" }.to_string();
        assert!(text.len() <= MAX_BYTES && text.ends_with("é…. Next, look: kubectl"), "{text}");
    }
}
