//! Plaintext counts of a pilot sample, and what a threshold would reveal of it.

use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

/// Up to this many layers every order is considered. Past it, each next layer is chosen greedily.
pub const EXHAUSTIVE_LAYERS: usize = 8;

/// Its memory grows with the distinct measurements, not with the rows.
pub struct Pilot {
    /// For each column, a number for each distinct value.
    numbers: Vec<HashMap<String, u32>>,
    clients: HashMap<Vec<u32>, u64>,
}

impl Pilot {
    pub fn new(columns: usize) -> Self {
        Self { numbers: vec![HashMap::new(); columns], clients: HashMap::new() }
    }

    pub fn add(&mut self, values: &[&str], count: u64) {
        if count == 0 {
            return;
        }
        let number = |(value, numbers): (&&str, &mut HashMap<String, u32>)| {
            let next = numbers.len() as u32;
            *numbers.entry(value.nfc().collect()).or_insert(next)
        };
        *self
            .clients
            .entry(values.iter().zip(&mut self.numbers).map(number).collect())
            .or_default() += count;
    }

    pub fn clients(&self) -> u64 {
        self.clients.values().sum()
    }

    /// The width that a column's longest value needs.
    pub fn width(&self, column: usize) -> usize {
        self.numbers[column].keys().map(String::len).max().unwrap_or(0).max(1)
    }

    /// The size of each group of clients who agree in these columns.
    pub fn group_sizes(&self, columns: &[usize]) -> Vec<u64> {
        let mut groups = HashMap::<Vec<u32>, u64>::new();
        for (values, count) in &self.clients {
            *groups.entry(columns.iter().map(|&column| values[column]).collect()).or_default() +=
                count;
        }
        groups.into_values().collect()
    }

    /// The order of the columns that counts the most reports, summed over its layers. Of equally
    /// good orders, the one nearest to the given one.
    pub fn best_order(&self, threshold: usize) -> Vec<usize> {
        // What a prefix reveals depends on its set of columns, not on their order. So the best order
        // of a set is the best order of one of its subsets, and then one more column.
        let columns = self.numbers.len();
        let mut orders = vec![(0, Vec::new())];
        for _ in 0..columns {
            let mut extended: Vec<(u64, Vec<usize>)> = Vec::new();
            let mut seen = std::collections::HashSet::new();
            for (score, order) in &orders {
                for next in (0..columns).filter(|column| !order.contains(column)) {
                    let order = [order.as_slice(), &[next]].concat();
                    if seen.insert(order.iter().map(|column| 1u32 << column).sum::<u32>()) {
                        extended.push((
                            score + revealed(&self.group_sizes(&order), threshold).reports,
                            order,
                        ));
                    }
                }
            }
            extended.sort_by(|a, b| b.0.cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
            extended.truncate(if columns <= EXHAUSTIVE_LAYERS { usize::MAX } else { 1 });
            orders = extended;
        }
        orders.swap_remove(0).1
    }
}

#[derive(Clone, Copy, serde::Serialize)]
pub struct Revealed {
    pub groups: u64,
    pub reports: u64,
}

pub fn revealed(group_sizes: &[u64], threshold: usize) -> Revealed {
    let large = || group_sizes.iter().filter(|&&size| size >= threshold as u64);
    Revealed { groups: large().count() as u64, reports: large().sum() }
}
