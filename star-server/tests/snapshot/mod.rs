//! Results in a form that can be compared.

use star_server::{AggregateError, Aggregator, Ledger, Row};

#[derive(Debug, PartialEq)]
pub struct Snapshot {
    pub rows: Vec<Row>,
    /// For each row, the auxiliary data at or under it.
    pub aux: Vec<Vec<Vec<u8>>>,
    pub ledger: Vec<Ledger>,
}

pub fn finish(aggregator: Aggregator) -> Result<Snapshot, AggregateError> {
    let results = aggregator.finish()?;
    let rows: Vec<_> = results.rows().collect::<Result<_, _>>()?;
    let aux = rows.iter().map(|row| results.aux(row).collect()).collect::<Result<_, _>>()?;
    Ok(Snapshot { rows, aux, ledger: results.ledger().to_vec() })
}
