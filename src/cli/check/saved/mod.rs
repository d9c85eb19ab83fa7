//! Reading what `kubectl get fdb,cm -o yaml` saved: a List or several documents, YAML or JSON.

mod dump;
mod halls;
mod object;
mod syntax;

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};

use super::{found_hall::FoundHall, inventory::Inventory};

const MAX_MIB: usize = 64;

/// With several files, each stands for a Kubernetes cluster of its own.
pub fn read(
    paths: &[PathBuf],
    namespaces: &[String],
) -> anyhow::Result<(Vec<FoundHall>, Inventory)> {
    let (mut found_halls, mut inventory) = (Vec::new(), Inventory::default());
    for path in paths {
        let is_stdin = path == Path::new("-");
        let name = if is_stdin { "standard input".to_owned() } else { path.display().to_string() };
        let mut load = || {
            let text = if is_stdin { text_of(io::stdin()) } else { text_of(File::open(path)?) }?;
            let mut objects = syntax::parse(&text)?.into_objects()?;
            drop(text);
            objects.retain(|it| {
                namespaces.is_empty() || namespaces.iter().any(|name| **name == *it.namespace)
            });
            halls::found_halls(&objects, (paths.len() > 1).then_some(&name), &mut inventory)
        };
        found_halls.extend(load().with_context(|| format!("cannot read {name}"))?);
    }
    Ok((found_halls, inventory))
}

/// Decoding follows a byte-order mark: a redirection in Windows PowerShell writes UTF-16.
fn text_of(input: impl Read) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    input.take((MAX_MIB << 20) as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() <= MAX_MIB << 20,
        "it is over the limit of {MAX_MIB} MiB; save fewer namespaces at a time"
    );
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
