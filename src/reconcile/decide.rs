//! The repair rule, whole: a snapshot and the answers in, a [`Plan`] out. No I/O.
//!
//! Generation IDs are random, so two strings cannot be ordered, and the rule needs no order. The
//! database was asked *after* the snapshot, so whatever a copy held then is no newer than the
//! answer. Each write is conditional on the snapshot's version, so anything written since makes it
//! fail. That holds with any number of controllers, stale caches and long pauses.
//!
//! The rest is knowing when to keep still. It reads from the top: [`objection`] says whose answer
//! counts, [`Rule::action`] whether the hall may be written, [`Rule::judge`] which copies, and
//! [`writes`] in what order.

#[cfg(test)]
mod tests;

use std::{rc::Rc, time::Duration};

use super::memory::Memory;
use crate::{
    api::{ConnectionSync, Mode, SecondDatabase, TargetState as State, check_now_of, pause_of},
    model::{
        Action, Answers, ApiError, Chain, Claim, Finding, Hold, Kind, Lead, Live, Plan, Question,
        Reached, Repair, Restart, Role, Snapshot, Stranger, Target, Way, Write,
    },
    support::{
        clock::Tick,
        text::{printable, some_of},
    },
    value::{Answer, Footprint, Format, MAX_BYTES, Miss, Span, Spelling, Value},
};

/// How long a string that gave no answer is spared another dial.
const DEAD_END_LIFETIME: Duration = Duration::from_secs(30);
const SUBSCRIBER_RETRY: Duration = Duration::from_secs(10);
const UNPARSED: &str = "its value does not parse";

pub fn decide(snapshot: &Snapshot, answers: &Answers, memory: &Memory, now: Tick) -> Plan {
    let reached = answers.database.as_ref().ok();
    let rule = Rule { snapshot, answers, memory, now, footprint: footprint(snapshot, reached) };
    let answer = reached.map(|reached| &*reached.reply.answer);
    let published = answer.filter(|answer| awaiting(snapshot, answer).is_none());
    let mut findings: Vec<Finding> =
        snapshot.targets.iter().map(|target| rule.judge(target, published)).collect();
    Plan { action: rule.action(&mut findings), findings, footprint: rule.footprint }
}

/// Why `answer` is another database's, and so no answer. The first one pins the identity, and must
/// come by a string with the description of the hall's own copies.
pub fn objection(snapshot: &Snapshot, way: &Way, answer: &Answer) -> Option<String> {
    let found = &answer.identity;
    if let Some(expected) = snapshot.expected_identity() {
        return (!answer.has_identity(expected)).then(|| {
            format!("This hall belongs to database {expected}, but {way} leads to database {found}")
        });
    }
    let (own, theirs) = (snapshot.own_description()?, way.description()?);
    (own != theirs).then(|| {
        let [own, theirs] = [&own, theirs].map(|description| printable(description, 100));
        format!("This hall's copies name `{own}`, but only {way} answers, and it names `{theirs}`")
    })
}

struct Rule<'a> {
    snapshot: &'a Snapshot,
    answers: &'a Answers,
    memory: &'a Memory,
    now: Tick,
    footprint: Footprint,
}

