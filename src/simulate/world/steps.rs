//! What each step of a scenario does to the world.

use std::{cell::Cell, rc::Rc, time::Duration};

use super::{
    database::{Databases, UNRELATED, index_of},
    hall::PERSON,
    state::{Hall, Simulation},
};
use crate::{
    api::annotation,
    reconcile::schedule::Trigger,
    simulate::scenario::{Content, GenerationName, Period, Step, TriggerSet},
    support::clock::{Clock, Tick},
};

const GITOPS: &str = "argocd-controller";
const GITOPS_PERIOD: Duration = Duration::from_secs(4);

impl Simulation {
    /// Any step but `wait` and `expect`.
    pub fn perform(self: &Rc<Self>, step: &Step) -> Result<(), String> {
        if let Some(name) = step.hall() {
            return self
                .halls()
                .filter(|hall| hall.setup.is_called(name))
                .try_for_each(|hall| hall.perform(step));
        }
        let now = self.now();
        let members = |edit: fn(&mut Databases)| {
            move |databases: &mut Databases| {
                edit(databases);
                databases.commit_members()
            }
        };
        match step {
            Step::Note(note) => self.log("note", || note.clone()),
            Step::RandomFaults(period) => {
                self.log("note", || format!("faults strike at random for {period}"));
                self.start_random_faults(period.0);
            }
            Step::RestoreDatabase => {
                self.generate("a second one starts under the same name", |all| all.restore(false))?;
            }
            Step::CloneDatabase => {
                self.generate("a clone of its disks starts", |all| all.restore(true))?;
            }
            Step::EditAddresses => {
                self.generate("its coordinators get new addresses", |all| all.edit_addresses(now))?;
            }
            Step::AddMember => {
                self.generate("a member is added", members(Databases::add_member))?;
            }
            Step::StartMember => {
                self.generate("the new member starts", members(Databases::start_member))?;
            }
            Step::RemoveMember => {
                self.generate("the oldest member is removed", members(Databases::remove_member))?;
            }
            _ => self.disturb_database(step),
        }
        Ok(())
    }

    fn disturb_database(self: &Rc<Self>, step: &Step) {
        let mut databases = self.databases.borrow_mut();
        let what = match step {
            Step::RetireCoordinators => {
                databases.retire_coordinators();
                "the old coordinators are gone, so older strings lead nowhere".to_owned()
            }
            Step::Outage(period) => {
                databases.silent_until = databases.silent_until.max(self.lasting(period.0));
                format!("answers nobody for {period}")
            }
            Step::DeleteDatabase(name) => {
                let database = databases.generations[index_of(*name)].database;
                databases.all[database].exists = false;
                format!("the one that had {name} is deleted")
            }
            Step::FlipAnswer => {
                databases.flip_answer();
                "recovers, and answers with the other addresses".to_owned()
            }
            Step::FinishEdit => {
                databases.finish_edit();
                "the edit is finished, and only the new addresses lead to it".to_owned()
            }
            _ => return,
        };
        let answers_in = databases.silent_until.saturating_sub(self.now());
        drop(databases);
        self.log("database", || what);
        self.spread(answers_in);
    }

    fn generate(
        self: &Rc<Self>,
        what: &str,
        change: impl FnOnce(&mut Databases) -> Result<(), String>,
    ) -> Result<(), String> {
        change(&mut self.databases.borrow_mut())?;
        self.tally.borrow_mut().generations += 1;
        self.log("database", || self.describe_generation(Some(what)));
        let recovered_at = self.databases.borrow().all.iter().map(|it| it.recovered_at).max();
        self.spread(recovered_at.unwrap_or_default().saturating_sub(self.now()));
        Ok(())
    }

    pub fn describe_generation(&self, cause: Option<&str>) -> String {
        let generations = &self.databases.borrow().generations;
        let (name, answer) =
            (GenerationName(generations.len() - 2), &generations[generations.len() - 1].answer);
        let shown = answer.string.text.split('@').next().unwrap_or_default();
        format!("{}: {name} is {shown}", cause.unwrap_or("at the start"))
    }

