//! FoundationDB over TLS.

use serde_json::json;

use super::{wait_until_reached_with, wait_until_unverified_because};
use crate::{
    lab::{
        Authority, Flavour, Identity, Kind, Lab,
        foundationdb::{Blueprint, version_of},
        process::find_on_path,
    },
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    let with_fdbcli = on_foundationdb![[Flavour::StandIn, Flavour::Fdbcli] =>
        half_way_to_tls_the_flag_is_part_of_the_value,
        a_secret_supplies_the_certificate,
    ];
    let with_the_library = on_each_library![
        half_way_to_tls_the_flag_is_part_of_the_value,
        a_secret_supplies_the_certificate,
    ];
    let on_real_servers = on_foundationdb![[Flavour::Fdbcli, Flavour::Library] =>
        each_fault_has_its_own_message_and_a_rotated_secret_is_picked_up,
    ];
    [with_fdbcli, with_the_library, on_real_servers].concat()
}

fn half_way_to_tls_the_flag_is_part_of_the_value(lab: &Lab) {
    let identity = Authority::generate().issue("fdb", &[]);
    let blueprint =
        Blueprint { tls: Some(identity.clone()), plain_halls: &["b"], ..Blueprint::default() };
    let mut database = lab.foundationdb_from(&blueprint);
    let string = database.string();
    assert_eq!(string.matches(":tls").count(), 2);
    let hall = lab.hall("a", &string, &json!({"mode": "Observe"}));
    hall.set_config_map(&string.replacen(":tls", "", 1));
    let mut command = lab.controller_command("a");
    let variables = ["FDB_TLS_CA_FILE", "FDB_TLS_CERTIFICATE_FILE", "FDB_TLS_KEY_FILE"];
    command.envs(variables.into_iter().zip(identity.save(&lab.site)));
    let _controller = lab.start_controller(command);

    hall.sync.wait_for("Drifted");
    let (row, first) = (&hall.sync.status()["targets"][1], database.servers[0].address());
    assert_eq!(row["missing"], json!([first]));
    assert_eq!(row["extra"], json!([first.strip_suffix(":tls")]));

    hall.sync.change_spec(&json!({"mode": "Repair"}));
    hall.wait_for_copies(&string);
    hall.wait_for_copies(&database.move_coordinators());
}

fn a_secret_supplies_the_certificate(lab: &Lab) {
    let authority = Authority::generate();
    let blueprint = Blueprint { tls: Some(authority.issue("fdb", &[])), ..Blueprint::default() };
    let mut database = lab.foundationdb_from(&blueprint);
    let hall = lab.hall("a", &database.string(), &json!({}));
    let mut controller = lab.controller("a");
    wait_until_unverified_because(&hall, "TLS");

    hall.sync.change_spec(&json!({"source": {"foundationDB": {"secretName": "client"}}}));
    wait_until_unverified_because(&hall, "the Secret client does not exist");
    let data = authority.issue("hallsync", &[]).secret_data();
    lab.objects(Kind::Secret).create(&json!({"metadata": {"name": "client"}, "stringData": data}));
    hall.sync.wait_in_sync_with(&database.move_coordinators());
    wait_until_reached_with(&hall, if lab.has_library() { "libfdb_c" } else { "fdbcli" });

    controller.terminate();
    assert_eq!(lab.site.temporary_directory().read_dir().unwrap().count(), 0, "a key was left");
}

fn each_fault_has_its_own_message_and_a_rotated_secret_is_picked_up(lab: &Lab) {
    let authority = Authority::generate();
    let (good, foreign) =
        (authority.issue("hallsync", &[]), Authority::generate().issue("hallsync", &[]));
    let tls = Some(authority.issue("fdb", &[]));
    let mut database =
        lab.foundationdb_from(&Blueprint { tls, is_small: true, ..Blueprint::default() });
    let secrets = lab.objects(Kind::Secret);
    secrets.create(&json!({"metadata": {"name": "client"}, "stringData": good.secret_data()}));
    let source = json!({"foundationDB": {"cluster": "mydb-a", "secretName": "client"}});
    let hall = lab.hall("a", &database.string(), &json!({"source": source}));
    // Servers of another version than fdbcli would explain any silence.
    let running =
        json!({"status": {"runningVersion": version_of(&find_on_path("fdbcli").unwrap())}});
    hall.clusters().patch(&format!("{}/status", hall.cluster), &running);
    let _controller = lab.controller("a");
    hall.sync.wait_for("InSync");

    let put = |identity: &Identity| {
        secrets.patch("client", &json!({"stringData": identity.secret_data()}))
    };
    for (identity, words) in [
        (
            Identity { ca: good.ca.clone(), ..foreign.clone() },
            "the server refuses the certificate in the Secret client",
        ),
        (
            Identity { ca: foreign.ca.clone(), ..good.clone() },
            "hallsync refuses the server's certificate",
        ),
        (
            authority.issue_expired("hallsync"),
            "the certificate in the Secret client expired at 2020",
        ),
        (
            Identity { key: foreign.key.clone(), ..good.clone() },
            "does not belong to its certificate",
        ),
    ] {
        put(&identity);
        wait_until_unverified_because(&hall, words);
    }
    put(&good);
    hall.sync.wait_for("InSync");
    database.stop_all();
    wait_until_unverified_because(&hall, "no coordinator is reachable");
}