impl Rule<'_> {
    /// The first row that applies.
    fn action(&self, findings: &mut [Finding]) -> Action {
        let Self { snapshot, answers, .. } = *self;

        // 1. What cannot be read is not acted on, and a person at work is left alone.
        if let Some(hold) = hold(snapshot) {
            return Action::Hold(hold);
        }

        // 2. No answer, no write. Half an etcd cluster is none either.
        let Ok(reached) = &answers.database else { return Action::Hold(Hold::NoAnswer) };
        let answer = &*reached.reply.answer;
        if let Some(what) = awaiting(snapshot, answer) {
            return Action::Hold(Hold::Awaiting(what.to_owned()));
        }

        // 3. The same generation ID with other addresses is a hand edit. The database's own answer
        //    can flip during one, and has settled once all its coordinators can be reached.
        if let Some(edited) =
            findings.iter().find(|it| is_edited(it, answer) && !it.target.is_subscriber())
        {
            match answers.reaches_every_coordinator {
                None => return Action::Ask(Question::Coordinators),
                Some(false) => return Action::Hold(Hold::HandEdit(edited.target.label.clone())),
                Some(true) => {}
            }
        }

        // 4. Someone may have pointed the operator at a second database, so a string in its copies
        //    that this database was never heard to report is dialled before it is overwritten.
        let mut second_database = None;
        for finding in findings.iter_mut().filter(|finding| finding.target.is_operators()) {
            finding.lead = match self.lead(finding, reached) {
                Ok(lead) => lead,
                Err(first) => return first,
            };
            if let Some(Lead::Elsewhere(second)) = finding.lead.clone() {
                finding.mark(State::OtherDatabase, second.to_string());
                second_database = Some(stranger(&finding.target.label, answer, second));
            }
        }
        if let Some(stranger) = second_database {
            return Action::Hold(Hold::SecondDatabase(stranger));
        }

        // 5. Observe only says what it would do, and so does a hall that is paused.
        if snapshot.sync.spec.mode == Mode::Observe || pause_of(&snapshot.sync).is_some() {
            return Action::Suggest(writes(snapshot, findings, answer, false));
        }

        // 6. A copy that something keeps reverting is left alone for a while.
        for finding in findings.iter_mut().filter(|finding| finding.needs_repair()) {
            if let Some((until, rival)) = self.memory.back_off(&finding.target.place, self.now) {
                finding.mark(State::Contested, format!("{rival} keeps reverting its repair"));
                finding.retry_at = Some(until);
            }
        }

        // 7. A subscriber's trouble is its own, and neither holds nor delays the hall.
        if let Some(first) = self.spare_subscribers(findings, answer) {
            return first;
        }
        let mut reminder = self.memory.reminder.iter();
        let is_asleep = reminder.any(|it| it.is_due(&snapshot.pods.of_database, self.now));
        let mut writes = writes(snapshot, findings, answer, self.memory.owes_wake || is_asleep);
        writes.sort_by_key(|chain| self.memory.refusals.contains_key(&chain[0].place));
        if writes.is_empty() {
            return Action::Write(writes);
        }

        // 8. The identity is on record before the first write, so a restart cannot choose another.
        if ![snapshot.expected_identity(), snapshot.pinned_identity()]
            .contains(&Some(&answer.identity))
        {
            return Action::Hold(Hold::Unpinned);
        }

        // 9. No write is conditional on the ConnectionSync, and only one on the cluster. A cache may
        //    not show yet that a person has taken over, so both are read live, last of all.
        match &answers.live {
            None => Action::Ask(Question::Live),
            Some(Err(error)) => Action::Restart(Restart::Unconfirmed(error.clone())),
            Some(Ok(live)) => {
                change_since(snapshot, live).map_or(Action::Write(writes), Action::Restart)
            }
        }
    }

    /// Leaves alone for a while those whose write has just failed, and those edited as in row 3.
    fn spare_subscribers(&self, findings: &mut [Finding], answer: &Answer) -> Option<Action> {
        let is_busy = findings.iter().any(|it| it.needs_repair() && !it.target.is_subscriber());
        for finding in
            findings.iter_mut().filter(|it| it.needs_repair() && it.target.is_subscriber())
        {
            let (until, why) = match self.memory.refusals.get(&finding.target.place) {
                Some((at, why)) if self.now < *at + SUBSCRIBER_RETRY => {
                    (*at + SUBSCRIBER_RETRY, &**why)
                }
                _ if !is_edited(finding, answer) => continue,
                _ => match self.answers.reaches_every_coordinator {
                    Some(true) => continue,
                    None if !is_busy => return Some(Action::Ask(Question::Coordinators)),
                    _ => (
                        self.now + SUBSCRIBER_RETRY,
                        "it has the right ID and other addresses, as after a hand edit",
                    ),
                },
            };
            finding.mark(State::Refused, why.to_owned());
            finding.retry_at = Some(until);
        }
        None
    }

    /// Where the string in an operator's copy leads, or what must be done first.
    fn lead(&self, finding: &Finding, reached: &Reached) -> Result<Option<Lead>, Action> {
        let (Some(value), Some(text)) = (&finding.other_value, finding.target.text()) else {
            return Ok(None);
        };
        let status = self.snapshot.status();
        let was_reported = *text == reached.way.text
            || status.is_some_and(|status| status.connection_string.as_deref() == Some(text))
            || self.memory.recall(Format::ClusterFile, value).is_some();
        let remembered = self.memory.leads.get(text);
        let dialled = match (self.answers.leads.get(text), remembered) {
            _ if was_reported => Lead::Here,
            (Some(Some(lead)), _) => lead.clone(),
            (Some(None), _) => return Err(Action::Restart(Restart::DatabaseChanged)),
            (None, Some(Lead::Here)) => Lead::Here,
            (None, Some(&Lead::Nowhere { at })) if self.now < at + DEAD_END_LIFETIME => {
                return Ok(Some(Lead::Nowhere { at }));
            }
            (None, _) => return Err(Action::Ask(Question::Lead(text.clone()))),
        };

        // A second database that has fallen silent may be restarting. It is still there, even across
        // hallsync's own restarts, until a person accepts it, or asks for a check and so vouches for it.
        let in_status = || {
            let row = status?.targets.iter().find(|row| row.name == finding.target.label)?;
            row.leads_to.as_ref().filter(|_| row.generation_id == value.generation)
        };
        let known = if let Some(Lead::Elsewhere(it)) = remembered { Some(it) } else { in_status() };
        let is_accepted =
            |it: &SecondDatabase| !it.clone && it.identity == reached.reply.answer.identity;
        Ok(Some(match (&dialled, known) {
            (Lead::Nowhere { .. }, Some(it))
                if !is_accepted(it) && !self.snapshot.is_requested() =>
            {
                Lead::Elsewhere(it.clone())
            }
            _ => dialled,
        }))
    }

    /// How one copy stands. `answer` is `None` while there is none to publish.
    fn judge(&self, target: &Rc<Target>, answer: Option<&Answer>) -> Finding {
        if let Some((state, why)) = off_limits(self.snapshot, target) {
            return Finding::new(target, state, Some(why));
        }

        // Two databases would flip a copy for ever, so the oldest ConnectionSync keeps it.
        let ours = claim(self.snapshot, target, answer);
        let rivals = target.claims.iter().filter(|it| it.is_for_another_database_than(&ours));
        let rival = rivals.min_by_key(|rival| rival.seniority());
        if let Some(older) = rival.filter(|rival| rival.seniority() < ours.seniority()) {
            let why = format!("it is in conflict with {older}, which is older and keeps it");
            return Finding::new(target, State::Refused, Some(why));
        }

        let finding = match answer.map(|answer| (answer, answer.spelled_as(target.format))) {
            Some((answer, Ok(wanted))) => self.compare(target, answer, wanted),
            Some((_, Err(why))) => {
                let why = format!("{} is refused: {why}", target.format);
                Finding::new(target, State::Refused, Some(why))
            }
            None => {
                let other_value = self.span(target, None).ok().map(|span| span.value);
                let is_broken = target.role == Role::OperatorConfigMap && other_value.is_none();
                let why = target.entry().filter(|_| is_broken).map(|entry| {
                    let is_empty = entry.text.as_ref().is_none_or(|text| text.trim().is_empty());
                    if is_empty { "it is empty" } else { UNPARSED }.to_owned()
                });
                Finding { other_value, ..Finding::new(target, State::Unknown, why) }
            }
        };
        Finding { rival: rival.cloned(), ..finding }
    }

    fn compare(&self, target: &Rc<Target>, answer: &Answer, wanted: &Spelling) -> Finding {
        let finding = |state, why: Option<&str>| Finding::new(target, state, why.map(Into::into));
        let text = target.text().map_or("", |text| text);
        if *text == *wanted.text {
            return finding(State::InSync, None);
        }
        let separator = self.snapshot.spec_of(target).and_then(|spec| spec.separator.as_deref());
        let afresh = |state, why| {
            let new = answer.spell_afresh(target.format, separator);
            let repair =
                new.map(|new| Repair { text: new.into(), replaces: target.text().cloned() });
            Finding { repair, ..finding(state, why) }
        };
        let mut stale = match self.span(target, Some(answer)) {
            _ if target.entry().is_none() => afresh(
                State::Missing,
                target.is_operators().then_some("only the operator creates it"),
            ),
            _ if text.trim().is_empty() => afresh(State::Stale, Some("it is empty")),
            Ok(span) if span.value == wanted.value => return finding(State::InSync, None),
            Ok(span) => {
                // A list that has shrunk to one entry no longer shows its separator.
                let before = span.has_one_entry().then(|| target.last_replaced()).flatten();
                let before = before.as_deref().and_then(|it| Span::separator_in(target.format, it));
                let new = span.replace(wanted, separator.or(before));
                let why = new.as_ref().err().copied();
                let state = if why.is_some() { State::Refused } else { State::Stale };
                let replaces = Some(span.as_str().into());
                let repair = new.ok().map(|new| Repair { text: new.into(), replaces });
                Finding { repair, other_value: Some(span.value), ..finding(state, why) }
            }
            Err(_) if target.is_operators() => afresh(State::Stale, Some(UNPARSED)),
            Err(miss) => {
                let why = foreign(target, &miss, answer);
                match target.role {
                    Role::Listed { adopt: true, .. } if may_be_adopted(target) => {
                        afresh(State::Stale, Some(&why))
                    }
                    _ => return finding(State::Foreign, Some(&why)),
                }
            }
        };
        if target.entry().is_some_and(|entry| entry.immutable) {
            stale.mark(State::Immutable, "it is stale, and the object is immutable".to_owned());
        }
        stale
    }

    /// The part of a copy that is plainly this database's. An operator's copy is that as a whole.
    fn span<'a>(&self, target: &'a Target, answer: Option<&Answer>) -> Result<Span<'a>, Miss> {
        let text = target.text().map_or("", |text| text);
        if target.is_operators() {
            Span::whole(target.format, text)
        } else {
            Span::find(target.format, text, &self.footprint, answer)
        }
    }
}

