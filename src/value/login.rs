//! Telling a string from `user:password@host:port`, which has its shape. A user is often named after
//! a database, so the description does not settle it.

use super::{
    cluster_file,
    coordinator::socket_of,
    error::ParseError,
    parsed::{Parsed, Value},
};

/// Those that are usual above 1023, for databases, queues and metrics.
const OTHER_SERVICES: [u16; 22] = [
    1433, 1521, 1883, 2181, 2381, 3306, 4000, 4222, 5432, 5671, 5672, 6379, 6432, 8080, 8443, 9042,
    9090, 9092, 9100, 9200, 26257, 27017,
];

pub fn is_another_services(port: u16) -> bool {
    (21..1024).contains(&port) || OTHER_SERVICES.contains(&port)
}

impl Parsed {
    /// For a `text` that a typo may have named. The database's `answer` vouches for its own ports.
    pub fn unless_a_login(self, text: &str, answer: Option<&Value>) -> Result<Self, ParseError> {
        let is_ours = |port| answer.is_some_and(|it| it.sockets().any(|it| it.1 == port));
        let is_vouched_for = |(_, port)| {
            is_ours(port) || (self.value.has_a_generated_id() && !is_another_services(port))
        };
        if self.value.may_be_a_login() && !self.value.sockets().any(is_vouched_for) {
            let start = cluster_file::extent(text).start;
            return Err(ParseError::at(text, start, "it looks like a login to another service"));
        }
        Ok(self)
    }
}

impl Value {
    fn sockets(&self) -> impl Iterator<Item = (&str, u16)> {
        self.members.iter().filter_map(|member| {
            let (host, port) = member.trim_end_matches(":tls").rsplit_once(':')?;
            Some((host, port.parse().ok()?))
        })
    }

    pub(super) fn has_foundationdbs_port(&self) -> bool {
        self.sockets().any(|(_, port)| (4500..4550).contains(&port))
    }

    /// The kind of ID that the database and its operator make up.
    pub(super) fn has_a_generated_id(&self) -> bool {
        self.generation.as_ref().is_some_and(|id| id.len() == 32)
    }

    /// By its addresses alone.
    pub fn may_be_a_login(&self) -> bool {
        let has_one_name =
            self.members.len() == 1 && self.members.iter().all(|it| socket_of(it).is_none());
        self.description.is_some()
            && !self.has_foundationdbs_port()
            && (has_one_name || self.sockets().any(|(_, port)| is_another_services(port)))
    }

    /// Among other settings, one address on an unknown port needs more to show for itself.
    pub fn is_plainly_a_string(&self, answer: Option<&Self>) -> bool {
        let is_near = |answer: &Self| {
            self.sockets().any(|ours| answer.sockets().any(|it| it.0 == ours.0 || it.1 == ours.1))
        };
        self.members.len() > 1
            || self.has_foundationdbs_port()
            || self.has_a_generated_id()
            || answer.is_some_and(is_near)
    }
}
