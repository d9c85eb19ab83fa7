//! Telling which values are lists of an etcd cluster, and in which format.

use std::collections::BTreeSet;

use super::judged::{Judged, Reference};
use crate::value::{Basis, DoubtKind, Endpoint, Format};

/// The format in which the value resembles this cluster. If it resembles it in both or in neither,
/// the syntax decides: `name=URL` entries are a list of peers, and anything else is endpoints.
pub fn format_of(key: Option<&str>, text: &str, reference: Reference<'_>) -> Format {
    // Even where a person has set `adopt`, which accepts any text, only evidence shows a format.
    let reference = Reference { basis: Basis::Evidence, ..reference };
    let resembles = |format| {
        let judged = reference.judge_text(format, text);
        // If the answer cannot be written in a format, the judge refuses any text in that format,
        // so its verdict shows no resemblance.
        let is_possible = reference.answer.is_none_or(|answer| answer.spelled_as(format).is_ok());
        is_possible && judged.doubt != Some(DoubtKind::Unrelated)
    };
    let is_a_peer_list = Format::InitialCluster.parse(text).is_ok();
    match key {
        None => Format::MemberMap,
        Some(_) if !is_a_peer_list && resembles(Format::Endpoints) => Format::Endpoints,
        Some(_) if resembles(Format::InitialCluster) => Format::InitialCluster,
        Some(_) if is_a_peer_list && !resembles(Format::Endpoints) => Format::InitialCluster,
        Some(_) => Format::Endpoints,
    }
}

/// Whether a search takes this value for a copy. `key` is `None` for a ConfigMap as a whole.
pub fn may_be_a_list(key: Option<&str>, text: &str, reference: Reference<'_>) -> bool {
    if key.is_none() {
        let is_an_id = |line: &str| {
            line.split_once('=')
                .is_some_and(|(key, _)| reference.evidence.ids.iter().any(|id| id == key))
        };
        return text.lines().any(is_an_id)
            && reference.judge_text(Format::MemberMap, text).is_ours();
    }
    if !text.contains(':') {
        return false;
    }
    let format = format_of(key, text, reference);
    let judged = reference.judge_text(format, text);
    let is_nothing_but_a_list = format.parse(text).is_ok();
    // A member's own configuration holds its address and its initial peers. Neither is a copy.
    let is_a_setting = !is_nothing_but_a_list
        && (format == Format::InitialCluster || names_one_member(&judged, reference));
    let is_possible = reference.answer.is_none_or(|answer| answer.spelled_as(format).is_ok());
    judged.doubt != Some(DoubtKind::Unrelated) && is_possible && !is_a_setting
}

/// Whether the value names just one member, perhaps with its loopback address or a Service. That is
/// normal in a member's own configuration, and is not a stale list.
pub fn names_one_member(judged: &Judged, reference: Reference<'_>) -> bool {
    let Some((held, answer)) = judged.stale_value.as_ref().zip(reference.answer) else {
        return false;
    };
    // A URL that several members advertise, such as their Service's, names none of them.
    let own = held.members.iter().filter(|url| !answer.shared.contains(*url));
    let urls: Vec<Endpoint> = own.filter_map(|url| url.parse().ok()).collect();
    let mut named = answer
        .members
        .iter()
        .filter(|member| urls.iter().any(|url| member.client_urls.contains(url)));
    let (Some(member), None) = (named.next(), named.next()) else { return false };
    // Any other URL must be of another sort, such as `localhost` beside a routable address. One of
    // the same sort would be a former member's.
    let sorts = member.client_urls.iter().map(Endpoint::locality).collect::<BTreeSet<_>>();
    urls.iter().all(|url| member.client_urls.contains(url) || !sorts.contains(&url.locality()))
}