/// The key may be a typo and the value a password, so only a ConfigMap's description is shown.
fn foreign(target: &Target, miss: &Miss, answer: &Answer) -> String {
    let format = target.format;
    match miss {
        Miss::Unparsed(error) => format!("its value does not parse as {format} ({error})"),
        Miss::Several(lines) => {
            format!("it has several that cannot be told apart, on lines {}", some_of(lines, 8))
        }
        Miss::Unrelated(value) => match (&value.description, answer.description()) {
            (Some(theirs), Some(ours)) if target.place.kind == Kind::ConfigMap => {
                format!("it names `{}`, and this database is `{ours}`", printable(theirs, 100))
            }
            (Some(_), _) => "it names another database".to_owned(),
            _ if format == Format::MemberMap => "not every key in it is a member's".to_owned(),
            _ => "no address in it is plainly a member's, past or present".to_owned(),
        },
    }
}

fn hold(snapshot: &Snapshot) -> Option<Hold> {
    if let Some(why) = &snapshot.sync.spec.unreadable {
        return Some(Hold::Unreadable(why.clone()));
    }
    // Without its FoundationDBCluster, nobody can tell whether a person is at work.
    match snapshot.cluster.as_ref()? {
        Ok(Some(cluster)) => cluster.hold.map(Hold::Cluster),
        Ok(None) => Some(Hold::NoCluster),
        Err(error) => Some(Hold::ClusterUnreadable(error.clone())),
    }
}

