//! Applications' copies as `check` shows them: who uses each, what mends it, and what keeps it right.

use std::{collections::BTreeSet, rc::Rc};

use super::{
    audit::Audited,
    grouping,
    inventory::{Inventory, Literal},
    subject::Subject,
};
use crate::{
    api::{
        ConnectionSync, SUBSCRIBE_LABEL, TargetState, TargetStatus, annotation,
        default_database_name, namespace_of,
    },
    cli::{
        overview::FoundCopy,
        sites::{self, Remarks, Site, Sites, as_yours},
    },
    model::{Delivery, Entry, Kind, Place},
    support::text::shell_word,
    value::{Answer, Span},
};

/// The kinds whose pods `kubectl set env` replaces.
const ROLLED: [&str; 3] = ["Deployment", "StatefulSet", "DaemonSet"];

/// They only refine the advice for a copy, so it is no matter if they cannot be listed.
pub async fn installed(sites: &[Site<'_>], inventory: &Inventory) -> Vec<ConnectionSync> {
    if inventory.copies.is_empty() {
        return Vec::new();
    }
    let listed = sites::syncs(sites, &mut Remarks::default()).await;
    listed.into_iter().map(|(_, sync)| sync).collect()
}

/// What a team must name to subscribe to one database.
pub struct Subscription<'a> {
    database: String,
    namespaces: BTreeSet<&'a str>,
}

impl<'a> Subscription<'a> {
    /// With no ConnectionSync yet, it is what discovery would make.
    pub fn to(halls: &'a [Audited], installed: &'a [ConnectionSync]) -> Self {
        let serves = |sync: &&ConnectionSync| {
            let pinned = sync.status.as_ref().and_then(|status| status.identity.as_deref());
            let is_answer = |answer: &Answer| pinned == Some(&answer.identity);
            halls.iter().filter_map(Audited::answer).any(is_answer)
        };
        let syncs: Vec<_> = installed.iter().filter(serves).collect();
        if let Some(first) = syncs.first() {
            let namespaces = syncs.iter().map(|sync| namespace_of(sync)).collect();
            return Self { database: first.spec.database.clone(), namespaces };
        }
        let operated = halls.iter().map(|hall| &hall.subject).filter(|it| it.cluster.is_some());
        let namespaces: BTreeSet<_> = operated.clone().map(Subject::namespace).collect();
        let is_labelled = operated.clone().any(|it| it.label().is_some());
        let name = grouping::name(halls);
        let database = match namespaces.first() {
            Some(namespace) if !is_labelled => default_database_name(namespace, &name),
            _ if name.is_empty() => "DATABASE".to_owned(),
            _ => name,
        };
        Self { database, namespaces }
    }

    fn commands(&self, place: &Place, entry: &Entry, kubectl: &str) -> Vec<String> {
        let (Kind::ConfigMap, Some(key)) = (place.kind, &place.key) else { return Vec::new() };
        let allowed = annotation::allowed(entry.allow_from.as_deref());
        let allowed = Vec::from_iter(&self.namespaces | &allowed.collect()).join(",");
        let command = |verb, pairs: &[(&str, &str)]| {
            let pairs = pairs.iter().filter(|(_, value)| !value.is_empty());
            let pairs = pairs.map(|(key, value)| format!("{key}={}", shell_word(value)));
            let [namespace, name] = [&place.namespace, &place.name].map(|word| shell_word(word));
            let pairs = pairs.collect::<Vec<_>>().join(" ");
            format!("{kubectl} -n {namespace} {verb} --overwrite configmap {name} {pairs}")
        };
        vec![
            command("annotate", &[(annotation::ALLOW_FROM, &allowed), (annotation::KEY, key)]),
            command("label", &[(SUBSCRIBE_LABEL, &self.database)]),
        ]
    }
}

/// The listed targets of `audited`, without the commands that mend them.
pub fn of_targets(
    audited: &Audited,
    inventory: &Inventory,
    subscription: &Subscription<'_>,
    sites: &Sites,
) -> Vec<FoundCopy> {
    let (subject, context) = (&audited.subject, audited.subject.context.as_deref());
    let describe = |(place, row): (Place, &TargetStatus)| {
        let users = inventory.users_of(context, &place);
        let mut copy = FoundCopy::new(place.label(""), context, row.state);
        copy.generation_id.clone_from(&row.generation_id);
        copy.message = row.message.as_deref().map(as_yours);
        copy.set_users(
            users.iter().map(|user| &*user.pod.name),
            users.iter().filter_map(|user| user.workload.as_deref()),
        );
        let mut deliveries = users.iter().flat_map(|user| user.pod.deliveries_of(&place));
        if row.state == TargetState::Stale && deliveries.any(|how| how != Delivery::Volume) {
            copy.cure = Some(
                "restart the pods that take it by subPath or as a variable, and mount it whole"
                    .into(),
            );
        }
        if let (TargetState::Stale, Some(Ok(Some(entry)))) =
            (row.state, subject.entries.get(&place))
        {
            copy.subscribe = subscription.commands(&place, entry, &sites.kubectl(context));
        }
        copy
    };
    Place::listed_by(&subject.sync).zip(&audited.status.targets).map(describe).collect()
}

/// `span` is the part of the variable that is this database's, unless there are several.
pub fn of_literal(
    (literal, pods): (&Literal, &Vec<Rc<str>>),
    span: Option<&Span<'_>>,
    answer: Option<&Answer>,
    sites: &Sites,
) -> FoundCopy {
    let Literal { context, namespace, workload, variable } = literal;
    let (kind, name) = workload.split_once('/').unwrap_or_default();
    let label = format!("{}/{namespace}/{name}:{}", kind.to_lowercase(), variable.name);
    let state = match answer {
        Some(answer) if span.is_some_and(|it| it.value == answer.string.value) => {
            TargetState::InSync
        }
        Some(_) => TargetState::Stale,
        None => TargetState::Unknown,
    };
    let mut copy = FoundCopy::new(label, context.as_deref(), state);
    copy.generation_id = span.and_then(|span| span.value.generation.clone());
    copy.set_users(pods.iter().map(|pod| &**pod), (kind != "Pod").then_some(&**workload));
    if state != TargetState::InSync {
        copy.cure = Some(format!(
            "take it out of the variable {}, which never refreshes, and mount a ConfigMap labelled {SUBSCRIBE_LABEL}",
            variable.name
        ));
    }
    // The rest of a longer value may hold a password.
    let plain = span.filter(|span| span.as_str() == variable.value.trim());
    if let Some(new) = answer.and_then(|answer| plain?.replace(&answer.string, None).ok())
        && state == TargetState::Stale
        && ROLLED.contains(&kind)
    {
        let setting = format!("{}={}", variable.name, new.trim());
        let words = ["-n", namespace, "set", "env", workload, "-c", &variable.container, &setting];
        let kubectl = sites.kubectl(context.as_deref());
        copy.commands.push(format!("{kubectl} {}", words.map(shell_word).join(" ")));
    }
    copy
}
