//! Whose a value really is, and whether a hall can know that.

use crate::{
    api::{ConnectionSyncStatus, TargetState},
    model::Kind,
    simulate::{
        scenario::{Content, Obstacle},
        world::{
            api_server::Object,
            database::{FRONT_DOOR, Generation, entries},
            ledger::only_observes,
            site::{CopySite, SiteRole},
            state::Hall,
        },
    },
    value::Format,
};

/// Fewer generations than status remembers.
const SURELY_REMEMBERED: usize = 12;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ownership {
    /// The hall has evidence, so it must repair it.
    Proven,
    /// A repair is right, and so is Foreign: the hall may have no evidence.
    Unproven,
    Foreign,
    FrontDoor,
}

impl Hall {
    /// Why hallsync must leave a listed target or a subscriber alone, as its status should put it.
    pub(super) fn off_limits(
        &self,
        site: &CopySite,
        object: Option<&Object>,
    ) -> Option<TargetState> {
        match site.obstacle {
            _ if site.is_operators() => None,
            Some(Obstacle::Forbidden) => Some(TargetState::Forbidden),
            Some(Obstacle::NoConsent | Obstacle::NotAdmitted) => Some(TargetState::NoConsent),
            _ if object.is_none() && site.place.kind == Kind::Secret => {
                Some(TargetState::NoConsent)
            }
            _ => match self.ownership(site, object) {
                Ownership::Foreign => Some(TargetState::Foreign),
                Ownership::FrontDoor => Some(TargetState::InSync),
                _ if object.is_some_and(|it| it.immutable) => Some(TargetState::Immutable),
                _ => {
                    let is_misnamed = site.obstacle == Some(Obstacle::OperatorsName);
                    (is_misnamed && !only_observes(&self.sync())).then_some(TargetState::Refused)
                }
            },
        }
    }

    pub(super) fn ownership(&self, site: &CopySite, object: Option<&Object>) -> Ownership {
        let text = object.and_then(|object| object.text(&site.place)).filter(|it| !it.is_empty());
        let Some(text) = text.filter(|_| !site.is_operators()) else { return Ownership::Proven };
        let (databases, ledger) = (self.simulation.databases.borrow(), self.ledger.borrow());
        let has_had_the_name_of = |found: &Generation| {
            let mut own =
                ledger.identities.iter().filter_map(|(it, _)| databases.with_identity(it));
            own.any(|own| databases.current(own).answer.description() == found.answer.description())
        };
        let is_ours = databases.find(&text).is_some_and(has_had_the_name_of)
            || databases.lists_only_members(&text, site.format);
        let namesakes = databases.spell(Content::Namesake, site.format);
        let is_a_namesakes = namesakes.is_some_and(|it| entries(&it).eq(entries(&text)))
            && has_had_the_name_of(&databases.generations[1]);
        let adopt = site.role == SiteRole::Listed { adopt: true };
        // `adopt` gives up one plain line, or any database's string that stands alone in a file.
        let is_adoptable = (!text.contains('\n') || databases.find(&text).is_some())
            && site.format != Format::MemberMap;

        if &*text == FRONT_DOOR {
            Ownership::FrontDoor
        } else if (adopt && is_adoptable)
            || ((is_ours || is_a_namesakes) && (adopt || ledger.kept.contains(&site.place)))
            || (is_ours && self.has_recorded_some_of(&text, site.format))
        {
            Ownership::Proven
        } else if is_ours || (is_a_namesakes && ledger.has_held_a_generation.contains(&site.place))
        {
            Ownership::Unproven
        } else {
            Ownership::Foreign
        }
    }

    /// Whether the hall's status has shown this string, or a list with one of these members.
    pub(super) fn has_recorded_some_of(&self, text: &str, format: Format) -> bool {
        let (databases, ledger) = (self.simulation.databases.borrow(), self.ledger.borrow());
        let recorded = ledger.recorded.iter().rev().take(SURELY_REMEMBERED);
        recorded.map(|&index| &databases.generations[index]).any(|generation| {
            generation.is_spelled(text) || entries(text).any(|it| generation.lists(it, format))
        })
    }

    /// Whether `text` is in sync with `current`. An etcd list may also have members that went
    /// before this hall knew them, since it cannot tell those from a load balancer.
    pub(super) fn may_pass_for(&self, current: &Generation, text: &str, format: Format) -> bool {
        current.is_spelled(text)
            || current.surplus_in(text, format).is_some_and(|surplus| {
                !surplus.iter().any(|entry| self.has_recorded_some_of(entry, format))
            })
    }

    /// Notes what a status that has just been stored commits the hall to.
    pub(super) fn note_status(&self, status: &ConnectionSyncStatus) {
        let (databases, mut ledger) =
            (self.simulation.databases.borrow(), self.ledger.borrow_mut());
        let is_shown =
            |it: &Generation| Some(&*it.answer.string.text) == status.connection_string.as_deref();
        let shown = databases.generations.iter().position(is_shown);
        if let Some(index) = shown.filter(|index| !ledger.recorded.contains(index)) {
            ledger.recorded.push(index);
        }
        // By name: while the FoundationDBCluster cannot be read, its copies have no rows.
        for site in &self.sites {
            let mut rows = status.targets.iter().filter(|row| row.name == site.label);
            if rows.any(|row| row.state == TargetState::InSync)
                && !ledger.has_held_a_front_door.contains(&site.place)
            {
                ledger.kept.insert(site.place.clone());
            }
        }
        let second = status.targets.iter().find_map(|row| row.leads_to.as_ref());
        let since = ledger
            .second_database
            .take()
            .filter(|it| second.is_some_and(|now| now.identity == it.0));
        ledger.second_database =
            since.or(second.map(|it| (it.identity.clone(), self.simulation.now())));
    }
}
