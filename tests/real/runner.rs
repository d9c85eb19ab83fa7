//! Runs the tests. One that needs what this machine lacks is reported as ignored, never as passed.

use std::{
    process::ExitCode,
    sync::{Arc, Mutex, PoisonError, RwLock},
};

use libtest_mimic::{Arguments, Trial};

use crate::lab::{Flavour, Kubernetes, Lab, wait};

/// Tests that take a `&Lab`, in which FoundationDB is the stand-in.
macro_rules! tests {
    ($($test:ident),* $(,)?) => {
        vec![$($crate::runner::Test::new(module_path!(), stringify!($test), $test)),*]
    };
}

/// Tests that run once for each of the flavours, or for all three.
macro_rules! on_foundationdb {
    ($flavours:expr => $($test:ident),* $(,)?) => {
        $crate::runner::Test::on_each(tests![$($test),*], &$flavours)
    };
    ($($test:ident),* $(,)?) => {
        on_foundationdb![$crate::runner::EVERY_FLAVOUR => $($test),*]
    };
}

/// Tests in which the client library matters. They run as `stand_in_library` and `real_library`.
macro_rules! on_each_library {
    ($($test:ident),* $(,)?) => {
        $crate::runner::Test::on_each_library(tests![$($test),*])
    };
}

pub const EVERY_FLAVOUR: [Flavour; 3] = [Flavour::StandIn, Flavour::Fdbcli, Flavour::Library];

#[derive(Clone)]
pub struct Test {
    name: String,
    body: fn(&Lab),
    flavour: Flavour,
    has_stand_in_library: bool,
    lacks: Option<String>,
}

impl Test {
    pub fn new(module: &str, name: &str, body: fn(&Lab)) -> Self {
        let name = format!("{}::{name}", module.trim_start_matches("real::"));
        Self { name, body, flavour: Flavour::StandIn, has_stand_in_library: false, lacks: None }
    }

    /// Skips the test unless `is_there`.
    pub fn needing(self, what: &str, is_there: bool) -> Self {
        Self { lacks: self.lacks.or((!is_there).then(|| what.to_owned())), ..self }
    }

    pub fn on_each(tests: impl IntoIterator<Item = Self>, flavours: &[Flavour]) -> Vec<Self> {
        let on = |test: &Self, flavour: Flavour| {
            let suffix = match flavour {
                Flavour::StandIn => "stand_in",
                Flavour::Fdbcli => "real_fdbcli",
                Flavour::Library => "real_library",
            };
            let test = Self { name: format!("{}::{suffix}", test.name), flavour, ..test.clone() };
            test.needing(flavour.lack().unwrap_or_default(), flavour.lack().is_none())
        };
        tests
            .into_iter()
            .flat_map(|test| flavours.iter().map(move |&flavour| on(&test, flavour)))
            .collect()
    }

    pub fn on_each_library(tests: Vec<Self>) -> Vec<Self> {
        let real = Self::on_each(tests.clone(), &[Flavour::Library]);
        let on_the_stand_in = |test: Self| {
            let name = format!("{}::stand_in_library", test.name);
            Self { name, has_stand_in_library: true, ..test }
        };
        tests.into_iter().map(on_the_stand_in).chain(real).collect()
    }
}

/// Started by the first test that runs. Each test has its own namespace in it.
static SHARED: Mutex<Option<Arc<Kubernetes>>> = Mutex::new(None);
/// Nine real servers need the whole machine.
static MACHINE: RwLock<()> = RwLock::new(());

pub fn run(groups: impl IntoIterator<Item = Vec<Test>>) -> ExitCode {
    let mut tests: Vec<Test> = groups.into_iter().flatten().collect();
    tests.sort_by_key(|test| test.flavour != Flavour::StandIn);
    wait::unwind_when_interrupted();
    let mut arguments = Arguments::from_args();
    // Tests mostly wait, so more of them than there are cores can run.
    arguments.test_threads.get_or_insert(4);
    let conclusion = libtest_mimic::run(&arguments, tests.into_iter().map(trial).collect());
    SHARED.lock().unwrap_or_else(PoisonError::into_inner).take();
    conclusion.exit_code()
}

fn trial(Test { name, body, flavour, has_stand_in_library, lacks }: Test) -> Trial {
    if let Some(what) = lacks {
        let name = format!("{name} (needs {what})");
        return Trial::test(name, move || Err(format!("it needs {what}").into()))
            .with_ignored_flag(true);
    }
    Trial::test(name, move || {
        wait::unwind_if_interrupted();
        let _whole = (flavour != Flavour::StandIn).then(|| MACHINE.write());
        let _share = (flavour == Flavour::StandIn).then(|| MACHINE.read());
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        let kubernetes = shared.get_or_insert_with(|| Arc::new(Kubernetes::start())).clone();
        drop(shared);
        let lab = Lab::new(kubernetes, flavour);
        if has_stand_in_library {
            lab.add_stand_in_library();
        }
        body(&lab);
        Ok(())
    })
}
