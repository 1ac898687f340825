use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;
use star_protocol::{CurveName, Scheme, Threshold};

use crate::args::{self, usage};
use crate::files::Output;
use crate::output::{self, Grid};
use crate::terminal::{self, grouped};

mod machine;
mod measure;
mod plot;

use machine::Machine;
use measure::{BAD_SHARES, Case, Figures};
use plot::Panel;

/// A case's reports are held in memory.
const LARGEST_CASE: u64 = 4 << 30;

#[derive(clap::Args)]
pub struct Args {
    /// The curves to compare
    #[arg(long, value_delimiter = ',', num_args = 1.., default_value = "ristretto255,secp256k1", value_parser = args::curve())]
    curves: Vec<CurveName>,
    /// The schemes to compare
    #[arg(long, value_delimiter = ',', num_args = 1.., default_value = "feldman,pedersen,adss", value_parser = args::scheme())]
    schemes: Vec<Scheme>,
    /// The thresholds to compare
    #[arg(long, value_name = "K", value_delimiter = ',', num_args = 1.., default_value = "10,50,200,1000", value_parser = args::threshold)]
    thresholds: Vec<Threshold>,
    /// The numbers of honest reports to aggregate
    #[arg(long, value_name = "N", value_delimiter = ',', num_args = 1.., default_value = "8000")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    reports: Vec<u32>,
    /// Threads for aggregation
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: u16,
    /// How to write the result [default: by the extension of --out, or else table]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Write the result to this file, and not to standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Also draw the result in this SVG file
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Json,
    Csv,
    Svg,
}

pub fn run(args: Args) -> Result<()> {
    let cases = cases(&args)?;
    crate::files::keep_apart(&[&args.out, &args.plot], &[])?;
    let out = Output::open(args.out.as_deref())?;
    let plot = args.plot.as_deref().map(|path| Output::open(Some(path))).transpose()?;
    let machine = Machine::detect(args.threads.into());
    let format =
        args.format.or_else(|| output::by_extension(args.out.as_deref()?)).unwrap_or(Format::Table);
    if matches!(format, Format::Csv | Format::Svg) {
        terminal::say(&machine);
    }
    if cfg!(debug_assertions) {
        terminal::warn("this is a debug build; measure with `cargo run --release`");
    }

    let pool = rayon::ThreadPoolBuilder::new().num_threads(args.threads.into()).build()?;
    let bar = terminal::progress("Measuring", Some(cases.len() as u64));
    let measured =
        bar.wrap_iter(cases.into_iter()).map(|case| pool.install(|| measure::measure(case)));
    let results: Vec<_> = measured.collect::<Result<_>>()?;
    drop(bar);

    plot.map(|plot| plot.finish(|out| write_svg(out, &results))).transpose()?;
    out.finish(|out| match format {
        Format::Table => write_table(out, &machine, &results),
        Format::Json => {
            output::write_json(out, &serde_json::json!({"machine": machine, "results": results}))
        }
        Format::Csv => write_csv(out, &results),
        Format::Svg => write_svg(out, &results),
    })
}

fn cases(args: &Args) -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for &reports in &args.reports {
        for (&curve, &scheme) in
            args.curves.iter().flat_map(|c| args.schemes.iter().map(move |s| (c, s)))
        {
            for &threshold in &args.thresholds {
                let commitment = scheme.commitment_len::<vss::Secp256k1>(threshold);
                if u64::from(reports) * (commitment as u64 + 200) > LARGEST_CASE {
                    let case = format!("{reports} {scheme} reports at threshold {threshold}");
                    return Err(usage(format!(
                        "{case} would take over 4 GiB; lower --reports or --thresholds"
                    )));
                }
                cases.push(Case { curve, scheme, threshold, reports });
            }
        }
    }
    Ok(cases)
}

fn write_table(out: &mut dyn Write, machine: &Machine, results: &[Figures]) -> io::Result<()> {
    let header = [
        "curve",
        "scheme",
        "k",
        "reports",
        "bytes",
        "client µs",
        "clean /s",
        "corrupted /s",
        "groups kept",
    ];
    let mut grid = Grid::new(2, header);
    for f in results {
        let sizes = [f.threshold as u64, f.reports.into(), f.report_bytes as u64];
        let speeds =
            [f.client_microseconds, f.clean_reports_per_second, f.corrupted_reports_per_second];
        let numbers =
            sizes.into_iter().chain(speeds.map(|speed| speed.round() as u64)).map(grouped);
        let kept = format!("{}/{}", f.corrupted_groups, f.clean_groups);
        grid.push([f.curve.into(), f.scheme.into()].into_iter().chain(numbers).chain([kept]));
    }
    writeln!(out, "{machine}\n")?;
    grid.write(out)?;
    writeln!(out, "\nclient: making one report of a 32-byte value, after the VOPRF.")?;
    writeln!(
        out,
        "clean, corrupted: reports aggregated a second, without and with {}% bad shares.",
        100.0 * BAD_SHARES
    )?;
    writeln!(out, "groups kept: revealed with the bad shares, of those revealed without.")
}

fn write_csv(out: &mut dyn Write, results: &[Figures]) -> io::Result<()> {
    writeln!(
        out,
        "curve,scheme,threshold,reports,report_bytes,client_microseconds,clean_reports_per_second,\
         corrupted_reports_per_second,clean_groups,corrupted_groups"
    )?;
    for f in results {
        write!(out, "{},{},{},{},{},", f.curve, f.scheme, f.threshold, f.reports, f.report_bytes)?;
        write!(
            out,
            "{},{},{},",
            f.client_microseconds, f.clean_reports_per_second, f.corrupted_reports_per_second
        )?;
        writeln!(out, "{},{}", f.clean_groups, f.corrupted_groups)?;
    }
    Ok(())
}

fn write_svg(out: &mut dyn Write, results: &[Figures]) -> io::Result<()> {
    let one_size = results.iter().all(|f| f.reports == results[0].reports);
    let name = |f: &Figures| match one_size {
        true => format!("{}, {}", f.scheme, f.curve),
        false => format!("{}, {}, {}", f.scheme, f.curve, f.reports),
    };
    let panel = |title: &str, y_label, y: fn(&Figures) -> f64| {
        let line = |line: &[Figures]| {
            let mut points: Vec<_> = line.iter().map(|f| (f.threshold as f64, y(f))).collect();
            points.sort_by(|a, b| a.0.total_cmp(&b.0));
            (name(&line[0]), points)
        };
        let lines = results.chunk_by(|a, b| name(a) == name(b)).map(line).collect();
        Panel { title: title.into(), x_label: "threshold", y_label, lines }
    };
    let svg = plot::svg(&[
        panel("Making a report", "microseconds", |f| f.client_microseconds),
        panel("Report size", "bytes", |f| f.report_bytes as f64),
        panel("Aggregation, clean", "reports a second", |f| f.clean_reports_per_second),
        panel("Aggregation, with bad shares", "reports a second", |f| {
            f.corrupted_reports_per_second
        }),
    ]);
    out.write_all(svg.map_err(|error| io::Error::other(error.to_string()))?.as_bytes())
}
