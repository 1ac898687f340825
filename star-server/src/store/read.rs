//! Reading an epoch into an aggregator.
//!
//! Batches never change, and an [`EpochStatus`] says how many there were. So short queries see one
//! consistent state, and no long transaction holds up a collector.

use super::database::{Database, Failure, Param};
use super::{EpochState, EpochStatus, Store, StoreError};
use crate::Aggregator;
use crate::aggregator::StoredEpoch;

/// Rows in one query.
const PAGE: usize = 128;

impl Store {
    /// Gives the aggregator the reports that the epoch had when `status` was read.
    ///
    /// Missing or damaged rows are an error, never a smaller count.
    pub fn read_into(
        &mut self,
        status: &EpochStatus,
        aggregator: &mut Aggregator,
    ) -> Result<(), StoreError> {
        let task = self.task.clone();
        if aggregator.task().context() != task.context() {
            return Err(self.location.error(Failure::OtherTask(task.spec().name.clone())));
        }
        let mut stored = aggregator.stored_epoch(status.epoch);
        let read = self.run(|database| read(database, status, &mut stored));
        if self
            .epochs()?
            .iter()
            .any(|now| (now.epoch, now.state) == (status.epoch, EpochState::Purged))
        {
            return Err(self.location.error(Failure::Purged(status.epoch)));
        }
        read.map(|()| stored.finish())
    }
}

fn read(
    database: &mut dyn Database,
    status: &EpochStatus,
    stored: &mut StoredEpoch,
) -> Result<(), Failure> {
    let epoch = status.epoch;
    let damaged = |what: String| Failure::Damaged(format!("in epoch {epoch}, {what}"));
    let mut last_tag = Vec::new();
    loop {
        let sql = format!(
            "SELECT tag, commitment FROM star_commitments WHERE epoch = $1 AND tag > $2 ORDER BY tag LIMIT {PAGE}"
        );
        let rows = database.query(&sql, &[epoch.into(), Param::Bytes(&last_tag)])?;
        for row in &rows {
            let added = stored.add_commitment(row.bytes(0)?, row.bytes(1)?);
            added.ok_or_else(|| damaged("a commitment does not match its tag".into()))?;
        }
        let Some(last) = rows.last() else { break };
        last_tag = last.bytes(0)?.to_vec();
    }

    let mut reports = 0;
    for first in (0..status.batches).step_by(PAGE) {
        let end = status.batches.min(first + PAGE as i64);
        let sql = "SELECT number, records, checksum FROM star_batches WHERE epoch = $1 AND number >= $2 AND number < $3";
        for row in database.query(sql, &[epoch.into(), Param::Int(first), Param::Int(end)])? {
            let (number, records) = (row.int::<i64>(0)?, row.bytes(1)?);
            let intact = crc32fast::hash(records) == row.int::<u32>(2)?;
            let added = intact.then(|| stored.add_records(records)).flatten();
            reports += added.ok_or_else(|| {
                damaged(format!("batch {number} has changed, or lost a commitment"))
            })?;
        }
    }
    if reports != status.reports {
        return Err(damaged(format!(
            "{reports} reports are there, of {} accepted",
            status.reports
        )));
    }
    Ok(())
}
