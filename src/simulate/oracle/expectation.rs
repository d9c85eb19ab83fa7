//! A scenario's own `expect` steps.

use std::{rc::Rc, time::Duration};

use crate::{
    api::ConnectionSyncStatus,
    simulate::{
        promise::Promise,
        scenario::{ALL, Content, Expectation},
        world::{
            site::CopySite,
            state::{Hall, Simulation},
        },
    },
    support::{clock::Clock, text::printable},
};

const MOST_LOOKS: u32 = 1000;

pub async fn expect(simulation: &Rc<Simulation>, expectation: &Expectation, line: u64) {
    let deadline = simulation.now() + expectation.within.0;
    let pause = (expectation.within.0 / MOST_LOOKS).max(Duration::from_millis(10));
    let halls = || simulation.halls().filter(|hall| hall.setup.is_called(&expectation.hall));
    while let Some((why, hall)) =
        halls().find_map(|hall| Some((hall.meets(expectation).err()?, hall)))
    {
        if simulation.now() >= deadline {
            return hall.fail(Promise::Expectation, &format!("{why} (line {line})"));
        }
        simulation.time.sleep(pause.min(deadline.saturating_sub(simulation.now()))).await;
    }
    simulation.log("checked", || describe(expectation));
}

fn describe(expectation: &Expectation) -> String {
    let Expectation { hall, copy, holds, reason, others_see, says, writes, .. } = expectation;
    let copy = copy.as_deref().unwrap_or("every copy");
    let claims = [
        holds.map(|content| format!("{copy} holds {content}")),
        reason.as_ref().map(|reason| format!("the verdict is {reason}")),
        others_see.as_ref().map(|reason| format!("the other halls see {reason}")),
        says.as_ref().map(|text| format!("the status says \"{text}\"")),
        writes.map(|count| format!("hallsync's writes number {count}")),
        expectation.evictions.map(|count| format!("its evictions number {count}")),
    ];
    let place = if hall == ALL { "every hall".to_owned() } else { format!("hall {hall}") };
    format!("in {place}, {}", claims.into_iter().flatten().collect::<Vec<_>>().join(", and "))
}

impl Hall {
    fn meets(&self, expectation: &Expectation) -> Result<(), String> {
        let is_named =
            |site: &&CopySite| expectation.copy.as_ref().is_none_or(|copy| *copy == site.name);
        if let Some(content) = expectation.holds {
            self.sites.iter().filter(is_named).try_for_each(|site| self.holds(site, content))?;
        }
        let (sync, nothing) = (self.sync(), ConnectionSyncStatus::default());
        let status = sync.status.as_ref().unwrap_or(&nothing);
        let (_, reason) = status.verdict_at(self.wall_clock());
        same("the verdict", reason, expectation.reason.as_deref())?;
        for other in self.simulation.halls().filter(|other| other.index != self.index) {
            let theirs = other.sync();
            let row = theirs
                .status
                .iter()
                .flat_map(|status| &status.halls)
                .find(|row| row.hall == self.setup.name);
            let what = format_args!("its verdict in hall {}", other.setup.name);
            same(what, row.map_or("absent", |row| &row.reason), expectation.others_see.as_deref())?;
        }
        if let Some(text) = &expectation.says
            && !mentions(&serde_json::json!(status), text)
        {
            let message = status.ready().map_or("", |ready| &ready.message);
            return Err(format!(
                "the status does not say \"{}\". Its message is: {message}",
                printable(text, 200)
            ));
        }
        let wanted = expectation.evictions.map(|count| count.to_string());
        let evictions = self.simulation.tally.borrow().evictions.to_string();
        same("the count of evictions", &evictions, wanted.as_deref())?;
        let wanted = expectation.writes.map(|count| count.to_string());
        same("the count of writes", &self.ledger.borrow().writes.to_string(), wanted.as_deref())
    }

    fn holds(&self, site: &CopySite, content: Content) -> Result<(), String> {
        let wanted = self.simulation.databases.borrow().spell(content, site.format);
        let found = self.text(site);
        // A ConfigMap that is one copy as a whole reads as lines.
        let [listed, wanted] =
            [&found, &wanted].map(|text| text.as_ref().map(|text| text.replace('\n', ",")));
        if listed == wanted {
            return Ok(());
        }
        Err(format!(
            "{} holds {}, not {content}",
            site.label,
            self.simulation.name(found.as_deref())
        ))
    }
}

fn same(what: impl std::fmt::Display, found: &str, wanted: Option<&str>) -> Result<(), String> {
    match wanted.filter(|wanted| *wanted != found) {
        Some(wanted) => Err(format!("{what} is {found}, not {}", printable(wanted, 64))),
        None => Ok(()),
    }
}

fn mentions(json: &serde_json::Value, text: &str) -> bool {
    match json {
        serde_json::Value::String(found) => found.contains(text),
        serde_json::Value::Array(items) => items.iter().any(|item| mentions(item, text)),
        serde_json::Value::Object(fields) => fields.values().any(|field| mentions(field, text)),
        _ => false,
    }
}
