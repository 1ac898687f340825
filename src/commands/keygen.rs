use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::Result;
use randomness_server::Schedule;
use star_protocol::pin::Pin;
use star_protocol::token::Form;
use star_protocol::{Epoch, EpochLength};
use star_server::GatewayKey;
use star_service::{KeyFile, rfc3339};
use token_server::TrialLogin;

use crate::args::{self, usage};
use crate::{directory, files, terminal};

pub const DEFAULT_EPOCHS: u32 = 4096;

#[derive(clap::Args)]
pub struct Args {
    /// Where to write the key. It is never overwritten
    file: PathBuf,
    /// What the key is for
    #[arg(long = "for", value_enum, value_name = "USE", default_value_t)]
    kind: Kind,
    /// For tokens: how epochs' keys are derived [default: nr-hashed]
    #[arg(long, value_parser = args::one_of(Form::ALL, Form::name))]
    form: Option<Form>,
    /// How long each key is used [default: 1d]
    #[arg(long, value_name = "TIME", value_parser = args::epoch_length)]
    epoch_length: Option<EpochLength>,
    /// How many epochs the schedule has [default: 4096]
    #[arg(long, value_name = "N")]
    epochs: Option<u32>,
    /// Renew a schedule: start where this pin ends, with its epoch length
    #[arg(long, value_name = "PIN", conflicts_with = "epoch_length")]
    after: Option<Pin>,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Kind {
    /// A randomness server's schedule
    #[default]
    Randomness,
    /// A token server's master key
    Tokens,
    /// A collector's key for Oblivious HTTP
    Gateway,
    /// A stand-in for a login provider
    TrialLogin,
    /// A device's key for deniable logins
    Device,
    /// An auditor of a key directory
    Auditor,
}

pub fn run(args: Args) -> Result<()> {
    let has_schedule = args.epoch_length.is_some() || args.epochs.is_some() || args.after.is_some();
    if (has_schedule && args.kind != Kind::Randomness)
        || (args.form.is_some() && args.kind != Kind::Tokens)
    {
        return Err(usage("only a randomness key has epochs, and only a token key has --form"));
    }
    let wrote = |next: &str| {
        terminal::say(format_args!("Wrote {}. Keep it secret. {next}", args.file.display()))
    };
    match args.kind {
        Kind::Randomness => schedule(&args),
        Kind::Tokens => {
            let key = token_server::Key::generate(args.form.unwrap_or(Form::Hashed));
            key.create(&args.file)?;
            wrote(&format!("For deniable logins, the task's `login_key` is {}.", key.login_key()));
            terminal::say(
                "This is its pin, for `star init --token-server` or `--randomness-tokens`:",
            );
            files::print(key.issuer().pin())
        }
        Kind::Gateway => {
            let key = GatewayKey::generate();
            key.create(&args.file)?;
            wrote("This is the task's `gateway_key`:");
            files::print(key.config())
        }
        Kind::Device => {
            let key = KeyFile::generate(directory::DEVICE);
            key.create(&args.file)?;
            wrote("This is its public key, for `star directory enrol`:");
            files::print(star_protocol::login::Secret::derive(key.seed()).public_key())
        }
        Kind::Auditor => {
            let key = KeyFile::generate(directory::AUDITOR);
            key.create(&args.file)?;
            wrote("This is its public key, for `star directory init --auditor`:");
            files::print(key_directory::SigningKey::from_seed(key.seed()).public_key())
        }
        Kind::TrialLogin => {
            TrialLogin::generate().create(&args.file)?;
            wrote("It is for `star login` and --trial-login.");
            Ok(())
        }
    }
}

fn schedule(args: &Args) -> Result<()> {
    let length =
        args.after.map_or(args.epoch_length.unwrap_or(EpochLength::DAY), |pin| pin.epoch_length());
    let now = length.epoch_at(SystemTime::now());
    let first = args.after.map_or(now, |pin| now.max(Epoch(pin.last().0 + 1)));
    let schedule =
        Schedule::generate(length, first, args.epochs.unwrap_or(DEFAULT_EPOCHS), &mut rand::rng());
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
