//! Judging a ConfigMap that is an etcd member map as a whole.

use super::judgement::{Basis, CopyText, Doubt, DoubtKind, Edit, Judgement, Repair, Verdict};
use crate::value::{answer::Answer, endpoint::Endpoint, evidence::Evidence, format::Format};

/// A member ID is 64 random bits, unpadded. A word such as `cafe` is too short to be one.
const SHORTEST_MEMBER_ID: usize = 12;

pub fn judge(copy: &CopyText<'_>, evidence: &Evidence, answer: Option<&Answer>) -> Judgement {
    let held = match Format::MemberMap.parse(copy.text) {
        Ok(parsed) => parsed.value,
        Err(error) => return Doubt::unparsed(DoubtKind::Unrelated, copy.format, &error).into(),
    };
    let entries = || held.members.iter().filter_map(|entry| entry.split_once('='));
    let is_known = |key: &str| evidence.ids.iter().any(|id| id == key);
    let is_an_id = |key: &str| {
        is_known(key) || (key.len() >= SHORTEST_MEMBER_ID && u64::from_str_radix(key, 16).is_ok())
    };
    let is_a_members = |ip: &str| {
        let urls = evidence.peer_urls.iter().chain(&evidence.addresses);
        urls.filter_map(|url| url.parse::<Endpoint>().ok()).any(|url| url.host == ip)
    };

    // A repair deletes keys, so every one must be a member's: by its ID, or by its node's name as
    // OpenShift writes while etcd is silent.
    let is_by_id = entries().all(|(key, _)| is_an_id(key));
    // One address alone may be any setting of a program that runs on a member's node.
    let has_most = answer.is_none_or(|answer| entries().count() * 2 > answer.members.len());
    let is_by_node = has_most && entries().all(|(key, ip)| !is_an_id(key) && is_a_members(ip));
    if !is_by_id && !is_by_node {
        return Doubt::new(DoubtKind::Unrelated, "not every key in it is a member's").into();
    }
    let has_evidence = is_by_node || entries().any(|(key, _)| is_known(key));
    if !has_evidence && copy.basis == Basis::Evidence {
        let why = "none of its IDs is that of a present or former member, so it may be another \
            cluster's";
        return Doubt::new(DoubtKind::NoEvidence, why).into();
    }

    let wanted = answer.and_then(|answer| answer.spelled_as(copy.format).ok());
    let verdict = match wanted {
        None => Verdict::Unverified,
        Some(wanted) if wanted.value == held => {
            return Judgement { may_stay_kept: true, ..Verdict::InSync.into() };
        }
        Some(wanted) => {
            let whole = Edit { range: 0..copy.text.len(), text: wanted.text.to_string() };
            Verdict::Stale(Repair::new(copy.text, vec![whole]))
        }
    };
    let judgement = Judgement { may_stay_kept: true, ..verdict.into() };
    if !has_evidence && copy.basis == Basis::Adopt {
        return judgement.adopted();
    }
    judgement.holding(&held, wanted.map(|it| &it.value))
}
