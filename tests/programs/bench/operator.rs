//! The real operator, alone.

use std::{collections::HashMap, path::Path, thread};

use chrono::Utc;
use serde_json::json;

use crate::{
    convergence::REST,
    lab::{
        Kind, Lab,
        operator::{self, Operated},
    },
    table::{Row, Samples, megabytes},
};

const CHANGES: usize = 5;

/// From the annotation of a pod in each hall, which is all that can wake the operator.
pub fn measure(lab: &Lab) -> Vec<Row> {
    let binaries = operator::binaries();
    if binaries.is_empty() {
        return vec![Row::not_measured("The operator alone", operator::VARIABLE)];
    }
    let own_lab = || Lab::new(lab.kubernetes.clone(), lab.flavour);
    binaries.iter().flat_map(|binary| of_operator(&own_lab(), binary)).collect()
}

fn of_operator(lab: &Lab, binary: &Path) -> [Row; 2] {
    let (mut operated, mut samples) = (Operated::start(lab, binary), Samples::default());
    for _ in 0..CHANGES {
        let string = operated.move_coordinators();
        thread::sleep(REST);
        let (pods, began) = (lab.objects(Kind::Pod), Utc::now());
        for hall in &operated.halls {
            pods.annotate(
                &Operated::pod(hall),
                "foundationdb.org/cluster-file-change",
                began.to_string(),
            );
        }
        operated.halls.iter().for_each(|hall| hall.wait_for_copies(&string));
        operated.wait_until_idle();
        // It writes each copy more than once, and the first write of the string is the repair.
        let mut repaired = HashMap::new();
        for write in
            lab.copy_writes().into_iter().filter(|write| write.body.to_string().contains(&string))
        {
            repaired.entry(write.name).or_insert(write.ended);
        }
        samples.record(began, repaired.into_values().max().unwrap());
    }
    let name = binary.file_name().unwrap().display();
    let resident = megabytes(operated.process.kilobytes("VmRSS"));
    [
        samples.row(&format!("{name}: from a pod's annotation")),
        Row::new(
            &format!("{name}: memory, with three pods"),
            format!("{resident:.0} MB resident"),
            json!({"residentMB": resident}),
        ),
    ]
}
