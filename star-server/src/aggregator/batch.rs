//! Reports in the form that a store keeps.
//!
//! ```text
//! batch  = number of commitments (4 bytes) ‖ commitments ‖ records
//! record = tag ‖ id ‖ share ‖ ciphertext
//! ```
//!
//! A tag's commitment is in the batch that first has the tag, and need not be in any later one.

use star_protocol::report::{Header, Report, ReportId, TAG_LEN};
use star_protocol::{Epoch, Task, keys};

use super::groups::{Groups, ID_LEN};
use super::{AggregateError, Aggregator, Input};

/// `is_new` is asked about each report's tag, if the task has commitments.
pub(crate) fn encode(
    reports: &[Report],
    mut is_new: impl FnMut(&[u8; TAG_LEN]) -> bool,
) -> Vec<u8> {
    let (mut batch, mut commitments) = (vec![0; 4], 0u32);
    for report in
        reports.iter().filter(|report| !report.commitment.is_empty() && is_new(report.tag))
    {
        batch.extend_from_slice(report.commitment);
        commitments += 1;
    }
    batch[..4].copy_from_slice(&commitments.to_be_bytes());
    for report in reports {
        for part in [&report.tag[..], &report.header.id.to_bytes(), report.body] {
            batch.extend_from_slice(part);
        }
    }
    batch
}

/// Gives the number of records, or `None` if the batch is not one that a collector would store.
fn decode(groups: &mut Groups, task: &Task, epoch: Epoch, batch: &[u8]) -> Option<u64> {
    let (layout, (count, mut rest)) = (task.layout(), batch.split_first_chunk()?);
    for _ in 0..u32::from_be_bytes(*count) {
        let commitment = rest.split_off(..layout.commitment_len()).filter(|c| !c.is_empty())?;
        groups.set_commitment((epoch, keys::tag(task, epoch, 0, commitment)), commitment);
    }
    let mut records = 0;
    while !rest.is_empty() {
        let (tag, record) =
            rest.split_off(..TAG_LEN + ID_LEN + layout.body_len())?.split_first_chunk()?;
        let (id, body) = record.split_first_chunk()?;
        let id = ReportId::from_bytes(*id).ok()?;
        Report { header: Header { epoch, id }, tag, commitment: &[], body }
            .check_share(task)
            .ok()?;
        groups.push((epoch, *tag), id, body);
        records += 1;
    }
    Some(records)
}

impl Aggregator {
    pub(crate) fn task(&self) -> &Task {
        &self.task
    }

    /// The memory that a source may use for what it has read ahead.
    pub(crate) fn read_ahead(&self) -> usize {
        self.budget.part()
    }

    /// Whether the epoch's reports are to be counted.
    pub(crate) fn wants(&self, epoch: Epoch) -> bool {
        self.epoch.is_none_or(|only| only == epoch)
    }

    /// Makes [`finish`](Self::finish) fail, because a source turned out to be incomplete.
    pub(crate) fn spoil(&mut self) {
        self.failed = true;
    }

    /// Every thread calls `next` for numbered batches until it gives none. Gives the records read.
    pub(crate) fn read_batches<E: From<AggregateError> + Send>(
        &mut self,
        epoch: Epoch,
        next: impl Fn() -> Result<Option<(i64, Vec<u8>)>, E> + Sync,
        damaged: impl Fn(i64) -> E + Sync,
    ) -> Result<u64, E> {
        let task = self.task.clone();
        let step = |groups: &mut Groups, _: &mut Vec<u8>| {
            let Some((number, batch)) = next()? else { return Ok(None) };
            let reports = decode(groups, &task, epoch, &batch).ok_or_else(|| damaged(number))?;
            Ok(Some(Input { reports, ..Input::default() }))
        };
        self.take_in(usize::MAX, step).map(|input| input.reports)
    }
}
