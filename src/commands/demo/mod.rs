use std::path::PathBuf;
use std::time::{Instant, SystemTime};

use anyhow::{Context, Result, bail};
use randomness_server::{AddressLimit, Keyring, Schedule};
use star_client::Transport;
use star_protocol::{
    CurveName, EpochLength, Measurement, RandomnessSpec, Scheme, Task, TaskSpec, Threshold,
};
use star_server::{Aggregator, Collector, Location, Store};
use star_service::{Clock, Config, Server};
use tokio::runtime::Runtime;

use crate::args::{self, Layer, Threads, usage};
use crate::output::{Findings, Presentation};
use crate::simulation::{Behaviour, Clients, OverHttp};
use crate::terminal::{self, counted, grouped};
use crate::upload::Uploader;
use crate::{files, input};

mod population;
mod telemetry;

use population::Population;

/// The demo uploads many reports at once, to be quick. Real clients send one a request.
const UPLOAD_BYTES: usize = 512 << 10;
/// The aggregator holds all the reports.
const LARGEST_RUN: u64 = 8 << 30;

#[derive(clap::Args)]
pub struct Args {
    /// A table with one client a row; `-` for standard input [default: generated browser telemetry]
    input: Option<PathBuf>,
    /// The columns to report, most general first [default: the first column]
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = args::layer)]
    layers: Vec<Layer>,
    /// How many reports must share a value to reveal it
    #[arg(long, value_name = "K", default_value = "50", value_parser = args::threshold)]
    threshold: Threshold,
    /// The curve of shares and commitments
    #[arg(long, default_value = "ristretto255", value_parser = args::curve())]
    curve: CurveName,
    /// How shares are verified
    #[arg(long, default_value = "feldman", value_parser = args::scheme())]
    scheme: Scheme,
    #[command(flatten)]
    behaviour: Behaviour,
    #[command(flatten)]
    threads: Threads,
    #[command(flatten)]
    presentation: Presentation,
    #[command(flatten)]
    options: input::Options,
}

pub fn run(mut args: Args) -> Result<()> {
    files::keep_apart(&[&args.presentation.out], args.input.as_slice())?;
    args.threads.apply()?;
    let out = args.presentation.open()?;
    let population = match &args.input {
        Some(path) => Population::read(path, &args.layers, &args.options)?,
        None if args.options.any_given() => {
            return Err(usage("the input flags need an input file"));
        }
        None => {
            if args.behaviour.corrupt.is_empty() {
                args.behaviour.corrupt = telemetry::hostile_clients(args.scheme);
            }
            telemetry::generate(&args.layers, &mut args.behaviour.rng())?
        }
    };

    // Declared first, so that it outlives the runtime and the collector in it.
    let folder = tempfile::tempdir().context("cannot make a temporary folder; check TMPDIR")?;
    // The clock stands still, so that a run across midnight stays in one epoch.
    let (runtime, clock) = (Runtime::new()?, Clock::stopped_at(SystemTime::now()));
    let (servers, listener) = (vec![start_randomness_server(&runtime, &clock)?], listen(&runtime)?);
    let mut spec = TaskSpec::new(
        population.name(),
        args.threshold,
        population.layers(),
        servers,
        &mut rand::rng(),
    );
    (spec.curve, spec.scheme, spec.collector) = (args.curve, args.scheme, Some(listener.url()));
    let task = Task::new(spec).map_err(usage)?;
    let simulator = args.behaviour.simulator(&task)?;
    let bytes = population.clients().saturating_mul(task.layout().body_len() as u64);
    if bytes > LARGEST_RUN {
        let (clients, size) =
            (counted(population.clients(), "client"), indicatif::HumanBytes(bytes));
        bail!(
            "{clients} would take {size} of memory; check --count-column, or use `star simulate` and `star aggregate`"
        );
    }
    terminal::say(format_args!(
        "Randomness server on {}, collector on {}",
        task.spec().randomness[0].url,
        listener.url()
    ));
    let location = Location::new(folder.path().join("store"));
    let mut collector = Collector::new(Store::open_or_create(&location, &task)?);
    collector.clock = clock.clone();
    runtime.spawn(collector.serve(listener, std::future::pending()));

    let (start, report_len, transport) =
        (Instant::now(), task.layout().report_len(), Transport::new(&task)?);
    let mut uploader = Uploader::new(
        transport.clone(),
        runtime.handle().clone(),
        8,
        UPLOAD_BYTES.div_ceil(report_len),
    );
    let randomness = OverHttp { transport, runtime: runtime.handle().clone(), clock, epoch: None };
    let (mut aggregator, bar) =
        (Aggregator::new(&task), terminal::progress("Sending reports", None));
    let mut deliver = |reports: Vec<u8>| {
        bar.inc((reports.len() / report_len) as u64);
        // What the collector refuses is booked too, so that the ledger accounts for every client.
        Ok(aggregator.add(&uploader.send(&task, &reports)?).map(drop)?)
    };
    let mut clients =
        Clients::new(&task, simulator, args.behaviour.rng(), &randomness, &mut deliver);
    population
        .for_each(|values, count| clients.add(Measurement::new(&task, values, b"")?, count))?;
    let totals = clients.finish()?;
    drop(bar);
    terminal::say(format_args!(
        "Clients: {} and {} hostile, {} bytes each, in {:.1} s",
        counted(totals.honest, "honest report"),
        grouped(totals.all - totals.honest),
        grouped(report_len as u64),
        start.elapsed().as_secs_f64(),
    ));
    terminal::say(format_args!("Collector: {}", uploader.totals()));

    let (start, mut store) = (Instant::now(), Store::open(&location, Some(&task))?);
    store.epochs()?.iter().try_for_each(|status| store.read_into(status, &mut aggregator))?;
    let results = aggregator.finish()?;
    terminal::say(format_args!("Aggregator: {:.2} s", start.elapsed().as_secs_f64()));
    terminal::say("");
    let (provisional, top) = (Vec::new(), args.presentation.top());
    args.presentation.write(out, &Findings { task, results, provisional, bounds: None, top })
}

fn listen(runtime: &Runtime) -> Result<Server> {
    Ok(runtime.block_on(Server::bind(Config::new(([127, 0, 0, 1], 0).into())))?)
}

/// The server runs until the runtime is dropped.
fn start_randomness_server(runtime: &Runtime, clock: &Clock) -> Result<RandomnessSpec> {
    let today = EpochLength::DAY.epoch_at(clock.now());
    let schedule = Schedule::generate(EpochLength::DAY, today, 64, &mut rand::rng())?;
    let server = listen(runtime)?;
    let spec = RandomnessSpec::new(server.url(), schedule.pin());
    let keyring = Keyring::in_memory(schedule, clock.clone());
    runtime.spawn(randomness_server::serve(
        server,
        keyring,
        AddressLimit::default(),
        std::future::pending(),
    ));
    Ok(spec)
}
