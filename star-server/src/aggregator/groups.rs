//! One layer's reports, sorted into groups in memory.

use std::collections::HashMap;
use std::collections::hash_map::Entry as Slot;

use rayon::prelude::*;
use star_protocol::report::{MAC_LEN, Report, ReportError, ReportId, TAG_LEN};
use star_protocol::{Epoch, Task, keys};

pub(super) const ID_LEN: usize = 16;
/// A group grows by segments, not by reallocation, and they stop doubling at this size.
const LARGEST_SEGMENT: usize = 64 << 10;
/// A group's slots in a hash table that is growing, and the allocator's share.
const GROUP_WEIGHT: usize = 512;

pub(super) type Key = (Epoch, [u8; TAG_LEN]);

/// The sizes at one depth.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub(super) depth: usize,
    /// An id, a share and a ciphertext.
    pub(super) record_len: usize,
    /// The memory that a record needs beside itself while it is opened, down to the last layer.
    overhead: usize,
}

/// One report at one layer.
pub(super) struct Entry<'a> {
    pub(super) id: ReportId,
    /// Its share, which is canonical, then its ciphertext. Once it is valid, what was inside.
    pub(super) body: &'a mut [u8],
}

pub(super) struct Groups {
    pub(super) shape: Shape,
    /// Clients choose tags, so the hasher is the standard library's keyed one.
    pub(super) map: HashMap<Key, Group>,
    /// The bytes needed to hold and to open them.
    pub(super) weight: usize,
}

/// The reports under one tag whose commitment matches it.
#[derive(Default)]
pub(super) struct Group {
    /// Empty under ADSS, and while only a store's records have been seen, which come without it.
    pub(super) commitment: Box<[u8]>,
    pub(super) len: usize,
    /// Each holds whole records.
    pub(super) segments: Vec<Vec<u8>>,
}

impl Shape {
    pub(super) fn new(task: &Task, depth: usize) -> Self {
        let layout = task.layout();
        let wrapping = layout.share_len() + MAC_LEN + TAG_LEN + layout.commitment_len();
        let opened: usize = (0..depth).map(|outer| wrapping + layout.opening_len(outer)).sum();
        let overhead = 40 + 144 * (layout.layers() - depth - 1);
        Self { depth, record_len: ID_LEN + layout.body_len() - opened, overhead }
    }

    pub(super) fn record_weight(&self) -> usize {
        self.record_len + self.overhead
    }
}

impl<'a> Entry<'a> {
    pub(super) fn new(record: &'a mut [u8]) -> Self {
        let (id, body) = record.split_first_chunk_mut().expect("a record starts with its id");
        Self { id: ReportId::from_bytes(*id).expect("the id was parsed"), body }
    }
}

impl Groups {
    pub(super) fn new(shape: Shape) -> Self {
        Self { shape, map: HashMap::new(), weight: 0 }
    }

    /// Takes them all, and leaves none.
    pub(super) fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new(self.shape))
    }

    /// Takes a report's layer at this depth, unless it is malformed.
    pub(super) fn insert(&mut self, task: &Task, report: &Report) -> Result<(), ReportError> {
        report.check_share(task)?;
        let (key @ (epoch, tag), depth) = (&(report.header.epoch, *report.tag), self.shape.depth);
        // Once one commitment has hashed to the tag, comparing bytes with it is as good as hashing.
        match self.map.get_mut(key) {
            Some(group) if *group.commitment == *report.commitment => {
                self.weight += group.push(self.shape, report.header.id, report.body);
            }
            _ if keys::matches_tag(task, *epoch, depth, report.commitment, tag) => {
                self.set_commitment(*key, report.commitment);
                self.push(*key, report.header.id, report.body);
            }
            _ => return Err(ReportError::Tag),
        }
        Ok(())
    }

    /// The commitment must hash to the tag.
    pub(super) fn set_commitment(&mut self, key: Key, commitment: &[u8]) {
        self.weight += commitment.len();
        self.group(key).commitment = commitment.into();
    }

    /// The share must be canonical.
    pub(super) fn push(&mut self, key: Key, id: ReportId, body: &[u8]) {
        let shape = self.shape;
        self.weight += self.group(key).push(shape, id, body);
    }

    pub(super) fn merge(&mut self, mut other: Self) {
        if self.map.len() < other.map.len() {
            std::mem::swap(&mut self.map, &mut other.map);
        }
        self.weight += other.weight;
        for (key, mut group) in other.map {
            match self.map.entry(key) {
                Slot::Vacant(slot) => _ = slot.insert(group),
                Slot::Occupied(slot) => {
                    let ours = slot.into_mut();
                    ours.len += group.len;
                    ours.segments.append(&mut group.segments);
                    if ours.commitment.is_empty() {
                        ours.commitment = group.commitment;
                    }
                }
            }
        }
    }

    fn group(&mut self, key: Key) -> &mut Group {
        self.map.entry(key).or_insert_with(|| {
            self.weight += GROUP_WEIGHT;
            Group::default()
        })
    }
}

impl Group {
    /// The commitment, and the reports in their bytewise order, open to decryption in place.
    pub(super) fn sorted(&mut self, shape: Shape) -> (&[u8], Vec<Entry<'_>>) {
        let mut entries = Vec::with_capacity(self.len);
        let records = self.segments.iter_mut().flat_map(|s| s.chunks_exact_mut(shape.record_len));
        entries.extend(records.map(Entry::new));
        entries.par_sort_unstable_by(|a, b| a.id.cmp(&b.id).then_with(|| a.body.cmp(&b.body)));
        (&self.commitment, entries)
    }

    /// Gives the weight that it added.
    fn push(&mut self, shape: Shape, id: ReportId, body: &[u8]) -> usize {
        let (record_len, mut weight) = (shape.record_len, shape.overhead);
        if self.segments.last().is_none_or(|last| last.capacity() - last.len() < record_len) {
            let capacity = self.len.min(LARGEST_SEGMENT / record_len).max(1) * record_len;
            self.segments.push(Vec::with_capacity(capacity));
            weight += capacity + 64;
        }
        let segment = self.segments.last_mut().expect("one was just added");
        segment.extend_from_slice(&id.to_bytes());
        segment.extend_from_slice(body);
        self.len += 1;
        weight
    }
}
