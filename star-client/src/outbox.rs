//! Sealed reports that wait on disk, and the count of what each epoch has used.
//!
//! An outbox is a folder with one JSON file, replaced atomically under a lock. It never holds a
//! measurement in the clear.

use std::collections::BTreeMap;
use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use atomic_write_file::AtomicWriteFile;
use serde::{Deserialize, Serialize};
use star_protocol::{Epoch, Task};

const VERSION: u64 = 1;

/// An outbox that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("the outbox {}: {kind}", path.display())]
#[non_exhaustive]
pub struct OutboxError {
    /// Its folder.
    pub path: PathBuf,
    /// What is wrong.
    pub kind: OutboxErrorKind,
}

/// What is wrong with an outbox.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OutboxErrorKind {
    /// The system refused.
    #[error("{0}; give a folder that you can write to")]
    Io(#[from] io::Error),
    /// It is from a later release.
    #[error("it has format version {0}, but this release reads version {VERSION}; upgrade star")]
    Version(u64),
    /// It belongs to another task.
    #[error("it belongs to another task; give each task an outbox of its own")]
    OtherTask,
    /// Its file does not decode. It is not reset, since that would forget the epoch's count.
    #[error("outbox.json is damaged; delete it to start again, losing the reports in it")]
    Damaged,
}

#[derive(Clone, Debug)]
pub(crate) struct Outbox {
    folder: PathBuf,
    context: String,
}

#[derive(Deserialize)]
struct Versioned {
    version: u64,
}

#[derive(Clone, Deserialize, PartialEq, Serialize)]
pub(crate) struct State {
    version: u64,
    context: String,
    pub(crate) enabled: bool,
    /// How many reports have been sealed in each recent epoch.
    pub(crate) sealed: BTreeMap<Epoch, u32>,
    /// Under differential privacy, whether this client takes part in each recent epoch.
    pub(crate) sampled: BTreeMap<Epoch, bool>,
    pub(crate) queue: Vec<Queued>,
}

#[derive(Clone, Deserialize, PartialEq, Serialize)]
pub(crate) struct Queued {
    pub(crate) epoch: Epoch,
    /// Unix time.
    due_milliseconds: u64,
    pub(crate) failures: u32,
    #[serde(with = "hex")]
    pub(crate) report: Vec<u8>,
}

impl Outbox {
    pub(crate) fn open(folder: &Path, task: &Task) -> Result<Self, OutboxError> {
        let outbox = Self { folder: folder.into(), context: hex::encode(task.context()) };
        outbox.update(|_| ()).map(|()| outbox)
    }

    /// Applies a change while no other process can, and makes it durable before returning.
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> Result<T, OutboxError> {
        let attempt = || {
            let mut builder = DirBuilder::new();
            #[cfg(unix)]
            std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
            builder.recursive(true).create(&self.folder)?;
            let lock =
                File::options().append(true).create(true).open(self.folder.join("outbox.lock"))?;
            lock.lock()?;

            let path = self.folder.join("outbox.json");
            let before = self.read(&path)?;
            let mut after = before.clone();
            let result = change(&mut after);
            if after != before {
                let mut options = AtomicWriteFile::options();
                #[cfg(unix)]
                std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
                let mut file = options.open(path)?;
                file.write_all(&serde_json::to_vec(&after).map_err(io::Error::from)?)?;
                file.commit()?;
            }
            Ok(result)
        };
        attempt().map_err(|kind| OutboxError { path: self.folder.clone(), kind })
    }

    fn read(&self, path: &Path) -> Result<State, OutboxErrorKind> {
        let bytes = match std::fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let (context, (sealed, sampled)) = (self.context.clone(), Default::default());
                return Ok(State {
                    version: VERSION,
                    context,
                    enabled: true,
                    sealed,
                    sampled,
                    queue: Vec::new(),
                });
            }
            bytes => bytes?,
        };
        match serde_json::from_slice(&bytes).map_err(|_| OutboxErrorKind::Damaged)? {
            Versioned { version: VERSION } => {}
            Versioned { version } => return Err(OutboxErrorKind::Version(version)),
        }
        let state: State = serde_json::from_slice(&bytes).map_err(|_| OutboxErrorKind::Damaged)?;
        if state.context == self.context { Ok(state) } else { Err(OutboxErrorKind::OtherTask) }
    }
}

impl Queued {
    pub(crate) fn new(epoch: Epoch, report: Vec<u8>, due: SystemTime) -> Self {
        let mut queued = Self { epoch, due_milliseconds: 0, failures: 0, report };
        queued.set_due(due);
        queued
    }

    pub(crate) fn due(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_millis(self.due_milliseconds.min(1 << 48))
    }

    pub(crate) fn set_due(&mut self, due: SystemTime) {
        self.due_milliseconds =
            due.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
    }
}
