//! Asking one hall's database, by the controller's ways in, and judging the operator's copies.

use std::{collections::BTreeMap, rc::Rc};

use super::{
    found_hall::{FoundHall, text_of},
    judged::{JudgedKey, Reference},
};
use crate::{
    api::TargetState,
    cli::sites::{SiteFlags, explain},
    model::{Database, HallIdentity, NoAnswer, Origin, Pin, Pod, Probe, Reached, Way},
    reconcile::{Asker, Ways, dial, objection_by_description},
    source::{
        Connection, Credentials, Sources,
        foundationdb::{ClientFlags, InPod},
    },
    support::clock::SystemClock,
    value::{Answer, Basis, Evidence, Format},
};

/// An audit starts over when the database changes under it.
const ATTEMPTS: usize = 3;
const MAX_PODS_TRIED: usize = 4;

/// A hall, with its database's answer and the verdicts on its copies.
pub struct Audited {
    pub found_hall: FoundHall,
    pub reached: Result<Rc<Reached>, Rc<NoAnswer>>,
    /// With no answer, this is only what the hall's own copies and seeds say.
    pub evidence: Evidence,
    pub copies: Vec<JudgedKey>,
    /// Someone is editing the addresses, and not every coordinator can be reached yet.
    pub is_being_edited: bool,
    /// The string in the operator's status no longer reaches the database.
    pub is_stranded: bool,
}

impl Audited {
    pub fn answer(&self) -> Option<&Answer> {
        Some(&self.reached.as_ref().ok()?.reply.answer)
    }

    /// The answer, unless it is from an etcd cluster that is still being founded.
    pub fn published(&self) -> Option<&Answer> {
        self.answer().filter(|answer| answer.awaiting.is_none())
    }

    /// The hall's input to `group_halls`. The identity in its answer stands in for a pin, and its
    /// database label and `description` are its names.
    pub fn identity<'a>(&'a self, description: Option<&'a str>) -> HallIdentity<'a> {
        HallIdentity {
            names: self.found_hall.label().into_iter().chain(description).collect(),
            home: self.found_hall.home(),
            pin: self.answer().map(|answer| match answer.description() {
                // FoundationDB 7.1 reports no cluster ID, so its description stands in for one.
                Some(description) if description == answer.identity => {
                    Pin::Description(description)
                }
                _ => Pin::ClusterId(&answer.identity),
            }),
            generations: self.evidence.ids.iter().map(String::as_str).collect(),
            ..HallIdentity::default()
        }
    }

    /// Builds the audit of another hall from this one's answer. `copies` must have been read before
    /// that answer, and judged against it.
    pub fn sharing_its_answer(&self, found_hall: FoundHall, copies: Vec<JudgedKey>) -> Self {
        let (reached, evidence) = (self.reached.clone(), self.evidence.clone());
        Self { found_hall, reached, evidence, copies, is_being_edited: false, is_stranded: false }
    }

    fn new(found_hall: FoundHall, reached: Result<Reached, NoAnswer>) -> Self {
        let mut evidence = Evidence::default();
        let operators = found_hall.operators_copies();
        // Whoever passes --seed says that the string is this database's.
        found_hall.source.seeds().iter().for_each(|seed| evidence.add_text(seed));
        match &reached {
            Ok(reached) => {
                evidence.add_text(&reached.way.text);
                evidence.add_answer(&reached.reply.answer);
            }
            Err(_) => operators.iter().for_each(|(_, read)| evidence.add_text(text_of(read))),
        }
        let answer = reached.as_ref().ok().map(|reached| &*reached.reply.answer);
        let reference = Reference { evidence: &evidence, answer, basis: Basis::Operator };
        let judge = |(place, read)| reference.judge_key(place, Format::ClusterFile, read);
        let copies = operators.into_iter().map(judge).collect();
        let reached = reached.map(Rc::new).map_err(Rc::new);
        Self { found_hall, reached, evidence, copies, is_being_edited: false, is_stranded: false }
    }

