use star_database::{Connection, Param, Schema};
use star_protocol::Task;

use crate::store::{Failure, VERSION};

/// No table has a time or an address.
pub(super) const SCHEMA: Schema = Schema {
    name: "reports",
    version: VERSION,
    tables: &[
        "CREATE TABLE star_task (one BIGINT PRIMARY KEY, task BYTEA NOT NULL)",
        "CREATE TABLE star_epochs (
            epoch BIGINT PRIMARY KEY, state BIGINT NOT NULL DEFAULT 0, batches BIGINT NOT NULL DEFAULT 0,
            reports BIGINT NOT NULL DEFAULT 0, bytes BIGINT NOT NULL DEFAULT 0)",
        // An epoch's batches are numbered from 0 without gaps. The checksum is CRC-32, since neither
        // database checks its own pages by default.
        "CREATE TABLE star_batches (
            epoch BIGINT NOT NULL, number BIGINT NOT NULL, version BIGINT NOT NULL, root_key BIGINT NOT NULL,
            checksum BIGINT NOT NULL, header BYTEA NOT NULL, records BYTEA NOT NULL, PRIMARY KEY (epoch, number))",
        // The planner's statistics would keep samples of batches that have been encrypted or purged.
        "ALTER TABLE star_batches ALTER header SET STATISTICS 0, ALTER records SET STATISTICS 0",
        // The key that batches must be written under, or 0 for none.
        "CREATE TABLE star_vault (
            one BIGINT PRIMARY KEY, store BYTEA NOT NULL, root_key BIGINT NOT NULL, is_backup BIGINT NOT NULL)",
    ],
};

/// Checks the task, and gives it. With `claim`, the store takes this copy of it.
pub(super) fn check(
    connection: &mut Connection,
    task: Option<&Task>,
    claim: bool,
) -> Result<Task, Failure> {
    let (database, text) = (connection.get()?, task.filter(|_| claim).map(Task::to_toml));
    let text = text.as_ref().map(|text| [Param::Bytes(text.as_bytes())]);
    if let Some(text) = &text {
        let id = crate::store::random::<16>();
        database.execute(
            "INSERT INTO star_vault VALUES (1, $1, 0, 0) ON CONFLICT DO NOTHING",
            &[Param::Bytes(&id)],
        )?;
        database.execute("INSERT INTO star_task VALUES (1, $1) ON CONFLICT DO NOTHING", text)?;
    }
    let stored =
        database.query("SELECT task FROM star_task", &[])?.pop().ok_or(Failure::Missing)?;
    let task = crate::store::agree(&String::from_utf8_lossy(stored.bytes(0)?), task)?;
    if let Some(text) = &text {
        // Settings outside the context, such as the upload window, may have been edited.
        database.execute("UPDATE star_task SET task = $1 WHERE task <> $1", text)?;
        database.execute("UPDATE star_vault SET is_backup = 0 WHERE is_backup = 1", &[])?;
    }
    Ok(task)
}

/// The store's random id, which its ciphertexts are bound to.
pub(super) fn id(connection: &mut Connection) -> Result<[u8; 16], Failure> {
    let row = connection.get()?.query("SELECT store FROM star_vault", &[])?.pop();
    row.and_then(|row| row.bytes(0).ok()?.try_into().ok())
        .ok_or_else(|| Failure::Damaged("its id is missing".into()))
}
