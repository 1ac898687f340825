//! Opening a group that is too large for memory: recovery in passes, then validation in one more.

use std::cell::Cell;

use star_protocol::report::{Header, Report, ReportId};
use vss::Curve;

use super::groups::{Entry, Groups, ID_LEN, Key, Shape};
use super::judge::{self, Judge};
use super::ledger::Tally;
use super::reveal::{Parent, Revealer};
use super::spill::{Merge, Result, Runs};
use super::spilled::{self, LargeGroup};
use super::{Ledger, field};

/// Enough to keep many threads busy.
const LARGEST_BLOCK: usize = 8 << 20;

/// A group's records in order, a block at a time, without exact copies.
struct Blocks {
    merge: Merge,
    block_len: usize,
    previous: Vec<u8>,
    copies: u64,
}

impl Blocks {
    /// Leaves the block empty at the end.
    fn read(&mut self, block: &mut Vec<u8>) -> Result<()> {
        block.clear();
        block.reserve_exact(self.block_len);
        while block.len() < self.block_len
            && let Some(record) = self.merge.next()?
        {
            if block.ends_with(record) || (block.is_empty() && self.previous == record) {
                self.copies += 1;
            } else {
                block.extend_from_slice(record);
            }
            if block.len() == self.block_len {
                record.clone_into(&mut self.previous);
            }
        }
        Ok(())
    }
}

impl<C: Curve> Revealer<'_, C> {
    pub(super) fn large_group(
        &self,
        parent: Parent,
        shape: Shape,
        key @ (epoch, _): Key,
        group: &LargeGroup,
        tally: &mut Tally,
    ) -> Result<()> {
        let (task, budget) = (self.task, &self.findings.budget);
        let mut judge = self.recover(parent, shape, key, group)?;
        let block_len = (budget.part() / 2).min(LARGEST_BLOCK).next_multiple_of(shape.record_len);
        let merge = Merge::new(budget, &group.runs, shape.record_len)?;
        let mut blocks = Blocks { merge, block_len, previous: Vec::new(), copies: 0 };
        let mut inner = (shape.depth + 1 < task.layout().layers())
            .then(|| (Groups::new(Shape::new(task, shape.depth + 1)), Runs::new(budget), 0));
        // Auxiliary data waits here while fewer than the threshold have been counted.
        let mut waiting = Vec::new();

        let mut take = |block: &mut [u8]| {
            let Some(judge) = &mut judge else { return Ok(()) };
            let mut entries: Vec<_> =
                block.chunks_exact_mut(shape.record_len).map(Entry::new).collect();
            judge.count(&mut entries);
            if let Some((groups, runs, malformed)) = &mut inner {
                for Entry { id, body } in entries {
                    let (tag, rest) =
                        body.split_first_chunk().expect("a layer starts with its tag");
                    let (commitment, body) = rest.split_at(task.layout().commitment_len());
                    let layer = Report { header: Header { epoch, id }, tag, commitment, body };
                    *malformed += u64::from(groups.insert(task, &layer).is_err());
                    if groups.weight > budget.groups() {
                        spilled::spill(groups.take(), runs)?;
                    }
                }
            } else if self.findings.keep_aux {
                let fields = entries.iter().map(|entry| &*entry.body);
                let Some((values, _)) = judge.revealed() else {
                    waiting.extend(fields.map(<[u8]>::to_vec));
                    return Ok(());
                };
                let earlier = std::mem::take(&mut waiting);
                let fields = earlier.iter().map(Vec::as_slice).chain(fields);
                self.findings.add_aux(&self.findings.key(epoch, &values), fields)?;
            }
            Result::Ok(())
        };
        let (mut block, mut next) = (Vec::new(), Vec::new());
        blocks.read(&mut block)?;
        while !block.is_empty() {
            let (taken, read) = rayon::join(|| take(&mut block), || blocks.read(&mut next));
            taken.and(read)?;
            self.advance(shape, (block.len() / shape.record_len) as u64);
            std::mem::swap(&mut block, &mut next);
        }
        let copies = blocks.copies;
        drop((blocks, block, next));
        self.advance(shape, copies);
        tally.ledger(shape.depth).duplicate += copies;

        let Some((judge, (values, padded))) =
            judge.as_ref().and_then(|judge| Some((judge, judge.revealed()?)))
        else {
            tally.add(
                epoch,
                shape.depth,
                Ledger { hidden: group.len - copies, ..Ledger::default() },
            );
            return Ok(());
        };
        tally.add(epoch, shape.depth, judge.ledger);
        if let Some((groups, runs, malformed)) = inner {
            tally.ledger(shape.depth + 1).malformed += malformed;
            tally.absorb(self.layer(Parent { values: &values, padded }, groups, runs)?);
        }
        self.findings.add_row(&self.findings.key(epoch, &values), judge.ledger.counted)
    }

    fn recover<'a>(
        &'a self,
        parent: Parent<'a>,
        shape: Shape,
        key: Key,
        group: &LargeGroup,
    ) -> Result<Option<Judge<'a, C>>> {
        // A pass cannot fail, so one that would ends early, and its outcome is thrown away.
        let failure = &Cell::new(None);
        let pass = || {
            let merge = Merge::new(&self.findings.budget, &group.runs, shape.record_len);
            let mut merge = merge.map_err(|error| failure.set(Some(error))).ok();
            let shares = std::iter::from_fn(move || {
                let mut record =
                    merge.as_mut()?.next().map_err(|error| failure.set(Some(error))).ok()??;
                let id = ReportId::from_bytes(field::<ID_LEN>(&mut record)).ok()?;
                Some(judge::share::<C>(self.task, id, record))
            });
            shares.fuse()
        };
        let judge = Judge::recover(self.task, parent, key, &group.commitment, pass);
        failure.take().map_or(Ok(judge), Err)
    }
}
