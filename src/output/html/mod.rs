//! Results as one self-contained page.
//!
//! Values reach the page only as JSON, and its script only ever makes text nodes of them. Its
//! policy forbids every request, so nothing that it shows can leave the machine.

use std::io::{self, Write};

use serde_json::json;

use super::{Findings, json, table};

const PAGE: &str = include_str!("page.html");

pub fn write(out: &mut dyn Write, findings: &Findings) -> io::Result<()> {
    let epochs = findings.results.rows.chunk_by(|a, b| a.epoch == b.epoch);
    let totals: serde_json::Map<_, _> = epochs
        .map(|rows| (rows[0].epoch.to_string(), table::total(findings, rows).into()))
        .collect();
    let mut data = Vec::new();
    json::write_compact(&mut data, &json!({"result": json::document(findings), "totals": totals}))?;
    // In JSON a `<` can only be inside a string, where this means the same and cannot end the element.
    let data = String::from_utf8_lossy(&data).replace('<', "\\u003c");

    // The data goes in last, so that no value is taken for a placeholder.
    let page = PAGE
        .replace("/* style */", include_str!("page.css"))
        .replace("/* script */", include_str!("page.js"));
    out.write_all(page.replacen("/* data */", &data, 1).as_bytes())
}