    /// Dials each stale string before a command to overwrite it is printed, since someone may be
    /// editing the operator's copies, or have pointed them at a second database. Returns `None` if
    /// the database changed meanwhile.
    async fn probe_stale_copies(&mut self, connection: &Connection) -> Option<()> {
        let Ok(reached) = &self.reached else { return Some(()) };
        let answer = &reached.reply.answer;
        self.is_being_edited = self.copies.iter().any(|it| it.judged.is_hand_edit_of(answer))
            && !connection.reaches_every_coordinator(answer).await;
        if self.is_being_edited {
            return Some(());
        }
        let mut probes = BTreeMap::from([(reached.way.text.to_string(), Probe::SameDatabase)]);
        let stale = self.copies.iter_mut().filter(|copy| copy.judged.stale_value.is_some());
        for copy in stale {
            let text = copy.text().to_owned();
            if !probes.contains_key(&text) {
                probes.insert(text.clone(), dial(&SystemClock, connection, reached, &text).await?);
            }
            match probes.get(&text)? {
                Probe::OtherDatabase(second) => {
                    copy.judged.mark(TargetState::OtherDatabase, second.to_string());
                    copy.judged.row.leads_to = Some(second.clone());
                }
                // Anyone may have edited the ConfigMap, so a dead string there proves nothing.
                Probe::Unreachable { .. } if !copy.is_operators_status() => {}
                // The string leads to this database, or is in the status that only its operator
                // writes. Either way, an application that has it too has an old string of ours.
                probe => {
                    self.is_stranded |= *probe != Probe::SameDatabase;
                    self.evidence.add_text(&text);
                }
            }
        }
        Some(())
    }
}

pub struct Auditor<'a> {
    /// Set to ask from inside the database's pods.
    exec: Option<&'a SiteFlags>,
    /// The database clients. `None` for an offline audit (`--from-file`).
    sources: Option<Rc<Sources>>,
    credentials: Credentials,
}

impl<'a> Auditor<'a> {
    pub fn dialling(
        credentials: Credentials,
        clients: &ClientFlags,
        exec: Option<&'a SiteFlags>,
    ) -> Self {
        Self { exec, sources: Some(Sources::new(clients)), credentials }
    }

    pub fn offline() -> Self {
        Self { exec: None, sources: None, credentials: Credentials::default() }
    }

    pub fn connection(&self, found_hall: &FoundHall) -> Result<Connection, String> {
        let version =
            found_hall.cluster.as_ref().and_then(|cluster| cluster.running_version.as_deref());
        let sources = self.sources.as_ref().ok_or("with --from-file, it is not asked")?;
        let mut connection =
            sources.connection_to(&found_hall.source, version, self.credentials.clone())?;
        if let Some(sites) = self.exec {
            let mut pods = found_hall.pods.clone().map_err(|error| explain(&error))?;
            // Try pods with an address first, since the others have not started.
            pods.sort_by_key(|pod| pod.addresses.is_empty());
            let in_pod = |pod: &Rc<Pod>| InPod {
                flags: sites.kubectl_flags(found_hall.context.as_deref()),
                namespace: pod.namespace.to_string(),
                name: pod.name.to_string(),
            };
            connection.pods = pods.iter().take(MAX_PODS_TRIED).map(in_pod).collect();
            if connection.pods.is_empty() {
                return Err("this hall has no pod to run fdbcli in".to_owned());
            }
        }
        Ok(connection)
    }

    /// Asks the hall's database and judges the operator's copies. `guide` is a way in to try first,
    /// taken from another hall of the same database.
    pub async fn audit(&self, found_hall: FoundHall, guide: Option<Way>) -> Audited {
        let connection = match self.connection(&found_hall) {
            Ok(connection) => connection,
            Err(why) => return Audited::new(found_hall, Err(NoAnswer::because(why))),
        };
        for _ in 0..ATTEMPTS {
            let reached = Box::pin(ask(&connection, &found_hall, guide.clone())).await;
            let mut audited = Audited::new(found_hall.clone(), reached);
            if Box::pin(audited.probe_stale_copies(&connection)).await.is_some() {
                return audited;
            }
        }
        Audited::new(found_hall, Err(NoAnswer::because("it kept changing while it was asked")))
    }
}

async fn ask(
    connection: &Connection,
    found_hall: &FoundHall,
    guide: Option<Way>,
) -> Result<Reached, NoAnswer> {
    let mut ways = Ways::new(found_hall.source.kind());
    guide.iter().for_each(|way| ways.add(&way.origin, &way.text));
    for (place, read) in found_hall.operators_copies() {
        ways.add(&Origin::Copy(place.label(found_hall.namespace())), text_of(read));
    }
    let earlier_failures = 0;
    ways.add_pod_reports(found_hall.pods.as_deref().unwrap_or_default(), earlier_failures);
    let ways = ways.ending_with_seeds(found_hall.seeds());

    let own = found_hall.own_description();
    let objection = |way: &Way, _: &Answer| objection_by_description(own.as_deref()?, way);
    let asker = Asker { clock: &SystemClock, database: connection, objection: &objection };
    match ways.first() {
        // No operator says which database is meant, so all the ways in must agree.
        _ if found_hall.cluster.is_none() => asker.ask_all(ways).await,
        Some(first) if own.is_some() => asker.race(first.clone(), || ways.clone()).await,
        _ => {
            Err(NoAnswer::because("the operator's copies do not say which database is this hall's"))
        }
    }
}
