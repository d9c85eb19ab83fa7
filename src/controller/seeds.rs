//! Whether the addresses in a spec still lead to the database.
//!
//! A hall follows its database from string to string, so it works on long after its seeds have died.
//! Only a ConnectionSync that is made anew, as from Git after a disaster, would need them again.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    time::Duration,
};

use futures::future::join_all;

use crate::{
    model::Database,
    reconcile::schedule::{Trigger, Triggers},
    source::Connection,
    support::task::Task,
    value::Answer,
};

const FIRST_PAUSE: Duration = Duration::from_secs(5);
const PERIOD: Duration = Duration::from_mins(10);

#[derive(Default)]
pub struct SeedCheck {
    /// The seeds and the generation that are being checked, and the task that dials them.
    current: RefCell<Option<(Vec<String>, String, Task)>>,
    are_dead: Rc<Cell<bool>>,
}

impl SeedCheck {
    pub fn warning(&self) -> Option<String> {
        let text = "No address in the spec leads to the database any more. The hall still follows it, \
            but if this ConnectionSync were made anew, only another hall could lead it back. Put a \
            current address in the spec.";
        self.are_dead.get().then(|| text.to_owned())
    }

    /// Call it with each answer. It dials in the background, and only seeds that share no address
    /// with the answer.
    pub fn update(
        &self,
        seeds: &[String],
        connection: &Connection,
        answer: &Answer,
        triggers: &Rc<Triggers>,
    ) {
        let names_a_member = |seed: &String| {
            let parsed = answer.kind.format().parse(seed);
            parsed.is_ok_and(|it| !it.value.members.is_disjoint(&answer.string.value.members))
        };
        let mut current = self.current.borrow_mut();
        if seeds.is_empty() || seeds.iter().any(names_a_member) {
            *current = None;
            if self.are_dead.replace(false) {
                triggers.post(Trigger::Cosmetic);
            }
        } else if current
            .as_ref()
            .is_none_or(|(known, generation, _)| known != seeds || *generation != answer.generation)
        {
            let dialling = dial(
                seeds.to_vec(),
                connection.clone(),
                answer.identity.clone(),
                self.are_dead.clone(),
                triggers.clone(),
            );
            *current = Some((seeds.to_vec(), answer.generation.clone(), Task::spawn(dialling)));
        }
    }

    pub fn stop(&self) {
        self.current.take();
    }
}

async fn dial(
    seeds: Vec<String>,
    connection: Connection,
    identity: String,
    are_dead: Rc<Cell<bool>>,
    triggers: Rc<Triggers>,
) {
    let kind = connection.kind();
    let ways: Vec<_> = seeds
        .iter()
        .flat_map(|it| kind.format().parse(it))
        .flat_map(|it| kind.ways_in(it))
        .collect();
    loop {
        // Not at once, so that it never competes with the repairs after a change.
        tokio::time::sleep(FIRST_PAUSE).await;
        let replies = join_all(ways.iter().map(|way| connection.ask(way))).await;
        let leads = replies.iter().flatten().any(|reply| reply.answer.identity == identity);
        if are_dead.replace(!leads) == leads {
            triggers.post(Trigger::Cosmetic);
        }
        tokio::time::sleep(PERIOD).await;
    }
}
