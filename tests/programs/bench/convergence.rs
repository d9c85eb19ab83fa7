//! From the database's first answer with a new string to all three halls repaired.

use std::{thread, time::Duration};

use chrono::DateTime;
use serde_json::json;

use crate::{
    floor::{Patches, Reader},
    lab::{
        Api, Controller, Copies, Database, Flavour, Kind, Lab, Process, eventually, eventually_eq,
        foundationdb::HALLS,
    },
    repairs,
    table::{Row, Samples},
};

/// The contenders take turns of this many changes, so that each meets the machine's moods alike.
const TURN: usize = 5;
/// For the database to settle after a recovery.
pub const REST: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
enum Contender {
    Floor,
    OpenConnection,
    MonitorsAndFdbcli,
}

pub fn on_foundationdb(lab: &Lab, changes: usize) -> Vec<Row> {
    if let Some(lack) = Flavour::Library.lack() {
        return vec![Row::not_measured("Convergence", lack)];
    }
    let contenders = [Contender::Floor, Contender::OpenConnection, Contender::MonitorsAndFdbcli];
    let [floor, library, fdbcli] =
        Race::new(lab, Database::FoundationDb(lab.foundationdb())).run(contenders, changes);
    vec![
        floor.row("Convergence: the floor"),
        library
            .row("Convergence: libfdb_c, no monitors")
            .against("the floor + 150 ms", library.median() <= floor.median() + 150.0),
        fdbcli
            .row("Convergence: monitors and fdbcli")
            .against("the floor + 250 ms", fdbcli.median() <= floor.median() + 250.0),
    ]
}

/// No recovery gives warning here, so the time is mostly the wait for the next poll.
pub fn on_etcd(lab: &Lab, changes: usize) -> Vec<Row> {
    let contenders = [Contender::Floor, Contender::OpenConnection];
    let [floor, polled] = Race::new(lab, Database::Etcd(lab.etcd(3))).run(contenders, changes);
    vec![floor.row("Convergence on etcd: the floor"), polled.row("Convergence on etcd: polling")]
}

struct Race<'a> {
    lab: &'a Lab,
    database: Database,
    halls: [Copies; 3],
    reader: Reader,
    floors_api: Api,
}

impl<'a> Race<'a> {
    fn new(lab: &'a Lab, database: Database) -> Self {
        let (string, spec) = (database.string(), json!({"interval": "1h"}));
        let halls = HALLS.map(|hall| database.add_hall(lab, hall, &string, &spec));
        let (reader, floors_api) =
            (Reader::open(lab, &database), Api::connect(&lab.kubernetes.kubeconfig));
        Self { lab, database, halls, reader, floors_api }
    }

    fn run<const N: usize>(mut self, contenders: [Contender; N], changes: usize) -> [Samples; N] {
        let mut results = contenders.map(|_| Samples::default());
        for done in (0..changes).step_by(TURN) {
            for (contender, samples) in contenders.into_iter().zip(&mut results) {
                let (controllers, monitors) = self.start(contender);
                (done..changes).take(TURN).for_each(|_| self.time_a_change(contender, samples));
                for mut controller in controllers {
                    controller.terminate();
                }
                let pods = self.lab.objects(Kind::Pod);
                HALLS.iter().take(monitors.len()).for_each(|pod| pods.delete(pod));
            }
        }
        results
    }

    fn time_a_change(&mut self, contender: Contender, samples: &mut Samples) {
        let copies = self.held().len();
        thread::sleep(REST + Duration::from_millis(fastrand::u64(..500)));
        let (old, written) = (self.database.string(), repairs(self.lab, &self.lab.namespace).len());
        let patches = (contender == Contender::Floor)
            .then(|| Patches::prepare(&self.floors_api, &self.lab.namespace, &self.halls));
        let (new, answered) = thread::scope(|scope| {
            let reading = scope.spawn(|| {
                let (new, answered) = self.reader.next_after(&old);
                patches.iter().for_each(|patches| patches.send(&new));
                (new, answered)
            });
            match &mut self.database {
                // Waiting for its answer would put one more client in the race.
                Database::FoundationDb(database) => database.order_a_move(),
                etcd @ Database::Etcd(_) => drop(etcd.change()),
            }
            reading.join().unwrap()
        });
        thread::sleep(REST / 2);
        let writes = eventually("every patch", || {
            Some(repairs(self.lab, &self.lab.namespace).split_off(written))
                .filter(|writes| writes.len() >= copies)
        });
        // A contender may hear before the reader does, and its first patch then proves an answer.
        let began = writes.iter().map(|write| write.began).fold(answered, DateTime::min);
        samples.record(began, writes.iter().map(|write| write.ended).max().unwrap());

        if let Database::FoundationDb(database) = &mut self.database {
            database.wait_until_it_answers();
        }
        assert_eq!(new, self.database.string());
        eventually_eq("the copies", &vec![new; copies], || self.held());
    }

    fn held(&self) -> Vec<String> {
        self.halls.iter().flat_map(Copies::held).collect()
    }

    fn start(&self, contender: Contender) -> (Vec<Controller>, Vec<Process>) {
        self.database.wait_for_full_recovery();
        let (lab, mut controllers, mut monitors) = (self.lab, Vec::new(), Vec::new());
        for hall in HALLS.into_iter().filter(|_| contender != Contender::Floor) {
            let mut command = lab.controller_command(hall);
            // A turn is so short that the scan after each start would fall on a change each time.
            command.arg("--client-scan-period=0s");
            if contender == Contender::MonitorsAndFdbcli {
                command.arg("--no-client-library");
                lab.pod(hall, &Database::pod_labels(hall));
                monitors.extend(self.database.live_file(hall).map(|file| lab.monitor(hall, &file)));
            }
            let controller = controllers.push_mut(lab.start_controller(command));
            eventually("its first answer", || {
                controller.metric("hallsync_in_sync", &[]).filter(|&value| value > 0.0)
            });
        }
        (controllers, monitors)
    }
}
