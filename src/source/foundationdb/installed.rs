//! Finding the installed FoundationDB clients.

use std::{
    env,
    path::{Path, PathBuf},
};

use super::{fdbcli::Fdbcli, release::Release};

const MAX_VERSIONS: usize = 6;

fn entries(directory: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    let entries = directory.read_dir().into_iter().flatten().flatten();
    entries.filter_map(|entry| {
        Some((entry.file_name().into_string().ok()?, std::path::absolute(entry.path()).ok()?))
    })
}

/// Each `$FDB_BINARY_DIR/<major.minor>/fdbcli`, newest first, and then the fdbcli on `PATH`.
pub fn fdbclis() -> Vec<Fdbcli> {
    let root = env::var_os("FDB_BINARY_DIR").map(PathBuf::from);
    let mut found: Vec<Fdbcli> = (root.iter().flat_map(|root| entries(root)))
        .filter_map(|(name, path)| {
            Some(Fdbcli {
                release: Some(Release::parse(&name)?),
                path: path.join("fdbcli"),
                pod: None,
            })
        })
        .filter(|fdbcli| fdbcli.path.is_file())
        .collect();
    found.sort_by_key(|fdbcli| std::cmp::Reverse(fdbcli.release));
    found.truncate(MAX_VERSIONS);
    let search_path = env::var_os("PATH").unwrap_or_default();
    let on_path = env::split_paths(&search_path)
        .map(|directory| directory.join("fdbcli"))
        .find(|path| path.is_file());
    found.extend(on_path.and_then(|path| {
        Some(Fdbcli { release: None, path: std::path::absolute(path).ok()?, pod: None })
    }));
    found
}

pub const EXTERNAL_CLIENT_DIRECTORY: &str = "FDB_NETWORK_OPTION_EXTERNAL_CLIENT_DIRECTORY";

/// The client libraries, newest first. If none is found, the bare file name, which the dynamic
/// loader then looks for on its own search path.
pub fn libraries() -> Vec<PathBuf> {
    let external = env::var_os(EXTERNAL_CLIENT_DIRECTORY).map(PathBuf::from);
    let beside: Vec<PathBuf> =
        fdbclis().iter().filter_map(|fdbcli| Some(fdbcli.path.parent()?.to_owned())).collect();
    let groups = [
        Vec::from_iter(external),
        beside,
        Vec::from_iter(env::var_os("FDB_BINARY_DIR").map(PathBuf::from)),
    ];
    let found =
        groups.iter().map(|directories| libraries_in(directories)).find(|found| !found.is_empty());
    found.unwrap_or_else(|| vec![libloading::library_filename("fdb_c").into()])
}

fn libraries_in(directories: &[PathBuf]) -> Vec<PathBuf> {
    let release =
        |name: &str| Release::parse(name.trim_start_matches(|c: char| !c.is_ascii_digit()));
    let mut found: Vec<_> = (directories.iter().flat_map(|directory| entries(directory)))
        .filter(|(name, _)| {
            name.starts_with("libfdb_c")
                && name.ends_with(env::consts::DLL_SUFFIX)
                && !name.contains("shim")
        })
        .filter_map(|(name, path)| {
            Some((std::cmp::Reverse(release(&name)), path.canonicalize().ok()?))
        })
        .collect();
    // Loading one file twice, through a link, would initialise it twice.
    let mut seen = std::collections::BTreeSet::new();
    found.sort_by_key(|(release, _)| *release);
    found
        .into_iter()
        .map(|(_, path)| path)
        .filter(|path| seen.insert(path.clone()))
        .take(MAX_VERSIONS)
        .collect()
}
