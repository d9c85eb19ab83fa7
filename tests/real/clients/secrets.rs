//! A Secret that is named is used or refused. It never stands for none.

use serde_json::{Value as Json, json};

use crate::{
    lab::{Authority, Csync, Kind, Lab, eventually, foundationdb::Blueprint},
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    let of_foundationdb =
        on_foundationdb![a_useless_secret_does_not_fall_back_on_the_controllers_identity];
    [of_foundationdb, tests![a_useless_secret_does_not_mean_anonymous_access_to_etcd]].concat()
}

/// `useful` is what the Secret `access` lacks, and the database would answer without it.
fn is_refused_until_it_holds(lab: &Lab, sync: &Csync, useful: &Json, keys: &str) {
    let secrets = lab.objects(Kind::Secret);
    let useless = json!({"cert.pem": "hunter2", "tls.crt": "\n", "ca.crt": ""});
    secrets.create(&json!({"metadata": {"name": "access"}, "stringData": useless}));
    let refusal = format!("the Secret access has a value for none of the keys {keys}");
    eventually(&refusal, || sync.wait_for("Unverified").contains(&refusal).then_some(()));
    let status = sync.status();
    assert!(status["identity"].is_null() && !status.to_string().contains("hunter2"), "{status:#}");

    secrets.patch("access", &json!({"data": {"tls.crt": null}}));
    secrets.patch("access", &json!({"stringData": useful}));
    sync.wait_for("InSync");
}

fn a_useless_secret_does_not_fall_back_on_the_controllers_identity(lab: &Lab) {
    let identity = Authority::generate().issue("fdb", &[]);
    let tls = Some(identity.clone());
    let database =
        lab.foundationdb_from(&Blueprint { tls, is_small: true, ..Blueprint::default() });
    let source = json!({"foundationDB": {"cluster": "mydb-a", "secretName": "access"}});
    let hall = lab.hall("a", &database.string(), &json!({"source": source}));
    let without_a_secret = lab.hall("b", &database.string(), &json!({}));
    let mut command = lab.hallsync(&["controller", "-n", &lab.namespace]);
    let variables = ["FDB_TLS_CA_FILE", "FDB_TLS_CERTIFICATE_FILE", "FDB_TLS_KEY_FILE"];
    command.envs(variables.into_iter().zip(identity.save(&lab.site)));
    let _controller = lab.start_controller(command);
    without_a_secret.sync.wait_for("InSync");

    let keys = "tls.crt, tls.key, ca.crt, tls-password, verify-peers";
    is_refused_until_it_holds(lab, &hall.sync, &identity.secret_data(), keys);
}

fn a_useless_secret_does_not_mean_anonymous_access_to_etcd(lab: &Lab) {
    let etcd = lab.etcd(1);
    let source = json!({"etcd": {"endpoints": etcd.client_urls(), "secretName": "access"}});
    let spec = json!({"database": "main", "hall": "a", "interval": "1s", "source": source});
    let sync = lab.sync("main", &spec);
    let _controller = lab.controller("a");

    let user = json!({"username": "watcher", "password": "first"});
    is_refused_until_it_holds(lab, &sync, &user, "tls.crt, tls.key, ca.crt, username, password");
}
