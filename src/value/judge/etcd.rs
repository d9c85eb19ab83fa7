//! Judging etcd's lists of client URLs or peers, wherever they stand in a value.

use std::collections::BTreeSet;

use super::{
    judgement::{Basis, CopyText, Doubt, DoubtKind, Edit, Judgement, Repair, Verdict},
    members::{EntryRole, Members},
};
use crate::{
    support::text::{printable, some_of},
    value::{
        answer::Answer,
        evidence::Evidence,
        list::{self, List},
        respell,
        scan::{self, Address},
    },
};

const NO_EVIDENCE: &str = "none of its addresses is a present or former member's, or one of this \
    hall's own endpoints, so it may be another cluster's list";

pub fn judge(copy: &CopyText<'_>, evidence: &Evidence, answer: Option<&Answer>) -> Judgement {
    let members = Members::new(copy.format, evidence, answer);
    let code = scan::uncommented(copy.text);
    let is_a_members = |entry: &Address<'_>| members.role(entry).members_url().is_some();
    let is_known = |entry: &Address<'_>| members.role(entry) != EntryRole::Unknown;
    let is_plausible =
        |entry: &Address<'_>| is_known(entry) || members.has_port(entry.endpoint.port);
    let lists = list::find(copy.format, copy.text, &code, is_plausible, is_known);

    let (ours, others): (Vec<_>, Vec<_>) =
        lists.iter().partition(|list| list.entries.iter().any(is_a_members));
    let (front_doors, others): (Vec<_>, Vec<_>) =
        others.into_iter().partition(|list| list.entries.iter().all(is_known));
    let lookalikes: Vec<_> = others.into_iter().filter(|list| resembles(list, &members)).collect();

    if !ours.is_empty() || !front_doors.is_empty() {
        if let Some(doubt) = malformed(copy, &lists) {
            return doubt.into();
        }
        let mut judgement = compare(copy, &ours, &members);
        judgement.may_stay_kept = !ours.is_empty() && lookalikes.is_empty();
        let other = lookalikes
            .first()
            .map(|list| format!("the list on line {} is left alone: {NO_EVIDENCE}", list.line()));
        judgement.remark = judgement.remark.or(other);
        return judgement;
    }

    let Some(first) = lookalikes.first() else {
        return match copy.format.parse(copy.text) {
            Ok(_) => Doubt::new(DoubtKind::Unrelated, NO_EVIDENCE),
            Err(error) => Doubt::unparsed(DoubtKind::Unrelated, copy.format, &error),
        }
        .into();
    };
    if copy.basis == Basis::Evidence {
        return Doubt::new(DoubtKind::NoEvidence, NO_EVIDENCE).into();
    }
    if lookalikes.iter().any(|other| members.value(&other.entries) != members.value(&first.entries))
    {
        return Doubt::ambiguous("address lists", lookalikes.iter().map(|it| it.line()).collect())
            .into();
    }
    if let Some(doubt) = malformed(copy, &lists) {
        return doubt.into();
    }
    let judgement = Judgement { may_stay_kept: true, ..compare(copy, &lookalikes, &members) };
    if copy.basis == Basis::Adopt { judgement.adopted() } else { judgement }
}

/// Whether a list that names no member could be an etcd cluster's all the same. A member's host
/// also serves metrics and peers, so that counts only in a value that is nothing but the list.
fn resembles(list: &List<'_>, members: &Members<'_>) -> bool {
    let endpoints = || list.entries.iter().map(|entry| &entry.endpoint);
    endpoints().any(|it| members.has_port(it.port))
        || (list.entries.len() > 1
            && list.stands_alone()
            && endpoints().all(|it| members.has_host(&it.host)))
}

/// For a value that is meant to be one list and nothing else, and that no client could read.
fn malformed(copy: &CopyText<'_>, lists: &[List<'_>]) -> Option<Doubt> {
    let list = lists.first()?;
    let error = copy.format.parse(copy.text).err().filter(|_| list.has_broken_ends())?;
    Some(Doubt::unparsed(DoubtKind::Malformed, copy.format, &error))
}

