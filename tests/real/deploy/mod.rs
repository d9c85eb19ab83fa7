//! hallsync as a platform team installs it: the chart, its rights, and what runs beside it.

mod clients;
mod database_pods;
mod discovery;
mod install;
mod layouts;
mod link;
mod mounts;
mod operator;
pub mod release;
mod replicas;
mod resilience;
mod rights;
mod seeding;
mod subscribers;
mod tls;

use crate::runner::Test;

pub fn tests() -> Vec<Test> {
    [
        clients::tests(),
        database_pods::tests(),
        discovery::tests(),
        install::tests(),
        layouts::tests(),
        link::tests(),
        mounts::tests(),
        operator::tests(),
        replicas::tests(),
        resilience::tests(),
        rights::tests(),
        seeding::tests(),
        subscribers::tests(),
        tls::tests(),
    ]
    .concat()
}