fn is_edited(finding: &Finding, answer: &Answer) -> bool {
    let is_edited = |value: &Value| value.is_hand_edit_of(&answer.string.value);
    finding.needs_repair() && finding.other_value.as_ref().is_some_and(is_edited)
}

/// An etcd cluster is published for the first time only once enough voters have started.
fn awaiting<'a>(snapshot: &Snapshot, answer: &'a Answer) -> Option<&'a str> {
    let was_published = snapshot.status().is_some_and(|status| status.connection_string.is_some())
        && snapshot.pinned_identity() == Some(&answer.identity);
    answer.awaiting.as_deref().filter(|_| !was_published)
}

fn change_since(snapshot: &Snapshot, live: &Live) -> Option<Restart> {
    fn wishes(sync: &ConnectionSync) -> impl PartialEq {
        let pinned = sync.status.as_ref().and_then(|status| status.identity.as_deref());
        (&sync.spec, pinned, check_now_of(sync), pause_of(sync).is_some())
    }
    if live.sync.as_deref().map(wishes) != Some(wishes(&snapshot.sync)) {
        return Some(Restart::SyncChanged);
    }
    let [now, then] = [live.cluster.as_deref(), snapshot.found_cluster()]
        .map(|cluster| cluster.map(|cluster| (cluster.hold, &cluster.status.text)));
    (now != then).then_some(Restart::ClusterChanged)
}

/// Why a copy is not hallsync's to judge. Nothing of it is shown, not even whether it exists.
fn off_limits(snapshot: &Snapshot, target: &Rc<Target>) -> Option<(State, String)> {
    let home = snapshot.namespace();
    let is_operators_object = target.entry().is_some_and(|entry| entry.owned_by_operator)
        || snapshot.operators_copies().any(|copy| copy.place.is_in_object_of(&target.place));
    let mut earlier = snapshot.targets.iter().take_while(|other| !Rc::ptr_eq(other, target));
    Some(match &target.found {
        Err(error @ ApiError::Forbidden { .. }) => (State::Forbidden, error.to_string()),
        Err(error) => (State::Unknown, format!("it could not be read: {error}")),
        Ok(_) if target.is_operators() => return None,
        Ok(_) if !target.consents_to(home) => (
            State::NoConsent,
            format!("it must exist and carry the annotation hallsync.dev/allow-from: {home}"),
        ),
        Ok(_) if is_operators_object => (
            State::Refused,
            "it is an operator's own ConfigMap, which only source.foundationDB.cluster covers"
                .into(),
        ),
        Ok(_) if !target.is_subscriber() && earlier.any(|other| other.place == target.place) => {
            (State::Refused, "it is listed twice".into())
        }
        Ok(_) => return None,
    })
}