    /// Spreads a change: servers rewrite their files first, and polls see it once the database
    /// answers again.
    fn spread(self: &Rc<Self>, answers_in: Duration) {
        let (simulation, answers_at) = (self.clone(), self.now() + answers_in);
        self.time.spawn(async move {
            simulation.time.sleep(simulation.random_millis(150..=190)).await;
            simulation.halls().for_each(|hall| hall.follow_database());
            simulation.time.until(answers_at + simulation.random_millis(1..=90)).await;
            simulation.halls().for_each(|hall| hall.poll());
        });
    }
}

impl Hall {
    fn perform(&self, step: &Step) -> Result<(), String> {
        let (simulation, troubles) = (&self.simulation, &self.troubles);
        match step {
            Step::ChangeCoordinators(_) => self.change_coordinators()?,
            Step::Start(_) if !self.is_running.replace(true) => {
                self.log(|| "hallsync starts".to_owned());
                self.start_controller();
            }
            Step::Stop(_) if self.is_running.replace(false) => {
                self.log(|| "hallsync stops".to_owned());
                self.controllers().iter().for_each(|process| process.exit());
            }
            Step::Crash(_) => self.controllers().iter().for_each(|process| process.crash("")),
            Step::Pause(spell) => {
                self.controllers().iter().for_each(|process| process.pause(spell.r#for, ""));
            }
            Step::SecondLeader(spell) if self.is_running.get() => {
                self.log(|| format!("a second hallsync starts, and both lead for {}", spell.r#for));
                self.start_second_leader(spell.r#for.0);
            }
            Step::JumpClock { by, .. } => {
                self.log(|| {
                    format!(
                        "the clock jumps {} by {}",
                        if by.is_back { "back" } else { "on" },
                        by.period
                    )
                });
                troubles.clock_skew.update(|skew| skew + by.delta());
            }
            Step::Trap { at, pause, .. } => troubles.trap.set(Some((*at, *pause))),
            Step::CutFromDatabase(spell) => {
                self.afflict(
                    &troubles.cut_from_database,
                    spell.r#for,
                    "is cut off from the database",
                );
                let hall = self.clone();
                simulation.time.after(spell.r#for.0, move || {
                    hall.follow_database();
                    hall.poll();
                });
            }
            Step::CutFromApiServer(spell) => self.afflict(
                &troubles.cut_from_api_server,
                spell.r#for,
                "is cut off from the API server",
            ),
            Step::DropEvents(spell) => {
                self.afflict(&troubles.events_dropped, spell.r#for, "its watches drop every event");
            }
            Step::DelayEvents(spell) => {
                self.afflict(&troubles.events_delayed, spell.r#for, "its watches hold events back");
            }
            Step::StallOperator(spell) => {
                self.afflict(
                    &troubles.operator_stalled,
                    spell.r#for,
                    "the operator stalls in a reconcile",
                );
                self.wake_operator();
            }
            Step::WakeOperator(_) => {
                self.log(|| "an annotation wakes the operator".to_owned());
                self.wake_operator();
            }
            Step::GitOps { copy, restores, r#for: period, .. } => {
                self.log(|| format!("{GITOPS} keeps restoring {restores} for {period}"));
                simulation.time.spawn(self.clone().revert(
                    copy.clone(),
                    *restores,
                    simulation.lasting(period.0),
                ));
            }
            _ => self.act_as_a_person(step),
        }
        Ok(())
    }

    fn act_as_a_person(&self, step: &Step) {
        let says = |what: &dyn std::fmt::Display| self.log(|| format!("a person {what}"));
        match step {
            Step::Write { copy, value, .. } => self.put(copy, *value, PERSON),
            Step::Skip(_) | Step::Unskip(_) => {
                let skip = matches!(step, Step::Skip(_));
                says(&format_args!("sets spec.skip to {skip}"));
                self.edit(&self.sites[0], |cluster| cluster.skip = skip);
                self.wake_operator();
            }
            Step::Observe(_) | Step::Repair(_) => {
                says(&format_args!("sets spec.mode to {:?}", step.mode()));
                self.edit_sync(|sync| sync.spec.mode = step.mode());
            }
            Step::Point { at, .. } => {
                says(&format_args!("points the hall at {at}, and restarts its operator"));
                let text = self.simulation.databases.borrow().generations[index_of(*at)]
                    .answer
                    .string
                    .text
                    .clone();
                self.sites[..2].iter().for_each(|site| self.overwrite(site, &text, PERSON));
                self.write_file(0, &text);
                self.restart_operator(text);
            }
            Step::Accept { database, .. } => {
                says(&format_args!("accepts the database that had {database}"));
                let identity = self.simulation.databases.borrow().generations[index_of(*database)]
                    .answer
                    .identity
                    .clone();
                self.ledger.borrow_mut().accepted_at = Some(self.simulation.now());
                self.edit_sync(|sync| {
                    let word = sync.metadata.resource_version.clone().unwrap_or_default();
                    sync.metadata
                        .annotations
                        .get_or_insert_default()
                        .insert(annotation::ACCEPTED.into(), word);
                    sync.spec.identity = identity;
                });
            }
            Step::Stranger(_) => self.admit_stranger(),
            Step::Namesake(_) => self.admit_namesake(),
            Step::CheckNow(_) => {
                says(&"asks for a check");
                let stamp = self.sync().metadata.resource_version.clone().unwrap_or_default();
                self.annotate_sync(annotation::CHECK_NOW, Some(stamp));
            }
            Step::Suspend(_) => {
                says(&"pauses the hall");
                self.ledger.borrow_mut().pauses += 1;
                self.annotate_sync(annotation::PAUSED, Some(String::new()));
            }
            Step::Resume(_) => {
                says(&"resumes the hall");
                self.annotate_sync(annotation::PAUSED, None);
            }
            _ => {}
        }
    }

    fn afflict(&self, trouble: &Cell<Tick>, period: Period, what: &str) {
        self.log(|| format!("{what} for {period}"));
        trouble.update(|until| until.max(self.simulation.lasting(period.0)));
    }

    /// This hall's operator changes the coordinators, so no other hall's operator learns of it.
    fn change_coordinators(&self) -> Result<(), String> {
        let simulation = &self.simulation;
        let own = simulation.databases.borrow().reached_by(&self.operator.file.borrow());
        let own = own.filter(|&database| database != UNRELATED);
        let database = own.unwrap_or_else(|| simulation.databases.borrow().newest());
        simulation.generate(
            &format!("hall {} moves the coordinators", self.setup.name),
            |databases| {
                databases.all[database].recovered_at =
                    simulation.now() + simulation.random_millis(1450..=1570);
                databases.change_coordinators(database)
            },
        )?;
        if own.is_some() {
            self.operator.file.replace(
                simulation.databases.borrow().current(database).answer.string.text.clone(),
            );
            self.wake_operator();
        }
        Ok(())
    }

    /// Stands for the controller's poll, which only ever raises a trigger.
    fn poll(&self) {
        if self.setup.triggers == TriggerSet::WatchesAndPoll
            && !self.suffers(&self.troubles.cut_from_database)
        {
            let processes = self.processes.borrow();
            let polling = processes.iter().filter(|process| process.following.borrow().is_some());
            polling.for_each(|process| process.triggers.post(Trigger::Changed));
        }
    }

    fn put(&self, copy: &str, content: Content, manager: &'static str) {
        for site in self.sites_called(copy) {
            let text = self.simulation.databases.borrow().spell(content, site.format);
            match text {
                Some(text) => self.overwrite(site, &text, manager),
                None => self.delete(site),
            }
        }
    }

    async fn revert(self, copy: String, restores: GenerationName, until: Tick) {
        while self.simulation.now() < until {
            self.put(&copy, Content::Generation(restores), GITOPS);
            self.simulation.time.sleep(GITOPS_PERIOD).await;
        }
    }
}
