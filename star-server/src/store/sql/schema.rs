use star_protocol::Task;

use super::database::{Database, Param, transaction};
use crate::store::{Failure, VERSION};

/// No table has a time or an address.
const TABLES: [&str; 3] = [
    "CREATE TABLE star_meta (version BIGINT NOT NULL, task BYTEA NOT NULL)",
    "CREATE TABLE star_epochs (
        epoch BIGINT PRIMARY KEY, state BIGINT NOT NULL DEFAULT 0, batches BIGINT NOT NULL DEFAULT 0,
        reports BIGINT NOT NULL DEFAULT 0, bytes BIGINT NOT NULL DEFAULT 0)",
    // An epoch's batches are numbered from 0 without gaps. The checksum is CRC-32, since neither
    // database checks its own pages by default.
    "CREATE TABLE star_batches (
        epoch BIGINT NOT NULL, number BIGINT NOT NULL, records BYTEA NOT NULL, checksum BIGINT NOT NULL,
        PRIMARY KEY (epoch, number))",
];

/// Checks the version and the task, and gives the task. With `create`, makes what is missing.
pub(super) fn check(
    database: &mut dyn Database,
    task: Option<&Task>,
    create: bool,
) -> Result<Task, Failure> {
    let Some(task) = task.filter(|_| create) else { return read(database, task) };
    let text = task.to_toml();
    transaction(database, |database| {
        database.lock_schema()?;
        if !database.has_schema()? {
            TABLES.iter().try_for_each(|table| database.execute(table, &[]).map(drop))?;
            database.execute(
                "INSERT INTO star_meta VALUES ($1, $2)",
                &[Param::Int(VERSION), Param::Bytes(text.as_bytes())],
            )?;
        }
        let task = read(database, Some(task))?;
        // Settings outside the context, such as the upload window, may have been edited.
        database.execute(
            "UPDATE star_meta SET task = $1 WHERE task <> $1",
            &[Param::Bytes(text.as_bytes())],
        )?;
        Ok(task)
    })
}

fn read(database: &mut dyn Database, expected: Option<&Task>) -> Result<Task, Failure> {
    if !database.has_schema()? {
        return Err(Failure::Missing);
    }
    // One column at a time: a later version may have changed the others.
    let mut column = |name: &str| {
        let row = database.query(&format!("SELECT {name} FROM star_meta"), &[])?.pop();
        row.ok_or_else(|| Failure::Damaged("its description is missing".into()))
    };
    match column("version")?.int(0)? {
        VERSION => {}
        version => return Err(Failure::Version(version)),
    }
    crate::store::agree(&String::from_utf8_lossy(column("task")?.bytes(0)?), expected)
}
