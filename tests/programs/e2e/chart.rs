//! The chart, installed from its package as the release `hallsync`.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::{Value as Json, json};

use crate::{
    lab::{Kind, REPOSITORY, eventually_eq, run},
    namespace::{Namespace, is_ready},
};

const NAME: &str = "app.kubernetes.io/name";

pub struct Chart<'a> {
    namespace: &'a Namespace,
    package: PathBuf,
    image: &'a str,
}

impl<'a> Chart<'a> {
    pub fn current(namespace: &'a Namespace) -> Self {
        Self::package(namespace, Path::new(REPOSITORY), &namespace.options.image)
    }

    pub fn package(namespace: &'a Namespace, checkout: &Path, image: &'a str) -> Self {
        let directory = namespace.site.directory("package");
        let mut helm = namespace.client("helm");
        helm.arg("package").arg(checkout.join("deploy/chart")).arg("--destination").arg(&directory);
        run(&mut helm).success();
        let package = fs::read_dir(directory).unwrap().next().unwrap().unwrap().path();
        Self { namespace, package, image }
    }

    /// Installs or upgrades it for etcd alone. `more` replaces values.
    pub fn install(&self, more: &Json) {
        let mut values = json!({
            "image": image_values(self.image),
            "foundationdb": {"versions": []},
            "discover": {"enabled": false},
            "secrets": [{"name": "etcd-tls"}],
        });
        values.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        let values = self.namespace.site.file("values.json", values.to_string());
        let mut helm = self.namespace.client("helm");
        helm.args(["upgrade", "--install", "hallsync"])
            .arg(&self.package)
            .arg("--values")
            .arg(values);
        run(&mut helm).success();
        self.wait_until_it_alone_runs();
    }

    /// Until all replicas are ready with this chart's image, and no other is left to do their work.
    pub fn wait_until_it_alone_runs(&self) {
        let describe = |pod: &Json| json!([pod["spec"]["containers"][0]["image"], is_ready(pod)]);
        let deployments = self.namespace.objects(Kind::Other("apps/v1", "", "deployments")).list();
        let ours = deployments.iter().filter(|it| it["metadata"]["labels"][NAME] == "hallsync");
        let replicas = ours.flat_map(|it| 0..it["spec"]["replicas"].as_u64().unwrap()).count();
        eventually_eq("the controllers", &vec![json!([self.image, true]); replicas], || {
            controllers(self.namespace).iter().map(describe).collect::<Vec<_>>()
        });
    }
}

pub fn controllers(namespace: &Namespace) -> Vec<Json> {
    namespace.pods_labelled(NAME, "hallsync")
}

fn image_values(image: &str) -> Json {
    match (image.split_once('@'), image.rsplit_once(':')) {
        (Some((repository, digest)), _) => json!({"repository": repository, "digest": digest}),
        (_, Some((repository, tag))) if !tag.contains('/') => {
            json!({"repository": repository, "tag": tag})
        }
        _ => panic!("the image {image} has neither a tag nor a digest"),
    }
}
