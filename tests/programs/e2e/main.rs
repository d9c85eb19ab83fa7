//! The image, the chart and the examples under a real kubelet. Run it with `scripts/e2e`.

#[path = "../../lab/mod.rs"]
mod lab;

mod application;
mod chart;
mod clients;
mod etcd;
mod foundationdb;
mod members;
mod namespace;
mod timing;
mod upgrade;

use std::{path::PathBuf, process::ExitCode, sync::Arc};

use clap::Parser;
use lab::{Api, Kind, wait};
use libtest_mimic::{Arguments, Trial};
use namespace::{CRD, CRDS, Namespace};

/// `scripts/e2e --help` explains these.
#[derive(Parser)]
struct Options {
    #[arg(long, env = "KUBECONFIG")]
    kubeconfig: PathBuf,
    #[arg(long)]
    image: String,
    #[arg(long)]
    previous_image: Option<String>,
    /// A checkout of the commit to upgrade from
    #[arg(long)]
    previous_source: Option<PathBuf>,
    #[arg(long, default_value = etcd::IMAGE_IN_EXAMPLES)]
    etcd_image: String,
    #[arg(long, default_value = "registry.k8s.io/pause:3.10")]
    pause_image: String,
    #[arg(long, requires_all = ["sidecar_image", "operator_image"])]
    fdb_image: Option<String>,
    #[arg(long)]
    sidecar_image: Option<String>,
    #[arg(long)]
    operator_image: Option<String>,
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..10_000))]
    changes: u16,
    word: Option<String>,
}

fn main() -> ExitCode {
    let options = Arc::new(Options::parse());
    wait::unwind_when_interrupted();
    let api = Api::connect(&options.kubeconfig);

    // Each test installs the CRD and deletes it, which would delete every ConnectionSync.
    if !api.objects(CRDS, "").get(CRD).is_null() {
        eprintln!("e2e: this cluster has the CRD {CRD}; the tests need one without hallsync");
        return ExitCode::from(2);
    }
    for node in api.objects(Kind::Other("v1", "Node", "nodes"), "").list() {
        let [kubelet, runtime] = ["kubeletVersion", "containerRuntimeVersion"]
            .map(|field| node["status"]["nodeInfo"][field].as_str().unwrap_or("unknown"));
        println!("e2e: a node with kubelet {kubelet} and {runtime}");
    }

    let trial = |name: &str, test: fn(&Namespace)| {
        let (api, options) = (api.clone(), options.clone());
        Trial::test(name, move || {
            wait::unwind_if_interrupted();
            test(&Namespace::create(api, options));
            Ok(())
        })
    };
    let can_upgrade = options.previous_image.is_some() && options.previous_source.is_some();
    let has_foundationdb = options.fdb_image.is_some();
    let trials = vec![
        trial("a_team_subscribes_by_itself", application::a_team_subscribes_by_itself),
        trial("etcd_members_join_and_one_is_replaced", members::join_and_one_is_replaced),
        trial("clients_outlive_a_whole_turnover", clients::outlive_a_whole_turnover),
        trial("application_files_follow_each_change", application::files_follow_each_change),
        trial("upgrade_rollback_and_uninstall_keep_every_copy", upgrade::keeps_every_copy)
            .with_ignored_flag(!can_upgrade),
        trial("foundationdb_as_three_clusters", foundationdb::as_three_clusters)
            .with_ignored_flag(!has_foundationdb),
        trial("foundationdb_as_one_cluster", foundationdb::as_one_cluster)
            .with_ignored_flag(!has_foundationdb),
        trial("foundationdb_health_in_three_arms", foundationdb::health::in_three_arms)
            .with_ignored_flag(!has_foundationdb),
    ];
    let arguments =
        Arguments { filter: options.word.clone(), test_threads: Some(1), ..Arguments::default() };
    let conclusion = libtest_mimic::run(&arguments, trials);

    if !can_upgrade {
        println!("NOT RUN: the upgrade, which needs the previous commit and its image.");
    }
    if !has_foundationdb {
        println!("NOT RUN: FoundationDB and its operator. See --help for what they need.");
    }
    if conclusion.num_passed == 0 { ExitCode::FAILURE } else { conclusion.exit_code() }
}
