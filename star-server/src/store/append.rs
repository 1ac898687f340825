//! Writing many uploads in one transaction.

use std::collections::{BTreeMap, BTreeSet};

use star_protocol::report::{Report, ReportError, TAG_LEN};
use star_protocol::{Epoch, Task};

use super::database::{Database, Failure, Param, transaction};
use super::{EpochState, Store, StoreError};

/// About the most bytes in one row, so that readers need little memory.
const LARGEST_BATCH: usize = 256 << 10;
/// Forgetting a tag costs only a statement that changes nothing.
const MOST_KNOWN_TAGS: usize = 200_000;

/// Whole reports of one task, each with a canonical share and a commitment that matches its tag.
pub(crate) struct Upload<B> {
    bytes: B,
    epochs: BTreeSet<Epoch>,
}

impl<B: AsRef<[u8]>> Upload<B> {
    /// On failure, gives the position of the first report that is not acceptable.
    pub(crate) fn check(task: &Task, bytes: B) -> Result<Self, (usize, ReportError)> {
        let (mut epochs, len) = (BTreeSet::new(), task.layout().report_len());
        if bytes.as_ref().is_empty() {
            return Err((0, ReportError::Length { expected: len, found: 0 }));
        }
        for (position, report) in bytes.as_ref().chunks(len).enumerate() {
            let mut check = || {
                let report = Report::parse(task, report)?;
                epochs.insert(report.header.epoch);
                report.check_share(task).and_then(|()| report.check_tag(task))
            };
            check().map_err(|error| (position, error))?;
        }
        Ok(Self { bytes, epochs })
    }

    pub(crate) fn epochs(&self) -> impl Iterator<Item = Epoch> {
        self.epochs.iter().copied()
    }

    pub(crate) fn len(&self) -> usize {
        self.bytes.as_ref().len()
    }

    fn reports(&self, task: &Task) -> impl Iterator<Item = Report<'_>> {
        let reports = self.bytes.as_ref().chunks(task.layout().report_len());
        reports.map(|report| Report::parse(task, report).expect("it was checked"))
    }
}

impl Store {
    /// Stores each upload whole or not at all, durably. For one that is not stored, gives the
    /// sealed epoch that it has a report of.
    pub(crate) fn append<B: AsRef<[u8]>>(
        &mut self,
        uploads: &[Upload<B>],
    ) -> Result<Vec<Option<Epoch>>, StoreError> {
        // First, because a new connection may be to a restored store, and forgets the known tags.
        self.reconnect_if_lost()?;
        let (task, mut known_tags) = (self.task.clone(), std::mem::take(&mut self.known_tags));
        if known_tags.len() > MOST_KNOWN_TAGS {
            known_tags.clear();
        }
        let refusals = transaction(&mut *self.database, |database| {
            // Every writer locks epochs in ascending order, so none can deadlock with another.
            let mut open = BTreeMap::new();
            for epoch in uploads.iter().flat_map(Upload::epochs).collect::<BTreeSet<_>>() {
                open.extend(lock(database, epoch)?.map(|batches| (epoch, (batches, Vec::new()))));
            }
            let mut refusals = Vec::with_capacity(uploads.len());
            for upload in uploads {
                let sealed = upload.epochs().find(|epoch| !open.contains_key(epoch));
                for report in upload.reports(&task).filter(|_| sealed.is_none()) {
                    open.get_mut(&report.header.epoch).expect("its epochs are open").1.push(report);
                }
                refusals.push(sealed);
            }
            for (epoch, (batches, reports)) in open {
                write(database, epoch, batches, reports, |tag| known_tags.insert((epoch, tag)))?;
            }
            Ok(refusals)
        })
        .map_err(|kind| self.location.error(kind))?;
        // Only now: after a failure, the new tags may not have been stored.
        self.known_tags = known_tags;
        Ok(refusals)
    }
}

/// Holds off sealing until the transaction ends. Gives the number of batches, if the epoch is open.
fn lock(database: &mut dyn Database, epoch: Epoch) -> Result<Option<i64>, Failure> {
    let sql = "INSERT INTO star_epochs (epoch) VALUES ($1)
        ON CONFLICT (epoch) DO UPDATE SET state = star_epochs.state RETURNING state, batches";
    match database.query(sql, &[epoch.into()])?.first() {
        Some(row) if row.int::<i64>(0)? == EpochState::Open as i64 => row.int(1).map(Some),
        _ => Ok(None),
    }
}

fn write(
    database: &mut dyn Database,
    epoch: Epoch,
    mut batches: i64,
    mut reports: Vec<Report>,
    mut may_be_new: impl FnMut([u8; TAG_LEN]) -> bool,
) -> Result<(), Failure> {
    // Sorted, so that a batch does not show which of its reports came first or came together.
    reports.sort_unstable_by_key(|report| report.header.id);
    let (mut bytes, mut records) = (0, Vec::new());
    for (position, report) in reports.iter().enumerate() {
        if !report.commitment.is_empty() && may_be_new(*report.tag) {
            let sql = "INSERT INTO star_commitments VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
            let added = database.execute(
                sql,
                &[epoch.into(), Param::Bytes(report.tag), Param::Bytes(report.commitment)],
            )?;
            bytes += added as usize * (TAG_LEN + report.commitment.len());
        }
        for part in [&report.tag[..], &report.header.id.to_bytes(), report.body] {
            records.extend_from_slice(part);
        }
        if records.len() >= LARGEST_BATCH || position + 1 == reports.len() {
            let checksum = Param::Int(crc32fast::hash(&records).into());
            let params = [epoch.into(), Param::Int(batches), Param::Bytes(&records), checksum];
            database.execute("INSERT INTO star_batches VALUES ($1, $2, $3, $4)", &params)?;
            (batches, bytes) = (batches + 1, bytes + records.len());
            records.clear();
        }
    }
    let sql = "UPDATE star_epochs SET batches = $2, reports = reports + $3, bytes = bytes + $4 WHERE epoch = $1";
    let [reports, bytes] = [reports.len(), bytes].map(|count| Param::Int(count as i64));
    database.execute(sql, &[epoch.into(), Param::Int(batches), reports, bytes]).map(drop)
}
