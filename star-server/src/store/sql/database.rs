//! The little that the store needs of a database.

use std::path::Path;

use star_protocol::Epoch;

use crate::store::location::Kind;
use crate::store::{Failure, Location};

pub(super) fn connect(location: &Location, create: bool) -> Result<Box<dyn Database>, Failure> {
    match &location.0 {
        Kind::File(path) => super::sqlite::open(path, create),
        Kind::Url(url) if url.starts_with("postgres://") || url.starts_with("postgresql://") => {
            cfg_select! {
                feature = "postgres" => super::postgres::connect(url),
                _ => Err(Failure::Database("this build has no PostgreSQL support; build with `--features postgres`".into())),
            }
        }
        Kind::Url(_) => {
            Err(Failure::Database("give a file's path, or a postgres:// or kafka:// URL".into()))
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Param<'a> {
    Int(i64),
    Bytes(&'a [u8]),
}

impl From<Epoch> for Param<'_> {
    fn from(epoch: Epoch) -> Self {
        Self::Int(epoch.0.into())
    }
}

pub(super) enum Cell {
    Int(i64),
    Bytes(Vec<u8>),
    Other,
}

pub(super) struct Row(pub(super) Vec<Cell>);

impl Row {
    pub(super) fn int<T: TryFrom<i64>>(&self, column: usize) -> Result<T, Failure> {
        let number = if let Some(&Cell::Int(number)) = self.0.get(column) {
            number.try_into().ok()
        } else {
            None
        };
        number.ok_or_else(|| Failure::Damaged("a number is missing or out of range".into()))
    }

    pub(super) fn take_bytes(&mut self, column: usize) -> Result<Vec<u8>, Failure> {
        match self.0.get_mut(column) {
            Some(Cell::Bytes(bytes)) => Ok(std::mem::take(bytes)),
            _ => Err(Failure::Damaged("bytes are missing".into())),
        }
    }

    pub(super) fn bytes(&self, column: usize) -> Result<&[u8], Failure> {
        match self.0.get(column) {
            Some(Cell::Bytes(bytes)) => Ok(bytes),
            _ => Err(Failure::Damaged("bytes are missing".into())),
        }
    }
}

/// Statements use `$1`, `$2` and so on, and the types `BIGINT` and `BYTEA`.
pub(super) trait Database: Send {
    /// Gives the number of rows changed.
    fn execute(&mut self, sql: &str, params: &[Param]) -> Result<u64, Failure>;
    fn query(&mut self, sql: &str, params: &[Param]) -> Result<Vec<Row>, Failure>;
    /// Starts a transaction that will write, and that is on disk once `COMMIT` returns.
    fn begin(&mut self) -> Result<(), Failure>;
    /// Keeps other creators of the schema out until the transaction ends.
    fn lock_schema(&mut self) -> Result<(), Failure>;
    fn has_schema(&mut self) -> Result<bool, Failure>;
    /// Whether the connection must be made again.
    fn is_lost(&self) -> bool;
    /// Removes what it can of deleted rows from the disk.
    fn scrub(&mut self) -> Result<(), Failure>;
    fn copy_to(&mut self, empty_file: &Path) -> Result<(), Failure>;
}

pub(super) fn transaction<T>(
    database: &mut dyn Database,
    work: impl FnOnce(&mut dyn Database) -> Result<T, Failure>,
) -> Result<T, Failure> {
    database.begin()?;
    let result = work(database).and_then(|value| database.execute("COMMIT", &[]).map(|_| value));
    if result.is_err() {
        // After some errors the database has rolled back already, and this one fails harmlessly.
        let _ = database.execute("ROLLBACK", &[]);
    }
    result
}