/// `adopt` gives up one line. It never gives up a whole file, or a ConfigMap's other keys.
pub fn may_be_adopted(target: &Target) -> bool {
    let is_one_line =
        |text: &Rc<str>| text.len() <= MAX_BYTES && !text.trim().contains(['\n', '\r']);
    target.format != Format::MemberMap && target.text().is_some_and(is_one_line)
}

/// A chain for the operator's copies, and one for each other object.
fn writes(
    snapshot: &Snapshot,
    findings: &[Finding],
    answer: &Answer,
    owes_wake: bool,
) -> Vec<Chain> {
    let write = |finding: &Finding| {
        let target = &finding.target;
        // A write that only wakes the operator has nothing to mend.
        let same = || Some(Repair { text: target.text()?.clone(), replaces: None });
        let Repair { text, replaces } = finding.repair.clone().or_else(same)?;
        Some(Write {
            replaces,
            is_for_subscriber: target.is_subscriber(),
            wake_operator: target.role == Role::OperatorConfigMap,
            claim: target.is_shared_out_of_sight.then(|| claim(snapshot, target, Some(answer))),
            ..Write::new(target.place.clone(), target.entry().cloned(), text)
        })
    };
    let (operators, listed) = findings.split_at(snapshot.operators_copies().count());
    let mut chains = Vec::new();

    // The operator rebuilds its ConfigMap from its status, so the status comes first. Only the
    // ConfigMap's annotation wakes the operator, so that follows even where its value is right.
    if let Some((status, config_maps)) = operators.split_first()
        && (status.needs_repair() || status.state == State::InSync)
    {
        let wakes = |finding: &Finding| {
            (owes_wake || status.needs_repair())
                && finding.state == State::InSync
                && finding.target.entry().is_some_and(|entry| !entry.immutable)
        };
        let config_maps = config_maps.iter().filter(|it| it.needs_repair() || wakes(it));
        let status = Some(status).filter(|status| status.needs_repair());
        let chain: Chain = status.into_iter().chain(config_maps).filter_map(write).collect();
        chains.extend((!chain.is_empty()).then_some(chain));
    }

    let stale = listed.iter().filter(|finding| finding.needs_repair()).filter_map(write);
    let (mut subscribers, listed): (Vec<_>, Vec<_>) = stale.partition(|it| it.is_for_subscriber);
    for write in listed {
        match chains.iter_mut().find(|chain| chain[0].place.is_in_object_of(&write.place)) {
            Some(chain) => chain.push(write),
            None => chains.push(vec![write]),
        }
    }

    // Every hall keeps the subscribers. Each begins at its own place, so that they share the work.
    let earlier = snapshot.halls.iter().filter(|it| it.sync.spec.hall < snapshot.sync.spec.hall);
    let start = subscribers.len() * earlier.count() / (snapshot.halls.len() + 1);
    subscribers.rotate_left(start);
    chains.extend(subscribers.into_iter().map(|write| vec![write]));
    chains
}

/// What the database has been known by, with what it has just answered to.
fn footprint(snapshot: &Snapshot, reached: Option<&Reached>) -> Footprint {
    // What was noted before the pin may have been another database's.
    let status = snapshot.status().filter(|_| snapshot.pinned_identity().is_some());
    let mut footprint = status.map_or_else(Footprint::default, |status| Footprint {
        descriptions: status.descriptions.clone(),
        former_endpoints: status.former_endpoints.clone(),
    });
    if let Some(Reached { way, reply, .. }) = reached {
        let descriptions = way.description().into_iter().chain(reply.answer.description());
        descriptions.for_each(|description| footprint.add_description(description));
        if let Some(before) = status.and_then(|status| status.connection_string.as_deref()) {
            footprint.add_former_endpoints(before, &reply.answer);
        }
    }
    footprint
}

fn claim(snapshot: &Snapshot, target: &Target, answer: Option<&Answer>) -> Claim {
    let claim = Claim::of(&snapshot.sync, &target.place);
    Claim { identity: answer.map(|answer| answer.identity.clone()).or(claim.identity), ..claim }
}

fn stranger(
    label: &str,
    answer: &Answer,
    SecondDatabase { identity, clone }: SecondDatabase,
) -> Stranger {
    let ours = &answer.identity;
    let explanation = if clone && identity == *ours {
        format!(
            "{label} leads to a clone of database {ours}: it has the same ID and another answer"
        )
    } else {
        format!("This hall belongs to database {ours}, but {label} leads to database {identity}")
    };
    Stranger { identity, explanation }
}
