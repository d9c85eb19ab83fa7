//! Applications' copies as `check` shows them: the pods that use each, how to mend it, and how to
//! subscribe it.

use std::{collections::BTreeSet, rc::Rc};

use super::{
    inventory::{Inventory, Literal},
    judged::{Judged, JudgedKey},
};
use crate::{
    api::{ConnectionSync, Delivery, SUBSCRIBE_LABEL, TargetState, annotation, namespace_of},
    cli::{overview::FoundCopy, sites::SiteFlags},
    model::{Entry, Kind, Place, ROLLED_KINDS},
    support::text::shell_word,
    value::{DoubtKind, Format},
};

/// The database name and the namespaces that a ConfigMap must give in order to subscribe.
pub struct SubscriptionAdvice<'a> {
    database: String,
    namespaces: BTreeSet<&'a str>,
}

impl<'a> SubscriptionAdvice<'a> {
    /// `None` unless a hall of the database admits subscribers, since the label would do nothing.
    pub fn to(syncs: &[&'a ConnectionSync]) -> Option<Self> {
        let mut admitting = syncs.iter().filter(|sync| sync.spec.subscribers.is_some()).peekable();
        let database = admitting.peek()?.spec.database.clone();
        Some(Self { database, namespaces: admitting.map(|sync| namespace_of(sync)).collect() })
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

fn found_copy(name: String, context: Option<&str>, judged: &Judged) -> FoundCopy {
    let mut copy = FoundCopy::new(name, context, judged.row.state);
    copy.generation_id.clone_from(&judged.row.generation_id);
    copy.message.clone_from(&judged.row.message);
    copy
}

/// Describes a copy in a key of a ConfigMap or a Secret. The caller adds the command that mends it.
pub fn of_key(
    context: Option<&str>,
    JudgedKey { place, entry, judged, .. }: &JudgedKey,
    inventory: &Inventory,
    subscription: Option<&SubscriptionAdvice<'_>>,
    kubectl: &str,
) -> FoundCopy {
    let mut copy = found_copy(place.full_label(), context, judged);
    let users = inventory.users_of(context, place);
    copy.set_users(
        users.iter().map(|user| &*user.pod.name),
        users.iter().filter_map(|user| user.pod.owner.as_deref()),
    );
    if judged.doubt == Some(DoubtKind::NoEvidence) {
        let target = shell_word(&copy.name);
        copy.cure = Some(format!(
            "ask its owner which database it is for. Only if it is this one, check again with \
             --target {target} --adopt, which prints the command that mends it"
        ));
    }
    if let (TargetState::Stale, Some(entry)) = (copy.state, entry) {
        let mut deliveries = users.iter().flat_map(|user| user.pod.deliveries_of(place));
        let cure = "restart the pods that take it by subPath or as a variable, and mount it whole";
        copy.cure = deliveries.any(|how| how > Delivery::Volume).then(|| cure.into());
        copy.subscribe =
            subscription.map(|it| it.commands(place, entry, kubectl)).unwrap_or_default();
    }
    copy
}

pub fn of_literal(
    (literal, pods): (&Literal, &Vec<Rc<str>>),
    judged: &Judged,
    sites: &SiteFlags,
) -> FoundCopy {
    let Literal { context, namespace, workload, setting } = literal;
    let (kind, name) = workload.split_once('/').unwrap_or_default();
    let (key, place) = if setting.is_variable {
        (setting.name.clone(), format!("the variable {}", setting.name))
    } else {
        let (field, container) = (&setting.name, &setting.container);
        (format!("{container}.{field}"), format!("the {field} of container {container}"))
    };
    let label = format!("{}/{namespace}/{name}:{key}", kind.to_lowercase());
    let mut copy = found_copy(label, context.as_deref(), judged);
    copy.set_users(pods.iter().map(|pod| &**pod), (kind != "Pod").then_some(&**workload));
    if copy.state != TargetState::InSync {
        copy.cure = Some(format!(
            "take it out of {place}, which never refreshes, and mount a ConfigMap that hallsync keeps"
        ));
    }
    // Print a command only if the value is the string alone: anything more may hold a password.
    let is_plain =
        [Format::ClusterFile, Format::Endpoints].iter().any(|it| it.parse(&setting.value).is_ok())
            && !setting.value.contains('#');
    if let Some(repair) = &judged.repair
        && setting.is_variable
        && is_plain
        && ROLLED_KINDS.contains(&kind)
    {
        let pair = format!("{}={}", setting.name, repair.text.trim());
        let words = ["-n", namespace, "set", "env", workload, "-c", &setting.container, &pair];
        let kubectl = sites.kubectl(context.as_deref());
        copy.commands.push(format!("{kubectl} {}", words.map(shell_word).join(" ")));
    }
    copy
}