/// `lists` are all this cluster's. Either all of them are repaired, or none.
fn compare(copy: &CopyText<'_>, lists: &[&List<'_>], members: &Members<'_>) -> Judgement {
    let mut judgement = Judgement::from(Verdict::InSync);
    if !members.has_answer() {
        let stale_value = lists.first().map(|list| members.value(&list.entries));
        return Judgement { verdict: Verdict::Unverified, stale_value, ..judgement };
    }
    let (lone, lists) = set_apart_lone_addresses(copy, lists);
    let (mut edits, mut obstacle, mut unknown) = (Vec::new(), None, BTreeSet::new());
    let mut note = |entries: &[Address<'_>], missing: &[String], extra: &[String]| {
        if judgement.stale_value.is_none() {
            judgement.stale_value = Some(members.value(entries));
            (judgement.missing, judgement.extra) = (missing.to_vec(), extra.to_vec());
        }
    };

    for list in &lists {
        let change = members.change(copy.text, &list.entries);
        unknown.extend(change.unknown.iter().map(|entry| printable(entry, 300)));
        if change.missing.is_empty() && change.extra.is_empty() {
            continue;
        }
        note(&list.entries, &change.missing, &change.extra);
        match respell::rewrite(list, change.entries, change.added, [copy.separator, copy.replaced])
        {
            Ok((range, text)) => edits.push(Edit { range, text }),
            Err(why) => {
                obstacle
                    .get_or_insert(format!("the list on line {} is stale, but {why}", list.line()));
            }
        }
    }

    // Beside a proper list they need only be members. Without one, they must add up to the cluster.
    let entries: Vec<_> = lone.iter().flat_map(|list| list.entries.clone()).collect();
    let change = members.change(copy.text, &entries);
    let is_short = lists.is_empty() && !change.missing.is_empty();
    if !lone.is_empty() && (is_short || !change.extra.is_empty()) {
        note(&entries, if is_short { &change.missing } else { &[] }, &change.extra);
        let lines: BTreeSet<_> = lone.iter().map(|list| list.line()).collect();
        let place = if lines.len() == 1 { "line" } else { "lines" };
        obstacle = Some(format!(
            "it is stale, but the addresses on {place} {} are not one list, and hallsync cannot \
             tell which member each should name; edit them by hand, or make them one list",
            some_of(lines, 8)
        ));
    }

    judgement.remark = (!unknown.is_empty()).then(|| {
        format!("it also lists {}, which as far as hallsync has seen was never a member and is left there; if it is dead, remove it by hand", some_of(unknown, 4))
    });
    judgement.verdict = match obstacle {
        Some(why) => Verdict::Unwritable(why),
        None if edits.is_empty() => Verdict::InSync,
        None => Verdict::Stale(Repair::new(copy.text, edits)),
    };
    judgement
}

/// Returns the addresses that are no whole list, and then the lists.
///
/// One address may be a list that must grow, or a setting that names one member on purpose. It is
/// taken for the latter where other settings name other members, or where it does not look like a
/// list and the file has a proper one. Lists with no address in common are parts of one, such as
/// one for each zone, so none of them must grow to the whole.
fn set_apart_lone_addresses<'l, 't>(
    copy: &CopyText<'_>,
    lists: &[&'l List<'t>],
) -> (Vec<&'l List<'t>>, Vec<&'l List<'t>>) {
    let entries = || lists.iter().flat_map(|list| &list.entries);
    let distinct: BTreeSet<_> = entries().map(|entry| entry.endpoint.authority()).collect();
    if lists.len() > 1 && distinct.len() == entries().count() {
        return (lists.to_vec(), Vec::new());
    }
    let is_single = |list: &List<'_>| list.entries.len() == 1;
    let singles = lists.iter().filter(|list| is_single(list));
    let named: BTreeSet<_> = singles.map(|list| list.entries[0].endpoint.authority()).collect();
    let is_proper = |list: &List<'_>| !is_single(list) || respell::looks_like_a_list(list);
    let has_a_proper_list = lists.iter().any(|list| is_proper(list));
    lists.iter().partition(|list| {
        is_single(list)
            && (named.len() > 1
                || (has_a_proper_list && !is_proper(list) && copy.separator.is_none()))
    })
}
