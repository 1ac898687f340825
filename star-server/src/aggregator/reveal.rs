//! Opening a layer's groups, and then the groups inside each.

use std::cmp::Reverse;
use std::marker::PhantomData;

use rayon::prelude::*;
use star_protocol::report::TAG_LEN;
use star_protocol::{Epoch, Task, keys};
use vss::{Curve, Share};

use super::findings::Findings;
use super::groups::{Entry, Group, Groups, Key, Shape};
use super::judge::{self, Judge};
use super::ledger::Tally;
use super::spill::{Result, Runs};
use super::spilled::{self, Found, Spilled};
use super::{AggregateError, Ledger};

/// A file can name any number of epochs, so a tally hands on its sums before it has more.
const MOST_EPOCHS: usize = 256;

/// The groups around a group. The default is that of the first layer.
#[derive(Clone, Copy, Default)]
pub(super) struct Parent<'a> {
    pub(super) values: &'a [String],
    pub(super) padded: &'a [u8],
}

pub(super) struct Revealer<'a, C> {
    pub(super) task: &'a Task,
    pub(super) findings: &'a Findings,
    progress: &'a (dyn Fn(u64) + Sync),
    curve: PhantomData<C>,
}

impl<'a, C: Curve> Revealer<'a, C> {
    pub(super) fn new(
        task: &'a Task,
        findings: &'a Findings,
        progress: &'a (dyn Fn(u64) + Sync),
    ) -> Self {
        Self { task, findings, progress, curve: PhantomData }
    }

    /// Opens all the groups under one parent, those in memory and those in `runs`.
    pub(super) fn layer(&self, parent: Parent, groups: Groups, runs: Runs) -> Result<Tally> {
        let shape = groups.shape;
        if runs.is_empty() {
            let mut groups = Vec::from_iter(groups.map);
            // The largest first, so that no thread is left with one at the end.
            groups.sort_unstable_by_key(|(_, group)| Reverse(group.len));
            return self.side_by_side(parent, shape, groups.into_iter().map(Ok));
        }
        spilled::spill(groups, &runs)?;
        let budget = &self.findings.budget;
        let mut spilled = Spilled::new(budget, shape, &runs.into_extents())?;
        // Each thread holds one group at a time. A larger one has them all to itself.
        let heaviest = budget.groups() / rayon::current_num_threads();
        let mut tally = Tally::default();
        loop {
            let mut large = None;
            let small = std::iter::from_fn(|| match spilled.next(heaviest).transpose()? {
                Ok((key, Found::Small(group))) => Some(Ok((key, group))),
                Ok((key, Found::Large(group))) => large.replace((key, group)).and(None),
                Err(error) => Some(Err(error)),
            });
            // Reading stops at an error, since the runs are then out of step.
            let mut failed = false;
            let small =
                small.fuse().take_while(move |next| !std::mem::replace(&mut failed, next.is_err()));
            self.findings.book(self.side_by_side(parent, shape, small)?)?;
            let Some((key, group)) = large else { return Ok(tally) };
            self.check_commitment(&group.commitment)?;
            self.large_group(parent, shape, key, &group, &mut tally)?;
            self.findings.book(std::mem::take(&mut tally))?;
        }
    }

    pub(super) fn advance(&self, shape: Shape, reports: u64) {
        if shape.depth == 0 {
            (self.progress)(reports);
        }
    }

    fn side_by_side(
        &self,
        parent: Parent,
        shape: Shape,
        groups: impl Iterator<Item = Result<(Key, Group)>> + Send,
    ) -> Result<Tally> {
        let open = |mut tally: Tally, next: Result<(Key, Group)>| {
            let (key, mut group) = next?;
            self.check_commitment(&group.commitment)?;
            let (commitment, mut entries) = group.sorted(shape);
            let received = entries.len();
            entries.dedup_by(|a, b| a.id == b.id && a.body == b.body);
            tally.ledger(shape.depth).duplicate += (received - entries.len()) as u64;
            self.group(parent, key, commitment, entries, &mut tally)?;
            self.advance(shape, received as u64);
            if tally.epochs.len() > MOST_EPOCHS {
                self.findings.book(std::mem::take(&mut tally))?;
            }
            Ok(tally)
        };
        groups.par_bridge().try_fold(Tally::default, open).try_reduce(Tally::default, merge)
    }

