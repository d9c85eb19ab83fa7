//! An application's copy that `check` found. It is part of the JSON, version 1: only ever add to it.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::api::TargetState;

const MAX_NAMED: usize = 10;

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FoundCopy {
    /// `kind/namespace/name:key`. For a value in a pod's spec, the kind and name are its
    /// workload's.
    pub name: String,
    pub context: Option<String>,
    pub state: TargetState,
    #[serde(rename = "generationID")]
    pub generation_id: Option<String>,
    /// Whether it differs from a hall's copy. Set only when the database gave no answer.
    pub differs: bool,
    pub message: Option<String>,
    pub pod_count: usize,
    pub pods: Vec<String>,
    pub workloads: Vec<String>,
    /// The commands that mend the copy now.
    pub commands: Vec<String>,
    /// The commands that make the copy a subscriber, so that a controller keeps it right.
    pub subscribe: Vec<String>,
    /// What a person must do that no command can, such as moving a literal to a ConfigMap.
    pub cure: Option<String>,
}

impl FoundCopy {
    pub fn new(name: String, context: Option<&str>, state: TargetState) -> Self {
        Self {
            name,
            context: context.map(Into::into),
            state,
            generation_id: None,
            differs: false,
            message: None,
            pod_count: 0,
            pods: Vec::new(),
            workloads: Vec::new(),
            commands: Vec::new(),
            subscribe: Vec::new(),
            cure: None,
        }
    }

    pub fn set_users<'a>(
        &mut self,
        pods: impl ExactSizeIterator<Item = &'a str>,
        workloads: impl IntoIterator<Item = &'a str>,
    ) {
        self.pod_count = pods.len();
        self.pods = pods.take(MAX_NAMED).map(Into::into).collect();
        let workloads = BTreeSet::from_iter(workloads);
        self.workloads = workloads.into_iter().take(MAX_NAMED).map(Into::into).collect();
    }

    /// Whether it is known to be wrong.
    pub fn is_drift(&self) -> bool {
        !matches!(self.state, TargetState::InSync | TargetState::Unknown | TargetState::Forbidden)
    }
}
