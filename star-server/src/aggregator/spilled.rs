//! Groups on disk. A run holds groups in the order of their keys, each as
//!
//! ```text
//! epoch ‖ tag ‖ records (8 bytes) ‖ commitment's length (4) ‖ commitment ‖ sorted records
//! ```

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use star_protocol::Epoch;
use star_protocol::report::TAG_LEN;

use super::groups::{Group, Groups, Key, Shape};
use super::spill::{Budget, Extent, Merge, Reader, Result, Runs, Writer};

const HEADER_LEN: usize = 4 + TAG_LEN + 8 + 4;

/// The groups of several runs, in the order of their keys.
pub(super) struct Spilled {
    shape: Shape,
    readers: Vec<Reader>,
    /// Each unfinished run's next group: its key, the run, its records and its commitment's length.
    next: BinaryHeap<Reverse<(Key, usize, u64, usize)>>,
}

/// A group that is left on disk, as sorted runs of records.
pub(super) struct LargeGroup {
    pub(super) commitment: Box<[u8]>,
    pub(super) len: u64,
    pub(super) runs: Vec<Extent>,
}

pub(super) enum Found {
    Small(Group),
    Large(LargeGroup),
}

/// Adds the groups as one run.
pub(super) fn spill(groups: Groups, runs: &Runs) -> Result<()> {
    let (shape, mut sorted) = (groups.shape, Vec::from_iter(groups.map));
    sorted.sort_unstable_by_key(|group| group.0);
    let len = |group: &Group| HEADER_LEN + group.commitment.len() + group.len * shape.record_len;
    let merge = |extents: &[Extent], out: &mut Writer| {
        let mut spilled = Spilled::new(&runs.budget, shape, extents)?;
        while let Some((key, found)) = spilled.next(runs.budget.part() / 4)? {
            match found {
                Found::Small(group) => write(out, shape, key, group)?,
                Found::Large(group) => {
                    write_header(out, key, group.len, &group.commitment)?;
                    Merge::new(&runs.budget, &group.runs, shape.record_len)?.write(out)?;
                }
            }
        }
        Ok(())
    };
    runs.add(
        sorted.iter().map(|(_, group)| len(group) as u64).sum(),
        |out| sorted.into_iter().try_for_each(|(key, group)| write(out, shape, key, group)),
        merge,
    )
}

fn write(out: &mut Writer, shape: Shape, key: Key, mut group: Group) -> Result<()> {
    let (commitment, entries) = group.sorted(shape);
    write_header(out, key, entries.len() as u64, commitment)?;
    entries
        .iter()
        .try_for_each(|entry| out.put(&entry.id.to_bytes()).and_then(|()| out.put(entry.body)))
}

fn write_header(
    out: &mut Writer,
    (epoch, tag): Key,
    records: u64,
    commitment: &[u8],
) -> Result<()> {
    let commitment_len = (commitment.len() as u32).to_be_bytes();
    [&epoch.0.to_be_bytes()[..], &tag, &records.to_be_bytes(), &commitment_len, commitment]
        .into_iter()
        .try_for_each(|part| out.put(part))
}

impl Spilled {
    pub(super) fn new(budget: &Budget, shape: Shape, runs: &[Extent]) -> Result<Self> {
        let mut spilled = Self { shape, readers: budget.readers(runs), next: BinaryHeap::new() };
        (0..runs.len()).try_for_each(|run| spilled.advance(run))?;
        Ok(spilled)
    }

    /// The next group, which is read into memory if it weighs no more than `heaviest`.
    pub(super) fn next(&mut self, heaviest: usize) -> Result<Option<(Key, Found)>> {
        let Some(&Reverse((key, ..))) = self.next.peek() else { return Ok(None) };
        let (mut parts, mut commitment) = (Vec::new(), Box::<[u8]>::default());
        while let Some(&Reverse((next, run, records, commitment_len))) = self.next.peek()
            && next == key
        {
            self.next.pop();
            let copy = self.readers[run].take(commitment_len)?;
            if commitment.is_empty() {
                commitment = copy.into();
            }
            parts.push((run, records));
        }

        let (len, record_len) = (parts.iter().map(|part| part.1).sum(), self.shape.record_len);
        let found = if len <= (heaviest / self.shape.record_weight()) as u64 {
            let mut segments = Vec::with_capacity(parts.len());
            for &(run, records) in &parts {
                // In pieces, so that the reader's buffer does not grow and blocks can be reused.
                let piece = (8 << 10) / record_len + 1;
                for start in (0..records as usize).step_by(piece) {
                    let len = piece.min(records as usize - start) * record_len;
                    segments.push(self.readers[run].take(len)?.to_vec());
                }
            }
            Found::Small(Group { commitment, len: len as usize, segments })
        } else {
            let skip = |&(run, records): &(usize, u64)| {
                self.readers[run].skip(records * record_len as u64)
            };
            Found::Large(LargeGroup { commitment, len, runs: parts.iter().map(skip).collect() })
        };
        parts.iter().try_for_each(|&(run, _)| self.advance(run))?;
        Ok(Some((key, found)))
    }

    fn advance(&mut self, run: usize) -> Result<()> {
        if self.readers[run].is_empty() {
            return Ok(());
        }
        let mut header = self.readers[run].take(HEADER_LEN)?;
        let key = (Epoch(u32::from_be_bytes(super::field(&mut header))), super::field(&mut header));
        let records = u64::from_be_bytes(super::field(&mut header));
        let commitment_len = u32::from_be_bytes(super::field(&mut header)) as usize;
        self.next.push(Reverse((key, run, records, commitment_len)));
        Ok(())
    }
}
