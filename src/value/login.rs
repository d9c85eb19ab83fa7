//! Telling a FoundationDB string from `user:password@host:port`, which has the same shape.
//!
//! This guesses, so it is used only where there is no evidence to go by, and then only to keep a
//! password from being shown or overwritten.

use super::{coordinator::socket_of, parsed::Value};

/// The services whose clients take a login in that shape: SQL Server, Oracle, `MySQL`, `PostgreSQL`,
/// `RabbitMQ`, Redis and `MongoDB`.
const PORTS_OF_LOGINS: [u16; 7] = [1433, 1521, 3306, 5432, 5672, 6379, 27017];
const FOUNDATIONDBS_PORTS: std::ops::Range<u16> = 4500..4550;
/// The length of an ID that the database or its operator makes up.
const GENERATED_ID_LENGTH: usize = 32;

impl Value {
    pub(super) fn ports(&self) -> impl Iterator<Item = u16> {
        let coordinators = self.members.iter().map(|it| it.trim_end_matches(":tls"));
        coordinators.filter_map(|it| it.rsplit_once(':')?.1.parse().ok())
    }

    /// Whether its shape alone shows that it is a FoundationDB string.
    pub(super) fn is_plainly_no_login(&self) -> bool {
        self.ports().any(|port| FOUNDATIONDBS_PORTS.contains(&port))
            || (self.members.len() > 1 && !self.has_a_logins_port())
    }

    /// Whether a whole value that parses as a cluster file is more likely a login.
    pub fn may_be_a_login(&self) -> bool {
        let has_a_name = self.members.iter().any(|it| socket_of(it).is_none());
        let has_a_generated_id =
            self.generation.as_ref().is_some_and(|it| it.len() == GENERATED_ID_LENGTH);
        self.generation.is_some()
            && !self.is_plainly_no_login()
            && (self.has_a_logins_port() || (has_a_name && !has_a_generated_id))
    }

    fn has_a_logins_port(&self) -> bool {
        self.ports().any(|port| (21..1024).contains(&port) || PORTS_OF_LOGINS.contains(&port))
    }
}
