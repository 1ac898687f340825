//! Where a collector keeps one task's reports: SQLite, or PostgreSQL for several collectors.
//!
//! Each group commit is one row of records, so writing never searches an index of reports. A
//! commitment is kept once for its tag. Both databases run the same statements.

use std::collections::HashSet;
use std::path::Path;
use std::time::{Duration, SystemTime};

use star_protocol::report::TAG_LEN;
use star_protocol::{Epoch, Task};

mod append;
mod database;
#[cfg(feature = "postgres")]
mod postgres;
mod read;
mod schema;
mod sqlite;

pub(crate) use append::Upload;
pub use database::Location;
use database::{Database, Failure, Param};

/// Rows deleted in one statement, so that a purge never holds up uploads for long.
const PURGE_STEP: i64 = 256;

/// An open store.
pub struct Store {
    location: Location,
    database: Box<dyn Database>,
    task: Task,
    /// Tags whose commitments are known to be stored.
    known_tags: HashSet<(Epoch, [u8; TAG_LEN])>,
}

/// Why a store cannot be used. It never holds a password, a tag or a report.
#[derive(Debug, thiserror::Error)]
#[error("the store {location}: {kind}")]
#[non_exhaustive]
pub struct StoreError {
    /// The store, without any password.
    pub location: String,
    /// What went wrong.
    pub kind: StoreErrorKind,
}

/// What went wrong with a store.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreErrorKind {
    /// The database failed or refused.
    #[error("{0}")]
    Database(String),
    /// There is no store there.
    #[error(
        "there is no star store there; check the path, or let `star serve collector` create a new one"
    )]
    Missing,
    /// The schema is from a later release.
    #[error("its schema has version {0}, but this release reads version {v}; upgrade star", v = schema::VERSION)]
    Version(i64),
    /// The store belongs to another task.
    #[error("it holds another task, named {0:?}; give that task's file, or another store")]
    OtherTask(String),
    /// The epoch's reports have been deleted.
    #[error("epoch {0} has been purged")]
    Purged(Epoch),
    /// What is stored is not what was written.
    #[error("it is damaged: {0}; restore it from a backup")]
    Damaged(String),
}

/// An epoch's stage. Each follows the one before, and none is undone.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
#[non_exhaustive]
pub enum EpochState {
    /// It still takes reports, so its results are provisional.
    Open = 0,
    /// Its reports are final.
    Sealed = 1,
    /// Its final results have been written at least once.
    Aggregated = 2,
    /// Its reports have been deleted.
    Purged = 3,
}

/// What a store holds of one epoch.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct EpochStatus {
    /// The epoch.
    pub epoch: Epoch,
    /// Its stage.
    pub state: EpochState,
    /// The reports that were accepted, retries included.
    pub reports: u64,
    /// The bytes of its records and commitments, before any purge.
    pub bytes: u64,
    batches: i64,
}

impl Store {
    /// Opens the task's store, and creates it if it is not there.
    pub fn open_or_create(location: &Location, task: &Task) -> Result<Self, StoreError> {
        Self::connect(location, Some(task), true)
    }

    /// Opens a store that exists. With no task, it uses the one that the store last had.
    pub fn open(location: &Location, task: Option<&Task>) -> Result<Self, StoreError> {
        Self::connect(location, task, false)
    }

    /// The store's task.
    pub fn task(&self) -> &Task {
        &self.task
    }

    /// Every epoch that has had a report, in order.
    pub fn epochs(&mut self) -> Result<Vec<EpochStatus>, StoreError> {
        self.run(|database| {
            let sql =
                "SELECT epoch, state, reports, bytes, batches FROM star_epochs ORDER BY epoch";
            database.query(sql, &[])?.iter().map(status).collect()
        })
    }

    /// Seals each open epoch whose upload window has ended, and says how many there were.
    pub fn seal_due(&mut self, now: SystemTime) -> Result<usize, StoreError> {
        let mut due = self.epochs()?;
        due.retain(|status| {
            status.state == EpochState::Open && self.task.sealed_at(status.epoch) <= now
        });
        // Sealing cannot be undone, so an outdated task file must not cut the collector's window short.
        if !due.is_empty() {
            let collectors_task = self.run(|database| schema::check(database, None, false))?;
            due.retain(|status| collectors_task.sealed_at(status.epoch) <= now);
        }
        due.iter().try_for_each(|status| self.advance(status.epoch, EpochState::Sealed))?;
        Ok(due.len())
    }

