//! The parsers' own source files, since the library exports only its entry point.

#[path = "../../src/source/foundationdb/keys.rs"]
pub mod keys;
#[path = "../../src/source/etcd/messages.rs"]
pub mod messages;
#[path = "../../src/source/foundationdb/output.rs"]
pub mod output;
#[path = "../../src/support"]
pub mod support {
    pub mod text;
}
#[path = "../../src/value/mod.rs"]
pub mod value;

use value::Format;

/// The types that `output` takes from modules which need Kubernetes or TLS.
pub mod source {
    pub mod certificates {
        #[derive(Debug)]
        pub enum TlsFault {
            OursRefused(String),
            TheirsRefused(String),
        }
    }
    pub mod observation {
        pub enum Observation {
            StaleClients { count: usize, addresses: Vec<String> },
        }
    }
}

/// A message must be one bounded line that cannot drive a terminal.
pub fn check_message(message: &str) {
    assert!(message.len() < 4096 && !message.contains(char::is_control), "{message:?}");
}

/// What parses must mean the same in its canonical spelling, and a refusal must point into the text.
pub fn check_format(format: Format, text: &str) {
    match format.parse(text) {
        Ok(parsed) => {
            assert!(!parsed.value.members.is_empty());
            parsed.warnings.iter().for_each(|warning| check_message(warning.quoting()));
            let again = format.parse(&parsed.canonical).expect(&parsed.canonical);
            assert_eq!((again.value, again.canonical), (parsed.value, parsed.canonical));
        }
        Err(error) => {
            check_message(error.cause.quoting());
            let line = text.split('\n').nth(error.line - 1).expect("a line of the text");
            assert!(error.column <= line.chars().count() + 1);
        }
    }
}
