//! hallsync as a platform team installs it: the chart, its rights, and what runs beside it.

mod database_pods;
mod discovery;
mod install;
mod layouts;
mod mounts;
mod operator;
mod release;
mod replicas;
mod resilience;
mod rights;
mod seeding;
mod subscribers;

use crate::runner::Test;

pub fn tests() -> Vec<Test> {
    [
        database_pods::tests(),
        discovery::tests(),
        install::tests(),
        layouts::tests(),
        mounts::tests(),
        operator::tests(),
        replicas::tests(),
        resilience::tests(),
        rights::tests(),
        seeding::tests(),
        subscribers::tests(),
    ]
    .concat()
}