    /// Records that a sealed epoch's results have been written, which allows its purge.
    pub fn mark_aggregated(&mut self, epoch: Epoch) -> Result<(), StoreError> {
        self.advance(epoch, EpochState::Aggregated)
    }

    /// Does one step of deleting aggregated epochs whose windows ended `retention` ago.
    ///
    /// Call it again while it returns `true`. A purge that was cut short resumes, whatever the
    /// retention is.
    pub fn purge_step(
        &mut self,
        now: SystemTime,
        retention: Option<Duration>,
    ) -> Result<bool, StoreError> {
        for EpochStatus { epoch, state, batches, .. } in self.epochs()? {
            let keep_until =
                retention.and_then(|retention| self.task.sealed_at(epoch).checked_add(retention));
            if state == EpochState::Aggregated && keep_until.is_some_and(|until| until <= now) {
                self.advance(epoch, EpochState::Purged)?;
            } else if state != EpochState::Purged || batches == 0 {
                continue;
            }
            self.run(|database| {
                let (epoch, mut finished) = (epoch.into(), true);
                for (table, key) in [("star_batches", "number"), ("star_commitments", "tag")] {
                    let some =
                        format!("SELECT {key} FROM {table} WHERE epoch = $1 LIMIT {PURGE_STEP}");
                    database.execute(
                        &format!("DELETE FROM {table} WHERE epoch = $1 AND {key} IN ({some})"),
                        &[epoch],
                    )?;
                    // Deleting nothing proves nothing: another collector may have taken the same rows.
                    finished &= database.query(&some, &[epoch])?.is_empty();
                }
                if finished {
                    database
                        .execute("UPDATE star_epochs SET batches = 0 WHERE epoch = $1", &[epoch])?;
                    database.scrub()?;
                }
                Ok(())
            })?;
            return Ok(true);
        }
        Ok(false)
    }

    /// Writes a consistent copy of a SQLite store into an empty file, while collectors run.
    pub fn back_up(&mut self, empty_file: &Path) -> Result<(), StoreError> {
        self.run(|database| database.copy_to(empty_file))
    }

    fn connect(location: &Location, task: Option<&Task>, create: bool) -> Result<Self, StoreError> {
        let open = || {
            let mut database = location.connect(create)?;
            let task = schema::check(&mut *database, task, create)?;
            Ok(Self { location: location.clone(), database, task, known_tags: HashSet::new() })
        };
        open().map_err(|kind| location.error(kind))
    }

    /// Moves an epoch to `state` if it is in the state just before.
    fn advance(&mut self, epoch: Epoch, state: EpochState) -> Result<(), StoreError> {
        let sql = "UPDATE star_epochs SET state = $2 WHERE epoch = $1 AND state = $3";
        let params = [epoch.into(), Param::Int(state as i64), Param::Int(state as i64 - 1)];
        self.run(|database| database.execute(sql, &params).map(drop))
    }

    fn reconnect_if_lost(&mut self) -> Result<(), StoreError> {
        if self.database.is_lost() {
            *self = Self::connect(&self.location, Some(&self.task), false)?;
        }
        Ok(())
    }

    fn run<T>(
        &mut self,
        work: impl FnOnce(&mut dyn Database) -> Result<T, Failure>,
    ) -> Result<T, StoreError> {
        self.reconnect_if_lost()?;
        work(&mut *self.database).map_err(|kind| self.location.error(kind))
    }
}

impl std::fmt::Debug for Store {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Store").field("location", &self.location).finish_non_exhaustive()
    }
}

impl EpochState {
    /// `open`, `sealed`, `aggregated` or `purged`.
    pub fn name(self) -> &'static str {
        ["open", "sealed", "aggregated", "purged"][self as usize]
    }
}

fn status(row: &database::Row) -> Result<EpochStatus, Failure> {
    use EpochState::*;
    let state = [Open, Sealed, Aggregated, Purged].get(row.int::<usize>(1)?).copied();
    Ok(EpochStatus {
        epoch: Epoch(row.int(0)?),
        state: state.ok_or_else(|| Failure::Damaged("an epoch has an unknown state".into()))?,
        reports: row.int(2)?,
        bytes: row.int(3)?,
        batches: row.int(4)?,
    })
}
