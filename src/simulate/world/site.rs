//! One copy of a hall's, as a scenario sets it up.

use super::api_server::Object;
use crate::{
    api::{KeyRef, TargetSpec},
    model::{Kind, OPERATOR_KEY, Place},
    simulate::scenario::{Dialect, Obstacle, SubscriberSetup, TargetKind, TargetSetup},
    value::Format,
};

pub const HOME: &str = "fdb";
const ELSEWHERE: &str = "shop";

/// Where one copy lives.
pub struct Site {
    /// As a scenario calls it.
    pub name: String,
    pub place: Place,
    pub label: String,
    pub format: Format,
    pub role: Role,
    pub obstacle: Option<Obstacle>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Status,
    ConfigMap,
    Listed { adopt: bool },
    Subscriber,
}

impl Site {
    pub fn new(name: &str, place: Place, format: Format, role: Role) -> Self {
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
        let place = Place::new(
            if target.kind == TargetKind::Secret { Kind::Secret } else { Kind::ConfigMap },
            if target.obstacle == Some(Obstacle::NoConsent) { ELSEWHERE } else { HOME },
            &[&target.name, "-in-", hall].concat(),
            Some(target.key.as_deref().unwrap_or(usual_key))
                .filter(|_| format != Format::MemberMap),
        );
        let role = Role::Listed { adopt: target.adopt };
        Self { obstacle: target.obstacle, ..Self::new(&target.name, place, format, role) }
    }

    /// The same object in every hall.
    pub fn subscriber(setup: &SubscriberSetup, dialect: Dialect) -> Self {
        let format = if dialect == Dialect::Etcd { Format::Endpoints } else { Format::ClusterFile };
        let place = Place::new(Kind::ConfigMap, ELSEWHERE, &setup.name, Some("database"));
        Self { obstacle: setup.obstacle, ..Self::new(&setup.name, place, format, Role::Subscriber) }
    }

    pub fn is_operators(&self) -> bool {
        matches!(self.role, Role::Status | Role::ConfigMap)
    }

    /// The object as whoever owns it would create it.
    pub fn blank(&self) -> Object {
        let consents = (self.place.kind == Kind::Secret || self.role == Role::Subscriber)
            && self.obstacle != Some(Obstacle::NoConsent);
        Object {
            allow_from: consents.then_some(HOME),
            owned_by_operator: self.role == Role::ConfigMap,
            ..Object::default()
        }
    }

    pub fn spec(&self) -> Option<TargetSpec> {
        let Role::Listed { adopt } = self.role else { return None };
        let Place { kind, namespace, name, key } = self.place.clone();
        let named = Some(KeyRef { name, key, namespace: (namespace != HOME).then_some(namespace) });
        let (config_map, secret) = if kind == Kind::Secret { (None, named) } else { (named, None) };
        Some(TargetSpec { config_map, secret, format: Some(self.format), adopt, separator: None })
    }
}
