use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::AddAssign;

use serde::Serialize;
use star_protocol::Epoch;

/// What an aggregation found.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Results {
    /// By epoch, then as a tree: each row before its children, siblings by falling count and then
    /// by value.
    pub rows: Vec<Row>,
    /// One entry for each layer.
    pub ledger: Vec<Ledger>,
    hidden: BTreeMap<Epoch, u64>,
}

impl Results {
    /// The part of the first layer's `hidden` that is in this epoch.
    pub fn hidden_in(&self, epoch: Epoch) -> u64 {
        self.hidden.get(&epoch).copied().unwrap_or(0)
    }
}

/// A prefix that at least the threshold of valid reports share.
#[derive(Clone, Eq, PartialEq)]
#[non_exhaustive]
pub struct Row {
    /// The reports' epoch.
    pub epoch: Epoch,
    /// One value for each layer down to this row's. Clients chose them, so treat them as untrusted.
    pub value: Vec<String>,
    /// The number of valid reports with distinct ids, its children's included.
    pub count: u64,
    /// In the last layer, if it was asked for: each counted report's auxiliary data, sorted.
    pub aux: Vec<Vec<u8>>,
}

impl std::fmt::Debug for Row {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut row = f.debug_struct("Row");
        row.field("epoch", &self.epoch).field("layers", &self.value.len());
        row.field("count", &self.count).finish_non_exhaustive()
    }
}

/// What became of the reports that reached one layer.
///
/// Each is booked once, under the first of these that fits: `malformed`, `duplicate` (an exact
/// copy), `hidden`, `bad_share`, `bad_ciphertext`, `wrong_value`, `duplicate` (same id), `counted`.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Ledger {
    /// The sum of the other fields, and the `counted` of the layer before.
    pub received: u64,
    /// Valid, in a revealed group.
    pub counted: u64,
    /// In a group that was not revealed.
    pub hidden: u64,
    /// An exact copy, or valid with the id of a bytewise smaller valid report.
    pub duplicate: u64,
    /// The share is not on the group's polynomial.
    pub bad_share: u64,
    /// The ciphertext does not open under the group's key.
    pub bad_ciphertext: u64,
    /// The plaintext is badly padded, is not UTF-8, or does not hash to the group's secret.
    pub wrong_value: u64,
    /// Not decodable, of another task, or with a commitment that does not match its tag.
    pub malformed: u64,
}

impl Ledger {
    /// The reports that were thrown out for any reason.
    pub fn evicted(&self) -> u64 {
        self.duplicate + self.bad_share + self.bad_ciphertext + self.wrong_value + self.malformed
    }
}

impl AddAssign for Ledger {
    fn add_assign(&mut self, other: Self) {
        self.received += other.received;
        self.counted += other.counted;
        self.hidden += other.hidden;
        self.duplicate += other.duplicate;
        self.bad_share += other.bad_share;
        self.bad_ciphertext += other.bad_ciphertext;
        self.wrong_value += other.wrong_value;
        self.malformed += other.malformed;
    }
}

/// Part of the results, in no particular order.
#[derive(Default)]
pub(super) struct Tally {
    pub(super) rows: Vec<Row>,
    ledger: Vec<Ledger>,
    hidden: BTreeMap<Epoch, u64>,
}

impl Tally {
    pub(super) fn hide(&mut self, epoch: Epoch, depth: usize, reports: u64) {
        self.ledger(depth).hidden += reports;
        if depth == 0 && reports > 0 {
            *self.hidden.entry(epoch).or_default() += reports;
        }
    }

    pub(super) fn ledger(&mut self, depth: usize) -> &mut Ledger {
        self.ledger.resize(self.ledger.len().max(depth + 1), Ledger::default());
        &mut self.ledger[depth]
    }

    pub(super) fn merge(mut self, other: Self) -> Self {
        self.absorb(other);
        self
    }

    pub(super) fn absorb(&mut self, mut other: Self) {
        self.rows.append(&mut other.rows);
        for (epoch, reports) in other.hidden {
            *self.hidden.entry(epoch).or_default() += reports;
        }
        for (depth, ledger) in other.ledger.into_iter().enumerate() {
            *self.ledger(depth) += ledger;
        }
    }

    pub(super) fn into_results(mut self, layers: usize) -> Results {
        self.ledger.resize(layers, Ledger::default());
        for ledger in &mut self.ledger {
            ledger.received = ledger.counted + ledger.hidden + ledger.evicted();
        }

        // Clients that chose their own coins can open one value under several tags.
        let mut sums = BTreeMap::<_, (u64, Vec<_>)>::new();
        for mut row in self.rows {
            let (count, aux) = sums.entry((row.epoch, row.value)).or_default();
            *count += row.count;
            aux.append(&mut row.aux);
        }
        // The map lists each row after its ancestors, so their ranks are on the stack.
        let mut ancestors = Vec::new();
        let mut ranked = Vec::with_capacity(sums.len());
        for (position, ((epoch, value), (count, mut aux))) in sums.into_iter().enumerate() {
            ancestors.truncate(value.len() - 1);
            ancestors.push((Reverse(count), position));
            aux.sort_unstable();
            ranked.push((ancestors.clone(), Row { epoch, value, count, aux }));
        }
        ranked
            .sort_unstable_by(|(a_rank, a), (b_rank, b)| (a.epoch, a_rank).cmp(&(b.epoch, b_rank)));
        Results {
            rows: ranked.into_iter().map(|(_, row)| row).collect(),
            ledger: self.ledger,
            hidden: self.hidden,
        }
    }
}
