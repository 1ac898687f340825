use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::Result;
use randomness_server::Schedule;
use star_protocol::pin::Pin;
use star_protocol::{Epoch, EpochLength};
use star_service::rfc3339;

use crate::args::{self, usage};
use crate::{files, terminal};

pub const DEFAULT_EPOCHS: u32 = 4096;

#[derive(clap::Args)]
pub struct Args {
    /// Where to write the key. It is never overwritten
    file: PathBuf,
    /// How long each key is used
    #[arg(long, value_name = "TIME", default_value = "1d", value_parser = args::epoch_length)]
    epoch_length: EpochLength,
    /// How many epochs the schedule has
    #[arg(long, value_name = "N", default_value_t = DEFAULT_EPOCHS)]
    epochs: u32,
    /// Renew a schedule: start where this pin ends, with its epoch length
    #[arg(long, value_name = "PIN", conflicts_with = "epoch_length")]
    after: Option<Pin>,
}

pub fn run(args: Args) -> Result<()> {
    let length = args.after.map_or(args.epoch_length, |pin| pin.epoch_length());
    let now = length.epoch_at(SystemTime::now());
    let first = args.after.map_or(now, |pin| now.max(Epoch(pin.last().0 + 1)));
    let schedule = Schedule::generate(length, first, args.epochs, &mut rand::rng());
    let schedule = schedule.map_err(|error| usage(format!("--epochs: {error}")))?;
    schedule.create(&args.file)?;

    let pin = schedule.pin();
    let (from, until) = (rfc3339(length.start(first)), rfc3339(length.end(pin.last())));
    terminal::say(format_args!(
        "Wrote {}, with keys from {from} until {until}.",
        args.file.display()
    ));
    terminal::say(match args.after {
        None => {
            "Keep the file secret. Give this pin to the vendor, for `star init --randomness URL=PIN`:"
        }
        Some(_) => "Keep the file secret. Give this pin to the vendor, for the task's `renewals`:",
    });
    files::print(pin)
}