    fn check_commitment(&self, commitment: &[u8]) -> Result<()> {
        let is_there = commitment.len() == self.task.layout().commitment_len();
        is_there.then_some(()).ok_or(AggregateError::Damaged("a commitment is missing"))
    }

    /// The entries are distinct and sorted.
    fn group(
        &self,
        parent: Parent,
        key @ (epoch, _): Key,
        commitment: &[u8],
        mut entries: Vec<Entry>,
        tally: &mut Tally,
    ) -> Result<()> {
        let (depth, hidden) = (parent.values.len(), entries.len() as u64);
        let pass =
            || entries.iter().map(|entry| judge::share::<C>(self.task, entry.id, entry.body));
        let mut judge = entries
            .chunk_by(|a, b| a.id == b.id)
            .nth(self.task.spec().threshold.get() - 1)
            .and_then(|_| Judge::recover(self.task, parent, key, commitment, pass));
        judge.iter_mut().for_each(|judge| judge.count(&mut entries));
        let Some((judge, (values, padded))) =
            judge.as_ref().and_then(|judge| Some((judge, judge.revealed()?)))
        else {
            tally.add(epoch, depth, Ledger { hidden, ..Ledger::default() });
            return Ok(());
        };
        tally.add(epoch, depth, judge.ledger);
        let row = self.findings.key(epoch, &values);
        if !judge.is_last() {
            tally.absorb(self.inner_layer(Parent { values: &values, padded }, epoch, entries)?);
        } else if self.findings.keep_aux {
            self.findings.add_aux(&row, entries.iter().map(|entry| &*entry.body))?;
        }
        self.findings.add_row(&row, judge.ledger.counted)
    }

    /// Groups the layers that a parent's counted reports held, where they lie, and opens each group.
    fn inner_layer(&self, parent: Parent, epoch: Epoch, layers: Vec<Entry>) -> Result<Tally> {
        // Tags are copied out as integers, so that sorting does not chase a pointer for each.
        let mut layers: Vec<_> =
            layers.into_iter().map(|layer| (tag_as_integers(layer.body), layer)).collect();
        // Stable, so each group stays sorted by id. Ids are distinct here.
        layers.par_sort_by_key(|&(tag, _)| tag);
        let groups: Vec<_> = layers.chunk_by_mut(|a, b| a.0 == b.0).collect();
        let open =
            |mut tally, layers| self.inner_group(parent, epoch, layers, &mut tally).map(|()| tally);
        groups.into_par_iter().try_fold(Tally::default, open).try_reduce(Tally::default, merge)
    }

    fn inner_group(
        &self,
        parent: Parent,
        epoch: Epoch,
        layers: &mut [([u128; 2], Entry)],
        tally: &mut Tally,
    ) -> Result<()> {
        let (layout, depth) = (self.task.layout(), parent.values.len());
        let tag = *layers[0].1.body.first_chunk().expect("a layer starts with its tag");
        let (mut commitment, mut entries) = (None::<&[u8]>, Vec::with_capacity(layers.len()));
        for (_, Entry { id, body }) in &mut *layers {
            let (sent, body) = body[TAG_LEN..].split_at_mut(layout.commitment_len());
            let matches = match commitment {
                Some(commitment) => commitment == sent,
                None => keys::matches_tag(self.task, epoch, depth, sent, &tag),
            };
            if matches && Share::<C>::from_bytes((*id).into(), &body[..layout.share_len()]).is_ok()
            {
                commitment.get_or_insert(sent);
                entries.push(Entry { id: *id, body });
            } else {
                tally.ledger(depth).malformed += 1;
            }
        }
        self.group(parent, (epoch, tag), commitment.unwrap_or_default(), entries, tally)
    }
}

fn merge(mut tally: Tally, other: Tally) -> Result<Tally> {
    tally.absorb(other);
    Ok(tally)
}

fn tag_as_integers(layer: &[u8]) -> [u128; 2] {
    let (halves, _) = layer.as_chunks();
    [u128::from_ne_bytes(halves[0]), u128::from_ne_bytes(halves[1])]
}
