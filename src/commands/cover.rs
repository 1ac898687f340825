use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Result, bail, ensure};
use rand::RngExt;
use rand::seq::SliceRandom;
use rayon::prelude::*;
use star_protocol::keys::{Coins, LayerKey};
use star_protocol::report::{Header, ReportId};
use star_protocol::{Epoch, Measurement};

use crate::args::{self, Trust, usage};
use crate::files::{self, Output, TaskPath};
use crate::terminal::{self, counted};
use crate::upload::Uploader;

/// About 4 GiB of keys.
const MOST_COEFFICIENTS: usize = 40_000_000;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    task: TaskPath,
    /// Write the reports to this file, and do not upload them
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Upload the reports, one a request [default]
    #[arg(long, conflicts_with = "out")]
    send: bool,
    /// The epoch to cover [default: the current one]
    #[arg(long, value_name = "E", value_parser = args::epoch)]
    epoch: Option<Epoch>,
    /// Cover the epoch that has just ended, whose real reports are now arriving
    #[arg(long, conflicts_with = "epoch")]
    previous: bool,
    #[command(flatten)]
    trust: Trust,
}

pub fn run(args: Args) -> Result<()> {
    let task = args.task.load()?;
    let (spec, rng) = (task.spec(), &mut rand::rng());
    let cover = spec
        .privacy
        .ok_or_else(|| usage("cover needs a task made with `star init --epsilon E --delta D`"))?
        .cover();
    let (threshold, now) = (spec.threshold.get(), spec.epoch_length.epoch_at(SystemTime::now()));
    let epoch = args.epoch.unwrap_or(Epoch(now.0.saturating_sub(args.previous.into())));
    if cover.centre() as usize * threshold * threshold > MOST_COEFFICIENTS {
        bail!(
            "cover for a threshold of {threshold} at this epsilon would take tens of millions of reports; lower the threshold"
        );
    }
    files::keep_apart(&[&args.out], &[args.task.path()])?;
    let mut out = Output::open(args.out.as_deref())?;
    if args.out.is_some() && out.is_terminal() {
        return Err(usage("reports are binary; give --out a file, or pipe the output"));
    }

    // Random coins give a group that is well-formed, that no client can join, and that nobody can open.
    let sizes: Vec<_> = (1..threshold)
        .flat_map(|size| std::iter::repeat_n(size, cover.sample(rng) as usize))
        .collect();
    let empty = Measurement::new(&task, &[""], b"")?;
    let prefix = empty.prefixes().next().expect("a task has a layer");
    let key = |_| {
        LayerKey::new(
            &task,
            epoch,
            prefix,
            &Coins::new(&task, [&rand::rng().random::<[u8; 64]>().into()]),
        )
    };
    let keys: Vec<_> = sizes.par_iter().map(key).collect();
    let mut reports: Vec<_> =
        keys.iter().zip(&sizes).flat_map(|(key, &size)| std::iter::repeat_n(key, size)).collect();
    reports.shuffle(rng);

    let seal = |key: &&LayerKey| {
        let header = Header { epoch, id: ReportId::random(&mut rand::rng()) };
        [&header.to_bytes(&task)[..], &key.seal(header, &key.share(header.id), key.opening(), &[])]
            .concat()
    };
    let runtime = tokio::runtime::Runtime::new()?;
    let transport = args.out.is_none().then(|| args.trust.transport(&task)).transpose()?;
    let mut uploader =
        transport.map(|transport| Uploader::new(transport, runtime.handle().clone(), 8, 1));
    for batch in reports.chunks(4096) {
        let bytes = batch.par_iter().map(seal).collect::<Vec<_>>().concat();
        match &mut uploader {
            Some(uploader) => ensure!(
                uploader.send(&task, &bytes)?.is_empty(),
                "the collector refused some reports; check that it has this task"
            ),
            None => out.write(|out| out.write_all(&bytes))?,
        }
    }
    out.commit()?;
    // The exact numbers are the noise, and must not reach the aggregator through a log.
    let expected = u64::from(cover.centre()) * (threshold * (threshold - 1) / 2) as u64;
    terminal::say(format_args!(
        "Covered epoch {epoch}. Such a run makes {} on average.",
        counted(expected, "report")
    ));
    Ok(())
}
