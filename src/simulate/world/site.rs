//! One copy of a hall's, as a scenario sets it up.

use super::api_server::Object;
use crate::{
    api::{KeyRef, Selector, TargetSpec},
    model::{Kind, OPERATOR_KEY, Place},
    simulate::scenario::{Dialect, Obstacle, SubscriberSetup, TargetKind, TargetSetup},
    value::Format,
};

pub const HOME: &str = "fdb";
const ELSEWHERE: &str = "shop";

/// The namespaces whose ConfigMaps may subscribe.
pub fn admitted() -> Selector {
    Selector { match_labels: [("uses-mydb".into(), "true".into())].into(), ..Selector::default() }
}

/// Where one copy lives.
pub struct CopySite {
    /// The copy's name in the scenario file.
    pub name: String,
    pub place: Place,
    pub label: String,
    pub format: Format,
    pub role: SiteRole,
    pub obstacle: Option<Obstacle>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SiteRole {
    Status,
    ConfigMap,
    Listed { adopt: bool },
    Subscriber,
}

impl CopySite {
    pub fn new(name: &str, place: Place, format: Format, role: SiteRole) -> Self {
        Self {
            name: name.to_owned(),
            label: place.label(HOME),
            place,
            format,
            role,
            obstacle: None,
        }
    }

    pub fn listed(hall: &str, target: &TargetSetup, dialect: Dialect) -> Self {
        let (usual_format, usual_key) = match dialect {
            Dialect::FoundationDB => (Format::ClusterFile, OPERATOR_KEY),
            Dialect::Etcd => (Format::Endpoints, "members"),
        };
        let format = target.format.unwrap_or(usual_format);
        let suffix = if target.obstacle == Some(Obstacle::OperatorsName) { "-config" } else { "" };
        let place = Place::new(
            if target.kind == TargetKind::Secret { Kind::Secret } else { Kind::ConfigMap },
            if target.obstacle == Some(Obstacle::NoConsent) { ELSEWHERE } else { HOME },
            &[&target.name, "-in-", hall, suffix].concat(),
            Some(target.key.as_deref().unwrap_or(usual_key))
                .filter(|_| format != Format::MemberMap),
        );
        let role = SiteRole::Listed { adopt: target.adopt };
        Self { obstacle: target.obstacle, ..Self::new(&target.name, place, format, role) }
    }

    /// A subscriber's site. Every hall has one for the same object.
    pub fn subscriber(setup: &SubscriberSetup, dialect: Dialect) -> Self {
        let format = if dialect == Dialect::Etcd { Format::Endpoints } else { Format::ClusterFile };
        let namespace =
            if setup.obstacle == Some(Obstacle::NotAdmitted) { "outside" } else { ELSEWHERE };
        let place = Place::new(Kind::ConfigMap, namespace, &setup.name, Some("database"));
        Self {
            obstacle: setup.obstacle,
            ..Self::new(&setup.name, place, format, SiteRole::Subscriber)
        }
    }

    pub fn is_operators(&self) -> bool {
        matches!(self.role, SiteRole::Status | SiteRole::ConfigMap)
    }

    /// Whether a subscriber has consented to the halls, and they to its namespace.
    pub fn is_admitted(&self) -> bool {
        !matches!(self.obstacle, Some(Obstacle::NoConsent | Obstacle::NotAdmitted))
    }

    /// The object as whoever owns it would create it.
    pub fn blank(&self) -> Object {
        let consents = (self.place.kind == Kind::Secret || self.role == SiteRole::Subscriber)
            && self.obstacle != Some(Obstacle::NoConsent);
        Object {
            allow_from: consents.then_some(HOME),
            owned_by_operator: self.role == SiteRole::ConfigMap,
            ..Object::default()
        }
    }

    pub fn spec(&self) -> Option<TargetSpec> {
        let SiteRole::Listed { adopt } = self.role else { return None };
        let Place { kind, namespace, name, key } = self.place.clone();
        let named = Some(KeyRef { name, key, namespace: (namespace != HOME).then_some(namespace) });
        let (config_map, secret) = if kind == Kind::Secret { (None, named) } else { (named, None) };
        Some(TargetSpec { config_map, secret, format: Some(self.format), adopt, separator: None })
    }
}
