//! The little that the store needs of a database.

use std::fmt;
use std::path::{Path, PathBuf};

use star_protocol::Epoch;

use super::{StoreError, sqlite};

pub(super) type Failure = super::StoreErrorKind;

/// Where a store is: a SQLite file, or a `postgres://` URL. It prints without any password.
#[derive(Clone)]
pub struct Location(Kind);

#[derive(Clone)]
enum Kind {
    File(PathBuf),
    Url(String),
}

impl Location {
    /// Text with `://` in it is a URL, and anything else a path.
    pub fn new(path_or_url: impl Into<PathBuf>) -> Self {
        let path = path_or_url.into();
        Self(match path.to_str().and_then(|text| Some((text, text.split_once("://")?))) {
            Some((_, ("sqlite", path))) => Kind::File(path.into()),
            Some((url, _)) => Kind::Url(url.into()),
            None => Kind::File(path),
        })
    }

    /// The file, if the store is one.
    pub fn path(&self) -> Option<&Path> {
        if let Kind::File(path) = &self.0 { Some(path) } else { None }
    }

    pub(super) fn connect(&self, create: bool) -> Result<Box<dyn Database>, Failure> {
        let url = match &self.0 {
            Kind::File(path) => return sqlite::open(path, create),
            Kind::Url(url) => url,
        };
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(Failure::Database("give a file's path, or a postgres:// URL".into()));
        }
        #[cfg(feature = "postgres")]
        return super::postgres::connect(url);
        #[cfg(not(feature = "postgres"))]
        Err(Failure::Database(
            "this build has no PostgreSQL support; build with `--features postgres`".into(),
        ))
    }

    pub(super) fn error(&self, kind: Failure) -> StoreError {
        StoreError { location: self.to_string(), kind }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kind::File(path) => path.display().fmt(f),
            // A password can stand before an `@` or after a `?`, and can hold either.
            Kind::Url(url) => {
                let (scheme, rest) = url.split_once("://").unwrap_or_default();
                let (start, end) =
                    (rest.rfind('@').map_or(0, |at| at + 1), rest.find('?').unwrap_or(rest.len()));
                write!(f, "{scheme}://{}", rest.get(start..end).unwrap_or("…"))
            }
        }
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Location({self})")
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

#[cfg(test)]
mod tests {
    use super::Location;

    #[test]
    fn a_location_never_prints_a_password() {
        for (url, shown) in [
            ("postgres://star:hunter2@db:5432/star?sslmode=require", "postgres://db:5432/star"),
            ("postgres://db/star?password=hunter2", "postgres://db/star"),
            ("postgres://db/star?password=me@hunter2", "postgres://…"),
            ("postgres://star:why?hunter2@db/star", "postgres://…"),
        ] {
            assert_eq!(Location::new(url).to_string(), shown);
        }
    }
}
