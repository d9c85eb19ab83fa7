//! Knowing when files may have wakeup.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use notify::{
    EventKind, RecommendedWatcher, RecursiveMode, Watcher, event::AccessKind, event::AccessMode,
};
use tokio::sync::Notify;

use super::file::directory_of;

/// Covers a directory that does not exist yet, and a file system that sends no events.
const POLL_PERIOD: Duration = Duration::from_secs(1);

pub struct Changes {
    files: Vec<PathBuf>,
    watcher: Option<RecommendedWatcher>,
    wakeup: Arc<Notify>,
    poll: tokio::time::Interval,
}

impl Changes {
    pub fn of(files: Vec<PathBuf>) -> Self {
        let wakeup = Arc::new(Notify::new());
        let (notifier, names) = (wakeup.clone(), files.clone());
        // A database writes beside its cluster file all the time, and the monitor reads there.
        let matters = move |event: &notify::Event| {
            let is_read = matches!(event.kind, EventKind::Access(kind) if kind != AccessKind::Close(AccessMode::Write));
            let is_ours = |path: &PathBuf| {
                path.ends_with("..data")
                    || names.iter().any(|file| file.file_name() == path.file_name())
            };
            !is_read && (event.paths.is_empty() || event.paths.iter().any(is_ours))
        };
        let watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            if event.as_ref().map_or(true, &matters) {
                notifier.notify_one();
            }
        });
        let watcher = watcher
            .inspect_err(
                |error| tracing::warn!(%error, "files cannot be watched, so they are polled"),
            )
            .ok();
        let mut poll = tokio::time::interval(POLL_PERIOD);
        poll.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let mut changes = Self { files, watcher, wakeup, poll };
        changes.watch_directories();
        changes
    }

    /// Dropping it loses nothing.
    pub async fn next(&mut self) {
        tokio::select! {
            () = self.wakeup.notified() => {}
            _ = self.poll.tick() => self.watch_directories(),
        }
    }

    /// A watch on a file follows its inode, and would miss a rename over it.
    fn watch_directories(&mut self) {
        let Some(watcher) = &mut self.watcher else { return };
        let paths = watcher.watched_paths().unwrap_or_default();
        let is_watched = |directory: &Path| paths.iter().any(|known| known.path == directory);
        for directory in self
            .files
            .iter()
            .map(|file| directory_of(file))
            .filter(|directory| !is_watched(directory))
        {
            let _ = watcher.watch(directory, RecursiveMode::NonRecursive);
        }
    }
}
