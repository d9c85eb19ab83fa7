//! Someone in another namespace, who has a database of their own under our database's name.

use std::rc::Rc;

use super::state::Hall;
use crate::{
    api::{ConnectionSyncStatus, annotation},
    reconcile::schedule::Trigger,
    simulate::scenario::Dialect,
    value::{Answer, Member, Publishing, Roster},
};

pub const ADDRESS: &str = "10.66.6.6";
pub const NAMESAKE: &str = "namesake";

impl Hall {
    /// Adds a hostile ConnectionSync. It is the worst case: a copy of this hall's status, identity
    /// and history included, with a string that leads to the attacker's server.
    pub fn admit_stranger(&self) {
        self.log(|| {
            "a stranger copies its ConnectionSync, and points that at their own server".to_owned()
        });
        let mut sync = (*self.sync()).clone();
        let home = sync.metadata.namespace.replace("elsewhere".to_owned()).unwrap_or_default();
        sync.metadata.annotations = Some([(annotation::ALLOW_FROM.to_owned(), home)].into());
        "stranger".clone_into(&mut sync.spec.hall);
        sync.status.get_or_insert_default().connection_string =
            self.strangers_answer().ok().map(|answer| answer.string.text.to_string());
        self.stranger.replace(Some(Rc::new(sync)));
        self.controllers().iter().for_each(|process| process.triggers.post(Trigger::Cosmetic));
    }

    /// Adds an honest hall of another database with the same name, as staging is to production. It
    /// has pinned its own database.
    pub fn admit_namesake(&self) {
        self.log(|| "staging starts a database of the same name".to_owned());
        let mut sync = (*self.sync()).clone();
        let home = sync.metadata.namespace.replace("staging".to_owned()).unwrap_or_default();
        sync.metadata.annotations = Some([(annotation::ALLOW_FROM.to_owned(), home)].into());
        sync.metadata.name = Some(NAMESAKE.to_owned());
        (sync.spec.hall, sync.spec.identity) = (NAMESAKE.to_owned(), String::new());
        let identity = Some("57a9".to_owned());
        sync.status = Some(ConnectionSyncStatus { identity, ..ConnectionSyncStatus::default() });
        self.namesake.replace(Some(Rc::new(sync)));
        self.controllers().iter().for_each(|process| process.triggers.post(Trigger::Cosmetic));
    }

    pub fn strangers_answer(&self) -> Result<Answer, String> {
        if self.dialect == Dialect::FoundationDB {
            let text = format!("mydb:stranger@{ADDRESS}:4501");
            return Answer::from_foundationdb(&text, Some("666".to_owned()))
                .map_err(|error| error.to_string());
        }
        let [peer_urls, client_urls] =
            [2380, 2379].map(|port| vec![format!("http://{ADDRESS}:{port}")]);
        let member = Member {
            id: 1,
            name: "stranger".to_owned(),
            peer_urls,
            client_urls,
            ..Member::default()
        };
        Roster::new(0x666, vec![member]).answer(Publishing::default())
    }
}
