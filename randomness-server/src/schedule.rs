use std::iter::successors;
use std::sync::Arc;

use rand::CryptoRng;
use rayon::prelude::*;
use star_protocol::pin::{self, Node, Pin, Seed};
use star_protocol::voprf::{PublicKey, SecretKey};
use star_protocol::{Epoch, EpochLength};
use zeroize::Zeroizing;

use crate::tree::Tree;

/// The keys of a run of epochs, less those that have been erased.
#[derive(Clone)]
pub struct Schedule {
    pin: Pin,
    remaining: Option<Remaining>,
}

#[derive(Clone)]
struct Remaining {
    epoch: Epoch,
    /// Boxed, so that moving the schedule leaves no copy that erasure would miss.
    seed: Box<Seed>,
    /// The keys of `epoch` and the one after, which are all that a server is asked for.
    ready: [Arc<SecretKey>; 2],
    tree: Tree,
}

/// A schedule that is empty, too long, or too late.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
#[error("a schedule has 1 to {} epochs, and must end before the year 9997", Pin::MAX_EPOCHS)]
#[non_exhaustive]
pub struct ScheduleError;

impl Schedule {
    /// Draws a seed, and computes every epoch's public key for the pin.
    pub fn generate(
        epoch_length: EpochLength,
        first: Epoch,
        epochs: u32,
        rng: &mut (impl CryptoRng + ?Sized),
    ) -> Result<Self, ScheduleError> {
        let pin_with = |root| Pin::new(epoch_length, first, epochs, root).ok_or(ScheduleError);
        let outline = pin_with([0; 32])?;
        let mut bytes = Zeroizing::new([0; 32]);
        rng.fill_bytes(bytes.as_mut_slice());
        let remaining =
            Remaining::new(&outline, first, Seed::new(&bytes), &vec![[0; 32]; outline.depth()]);
        Ok(Self { pin: pin_with(remaining.tree.root())?, remaining: Some(remaining) })
    }

    /// The public commitment to the whole schedule, for the task file.
    pub fn pin(&self) -> Pin {
        self.pin
    }

    /// The first epoch whose key is not erased. `None` once all are.
    pub fn earliest(&self) -> Option<Epoch> {
        self.remaining.as_ref().map(|remaining| remaining.epoch)
    }

    /// `None` if the epoch is erased or outside the schedule.
    pub fn key(&self, epoch: Epoch) -> Option<Arc<SecretKey>> {
        let remaining = self.remaining.as_ref().filter(|_| self.pin.covers(epoch))?;
        let ready = remaining.ready.get(epoch.0.checked_sub(remaining.epoch.0)? as usize);
        ready.cloned().or_else(|| self.seed(epoch).map(|seed| Arc::new(seed.key())))
    }

    /// An epoch's public key, and its path to the pin's root.
    pub fn public_key(&self, epoch: Epoch) -> Option<(PublicKey, Vec<Node>)> {
        Some((*self.key(epoch)?.public_key(), self.path(epoch)?))
    }

    /// Forgets every key before this epoch.
    pub fn erase_before(&mut self, epoch: Epoch) {
        if self.earliest().is_some_and(|earliest| earliest < epoch) {
            match (self.seed(epoch), &mut self.remaining) {
                (Some(seed), Some(remaining)) => {
                    (remaining.epoch, remaining.ready, *remaining.seed) =
                        (epoch, ready(&seed), seed);
                }
                _ => self.remaining = None,
            }
        }
    }

    /// `None` unless the seed and the path lead to the pin's root.
    pub(crate) fn restore(pin: Pin, earliest: Option<(Epoch, Seed, Vec<Node>)>) -> Option<Self> {
        let Some((epoch, seed, path)) = earliest else {
            return Some(Self { pin, remaining: None });
        };
        if !pin.vouches_for(epoch, seed.key().public_key(), &path) {
            return None;
        }
        let remaining = Remaining::new(&pin, epoch, seed, &path);
        (remaining.tree.root() == pin.root()).then_some(Self { pin, remaining: Some(remaining) })
    }

    pub(crate) fn seed(&self, epoch: Epoch) -> Option<Seed> {
        let remaining = self.remaining.as_ref().filter(|_| self.pin.covers(epoch))?;
        let steps = epoch.0.checked_sub(remaining.epoch.0)?;
        Some((0..steps).fold(Seed::clone(&remaining.seed), |seed, _| seed.next()))
    }

    /// The epoch must have a key.
    pub(crate) fn path(&self, epoch: Epoch) -> Option<Vec<Node>> {
        Some(self.remaining.as_ref()?.tree.path((epoch.0 - self.pin.first().0) as usize))
    }
}

impl Remaining {
    fn new(pin: &Pin, epoch: Epoch, seed: Seed, path: &[Node]) -> Self {
        let epochs = epoch.0..pin.last().0 + 1;
        let mut seeds = Vec::with_capacity(epochs.len());
        seeds.extend(successors(Some(seed.clone()), |seed| Some(seed.next())).take(epochs.len()));
        let leaf = |(seed, epoch): (&Seed, u32)| {
            let key = crate::without_trace(|| *seed.key().public_key());
            pin::leaf(pin.epoch_length(), Epoch(epoch), &key)
        };
        let leaves = seeds.par_iter().zip(epochs).map(leaf).collect();
        Self {
            epoch,
            ready: ready(&seed),
            seed: Box::new(seed),
            tree: Tree::new((epoch.0 - pin.first().0) as usize, leaves, path),
        }
    }
}

fn ready(seed: &Seed) -> [Arc<SecretKey>; 2] {
    [seed.key(), seed.next().key()].map(Arc::new)
}

impl std::fmt::Debug for Schedule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut schedule = f.debug_struct("Schedule");
        schedule.field("pin", &self.pin).field("earliest", &self.earliest()).finish_non_exhaustive()
    }
}
