//! Sorting reports into first-layer groups as they are read.

use std::collections::HashMap;
use std::collections::hash_map::Entry as Slot;

use star_protocol::report::{self, Report, ReportError, ReportId, TAG_LEN};
use star_protocol::{Epoch, Task};

use super::reveal::Entry;

pub(super) const ID_LEN: usize = 16;
/// A group grows by segments, not by reallocation, and they stop doubling at this size.
const LARGEST_SEGMENT: usize = 1 << 20;

/// What one source of reports held, for warnings. Only the [`Ledger`](super::Ledger) is a result.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
#[non_exhaustive]
pub struct Input {
    /// Its reports of any kind, counting a torn tail as one.
    pub reports: u64,
    /// The length of a torn tail, or zero.
    pub torn_bytes: usize,
    /// Reports skipped because another epoch was asked for.
    pub other_epochs: u64,
    /// Reports that do not start with this format's version and this task's digest.
    pub foreign: u64,
    /// The byte offset of the first foreign report, and what is wrong with it.
    pub first_foreign: Option<(u64, ReportError)>,
}

impl Input {
    pub(super) fn merge(&mut self, other: Self) {
        self.reports += other.reports;
        self.torn_bytes += other.torn_bytes;
        self.other_epochs += other.other_epochs;
        self.foreign += other.foreign;
        let firsts = self.first_foreign.into_iter().chain(other.first_foreign);
        self.first_foreign = firsts.min_by_key(|&(offset, _)| offset);
    }
}

#[derive(Default)]
pub(super) struct Intake {
    /// Clients choose tags, so the hasher is the standard library's keyed one.
    pub(super) groups: HashMap<(Epoch, [u8; TAG_LEN]), Group>,
    pub(super) malformed: u64,
}

/// The reports under one tag whose commitment matches it.
pub(super) struct Group {
    pub(super) commitment: Box<[u8]>,
    /// Whole records, each an id, a share and a ciphertext.
    segments: Vec<Vec<u8>>,
    len: usize,
}

impl Intake {
    /// Takes a block that starts at a report's first byte, `offset` bytes into its source.
    pub(super) fn take(
        &mut self,
        task: &Task,
        only: Option<Epoch>,
        offset: u64,
        block: &[u8],
    ) -> Input {
        let report_len = task.layout().report_len();
        let mut input = Input { torn_bytes: block.len() % report_len, ..Input::default() };
        for bytes in block.chunks(report_len) {
            match Report::parse(task, bytes) {
                Ok(report) if only.is_some_and(|epoch| epoch != report.header.epoch) => {
                    input.other_epochs += 1
                }
                Ok(report) => self.malformed += u64::from(self.insert(task, &report).is_err()),
                Err(_) => {
                    self.malformed += 1;
                    if let Err(error) = report::check_start(task, bytes) {
                        input.foreign += 1;
                        input
                            .first_foreign
                            .get_or_insert((offset + input.reports * report_len as u64, error));
                    }
                }
            }
            input.reports += 1;
        }
        input
    }

    fn insert(&mut self, task: &Task, report: &Report) -> Result<(), ReportError> {
        report.check_share(task)?;
        // Once one commitment has hashed to the tag, comparing bytes with it is as good as hashing.
        let group = match self.groups.entry((report.header.epoch, *report.tag)) {
            Slot::Occupied(slot) if *slot.get().commitment == *report.commitment => slot.into_mut(),
            Slot::Occupied(_) => return Err(ReportError::Tag),
            Slot::Vacant(slot) => {
                report.check_tag(task)?;
                slot.insert(Group::new(report.commitment))
            }
        };
        group.push(report.header.id, report.body);
        Ok(())
    }

    pub(super) fn merge(&mut self, mut other: Self) {
        if self.groups.len() < other.groups.len() {
            std::mem::swap(&mut self.groups, &mut other.groups);
        }
        self.malformed += other.malformed;
        for (key, mut group) in other.groups {
            match self.groups.entry(key) {
                Slot::Vacant(slot) => _ = slot.insert(group),
                Slot::Occupied(mut slot) => {
                    slot.get_mut().len += group.len;
                    slot.get_mut().segments.append(&mut group.segments);
                }
            }
        }
    }
}

impl Group {
    pub(super) fn new(commitment: &[u8]) -> Self {
        Self { commitment: commitment.into(), segments: Vec::new(), len: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// The commitment, and each report with its body open to decryption in place.
    pub(super) fn entries(&mut self, body_len: usize) -> (&[u8], Vec<Entry<'_>>) {
        let mut entries = Vec::with_capacity(self.len);
        for record in self.segments.iter_mut().flat_map(|s| s.chunks_exact_mut(ID_LEN + body_len)) {
            let (id, body) = record.split_first_chunk_mut().expect("a record starts with its id");
            entries.push(Entry { id: ReportId::from_bytes(*id).expect("the id was parsed"), body });
        }
        (&self.commitment, entries)
    }

    pub(super) fn push(&mut self, id: ReportId, body: &[u8]) {
        let record_len = ID_LEN + body.len();
        if self.segments.last().is_none_or(|last| last.capacity() - last.len() < record_len) {
            let records = self.len.min(LARGEST_SEGMENT / record_len).max(1);
            self.segments.push(Vec::with_capacity(records * record_len));
        }
        let segment = self.segments.last_mut().expect("one was just added");
        segment.extend_from_slice(&id.to_bytes());
        segment.extend_from_slice(body);
        self.len += 1;
    }
}
