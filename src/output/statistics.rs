//! Numeric auxiliary data, summarised within bounds so that no one client can move a mean far.

use serde::Serialize;
use star_server::Row;

/// Sums of any number of reports stay finite.
const LARGEST_BOUND: f64 = 1e18;

#[derive(Clone, Copy)]
pub struct Bounds(f64, f64);

#[derive(Serialize)]
pub struct Statistics {
    /// The numbers, clamped ones included.
    count: usize,
    /// Those that were outside the bounds, and count as the nearer bound.
    clamped: usize,
    /// Reports whose data is not a decimal number. They are in no other field.
    invalid: usize,
    sum: f64,
    mean: Option<f64>,
    p10: Option<f64>,
    median: Option<f64>,
    p90: Option<f64>,
}

impl Bounds {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let bound = |text: &str| {
            text.trim().parse().ok().filter(|bound: &f64| bound.abs() <= LARGEST_BOUND)
        };
        let bounds =
            text.split_once(':').and_then(|(low, high)| Some(Self(bound(low)?, bound(high)?)));
        bounds
            .filter(|Self(low, high)| low < high)
            .ok_or("write LOW:HIGH, such as 0:5000, with LOW below HIGH")
    }

    /// For each row, the statistics of the revealed last-layer rows at or under it.
    pub fn summarise(self, rows: &[Row]) -> Vec<Statistics> {
        let family = |(index, row): (usize, &Row)| {
            let descendants =
                rows[index + 1..].iter().take_while(|other| other.value.len() > row.value.len());
            self.statistics([row].into_iter().chain(descendants).flat_map(|row| &row.aux))
        };
        rows.iter().enumerate().map(family).collect()
    }

    fn statistics<'a>(self, data: impl Iterator<Item = &'a Vec<u8>>) -> Statistics {
        let (Self(low, high), mut numbers, mut clamped, mut invalid) = (self, Vec::new(), 0, 0);
        for bytes in data {
            match str::from_utf8(bytes)
                .ok()
                .and_then(|text| text.trim().parse().ok())
                .filter(|n: &f64| n.is_finite())
            {
                Some(number) => {
                    clamped += usize::from(!(low..=high).contains(&number));
                    numbers.push(number.clamp(low, high));
                }
                None => invalid += 1,
            }
        }
        // Sorted before summing too, so that rounding does not depend on the reports' order.
        numbers.sort_by(f64::total_cmp);
        let (count, sum) = (numbers.len(), numbers.iter().fold(0.0, |sum, number| sum + number));
        // By nearest rank.
        let [p10, median, p90] =
            [10, 50, 90].map(|p| numbers.get((p * count).div_ceil(100).checked_sub(1)?).copied());
        Statistics {
            count,
            clamped,
            invalid,
            sum,
            mean: (count > 0).then(|| sum / count as f64),
            p10,
            median,
            p90,
        }
    }
}

impl Statistics {
    pub const COLUMNS: [&str; 8] = [
        "aux_count",
        "aux_clamped",
        "aux_invalid",
        "aux_sum",
        "aux_mean",
        "aux_p10",
        "aux_median",
        "aux_p90",
    ];

    /// In the order of [`Self::COLUMNS`].
    pub fn cells(&self, show: fn(f64) -> String) -> impl Iterator<Item = String> {
        let numbers = [Some(self.sum), self.mean, self.p10, self.median, self.p90];
        let counts = [self.count, self.clamped, self.invalid].map(|count| count.to_string());
        counts.into_iter().chain(numbers.map(|number| number.map(show).unwrap_or_default()))
    }
}
