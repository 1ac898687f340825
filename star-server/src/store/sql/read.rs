//! Reading an epoch into an aggregator.
//!
//! Batches never change, and an [`EpochStatus`] says how many there were. So short queries see one
//! consistent state, and no long transaction holds up a collector.

use std::sync::{Mutex, PoisonError};

use star_database::Param;

use super::Sql;
use super::append::LARGEST_BATCH;
use crate::Aggregator;
use crate::store::{EpochStatus, Failure};

/// The most rows in one query.
const LARGEST_PAGE: usize = 128;

impl Sql {
    pub(super) fn read(
        &mut self,
        status: &EpochStatus,
        aggregator: &mut Aggregator,
    ) -> Result<(), Failure> {
        let EpochStatus { epoch, batches, reports: accepted, .. } = *status;
        let page_len = (aggregator.read_ahead() / LARGEST_BATCH).clamp(1, LARGEST_PAGE);
        let source = Mutex::new((self.database()?, (0..batches).step_by(page_len), Vec::new()));
        let next_row = || {
            let (database, firsts, page) =
                &mut *source.lock().unwrap_or_else(PoisonError::into_inner);
            while page.is_empty()
                && let Some(first) = firsts.next()
            {
                let sql = "SELECT number, records, checksum FROM star_batches WHERE epoch = $1 AND number >= $2 AND number < $3";
                let end = batches.min(first + page_len as i64);
                *page = database.query(sql, &[epoch.into(), Param::Int(first), Param::Int(end)])?;
            }
            Ok::<_, Failure>(page.pop())
        };
        let damaged =
            |number| Failure::Damaged(format!("in epoch {epoch}, batch {number} has changed"));
        let next = || {
            let Some(mut row) = next_row()? else { return Ok(None) };
            let (number, batch) = (row.int(0)?, row.take_bytes(1)?);
            let intact = crc32fast::hash(&batch) == row.int::<u32>(2)?;
            if intact { Ok(Some((number, batch))) } else { Err(damaged(number)) }
        };
        match aggregator.read_batches(epoch, next, damaged)? {
            reports if reports == accepted => Ok(()),
            reports => Err(Failure::Damaged(format!(
                "in epoch {epoch}, {reports} reports are there, of {accepted} accepted"
            ))),
        }
    }
}
