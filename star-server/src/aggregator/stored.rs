//! Taking in reports in the form that a store keeps: commitments once, then records.

use star_protocol::report::{Header, Report, ReportId};
use star_protocol::{Epoch, Task, keys};

use super::Aggregator;
use super::intake::{Group, ID_LEN, Intake};

/// One epoch on its way in. The aggregator gets none of it before [`finish`](Self::finish).
pub(crate) struct StoredEpoch<'a> {
    aggregator: &'a mut Aggregator,
    epoch: Epoch,
    intake: Intake,
}

impl Aggregator {
    pub(crate) fn task(&self) -> &Task {
        &self.task
    }

    pub(crate) fn stored_epoch(&mut self, epoch: Epoch) -> StoredEpoch<'_> {
        StoredEpoch { aggregator: self, epoch, intake: Intake::default() }
    }
}

impl StoredEpoch<'_> {
    /// `None` if the commitment is not the tag's.
    pub(crate) fn add_commitment(&mut self, tag: &[u8], commitment: &[u8]) -> Option<()> {
        let tag = tag
            .try_into()
            .ok()
            .filter(|tag| keys::tag(&self.aggregator.task, self.epoch, 0, commitment) == *tag)?;
        self.intake.groups.insert((self.epoch, tag), Group::new(commitment));
        Some(())
    }

    /// Gives the number of records, or `None` if one is not what a collector would have stored.
    pub(crate) fn add_records(&mut self, records: &[u8]) -> Option<u64> {
        let (task, mut count) = (&self.aggregator.task, 0);
        let mut rest = records;
        while !rest.is_empty() {
            let (tag, after_tag) = rest.split_first_chunk()?;
            let (id, after_id) = after_tag.split_first_chunk::<ID_LEN>()?;
            let body;
            (body, rest) = after_id.split_at_checked(task.layout().body_len())?;
            let id = ReportId::from_bytes(*id).ok()?;
            Report { header: Header { epoch: self.epoch, id }, tag, commitment: &[], body }
                .check_share(task)
                .ok()?;
            let group = match task.layout().commitment_len() {
                0 => {
                    self.intake.groups.entry((self.epoch, *tag)).or_insert_with(|| Group::new(&[]))
                }
                _ => self.intake.groups.get_mut(&(self.epoch, *tag))?,
            };
            group.push(id, body);
            count += 1;
        }
        (self.aggregator.progress)(count);
        Some(count)
    }

    pub(crate) fn finish(self) {
        if self.aggregator.epoch.is_none_or(|only| only == self.epoch) {
            self.aggregator.intake.merge(self.intake);
        }
    }
}
