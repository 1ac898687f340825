use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use star_protocol::{Epoch, Task};
use star_server::{Aggregator, Input};

use crate::args::{self, Threads, usage};
use crate::files::{self, Output, TaskPath};
use crate::output::{self, Presentation};
use crate::terminal::{self, counted, grouped};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    task: TaskPath,
    /// Files of reports; `-` for standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Aggregate only this epoch [default: each epoch in the input]
    #[arg(long, value_name = "E", value_parser = args::epoch)]
    epoch: Option<Epoch>,
    #[command(flatten)]
    threads: Threads,
    #[command(flatten)]
    presentation: Presentation,
    /// Write each counted report's auxiliary data here: CSV for a .csv file, else JSON Lines
    #[arg(long, value_name = "FILE")]
    aux_out: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    let task = args.task.load()?;
    let read = [&args.files[..], &[args.task.path()]].concat();
    files::keep_apart(&[&args.presentation.out, &args.aux_out], &read)?;
    if args.aux_out.is_some() && task.spec().aux_bytes == 0 {
        return Err(usage(
            "--aux-out needs a task with auxiliary data; see `star init --aux-bytes`",
        ));
    }
    args.threads.apply()?;
    // Opened first, so that a bad path is found before the work and not after it.
    let out = args.presentation.open()?;
    let aux_out = args.aux_out.as_deref().map(Output::open_private).transpose()?;

    let size = |path: &PathBuf| path.metadata().ok().filter(|m| m.is_file()).map(|m| m.len());
    let bytes: Option<u64> = args.files.iter().map(size).sum();
    let bar =
        terminal::progress("Aggregating", bytes.map(|b| 2 * b / task.layout().report_len() as u64));
    let aggregator = Aggregator::new(&task).only_epoch(args.epoch).keep_aux(aux_out.is_some());
    let mut aggregator = aggregator.on_progress(move |reports| bar.inc(reports));
    let mut other_epochs = 0;
    for path in &args.files {
        let input = match files::is_dash(path) {
            true => aggregator.read(std::io::stdin()),
            false => aggregator.read_file(path),
        };
        let input = input.map_err(|error| anyhow!("cannot read {}: {error}", path.display()))?;
        review(&task, &args.task.path(), path, &input)?;
        other_epochs += input.other_epochs;
    }
    let results = aggregator.finish();
    if other_epochs > 0 {
        terminal::note(format_args!(
            "--epoch left out {} of other epochs",
            counted(other_epochs, "report")
        ));
    }

    if let (Some(out), Some(path)) = (aux_out, &args.aux_out) {
        output::write_aux(out, path, &task, &results)?;
    }
    args.presentation.write(out, &task, &results)
}

/// Damage costs only the reports that it touches, but a file with none of the task's is a mistake.
fn review(task: &Task, task_path: &Path, path: &Path, input: &Input) -> Result<()> {
    let name =
        if files::is_dash(path) { "standard input".into() } else { path.display().to_string() };
    if let Some((offset, error)) = input.first_foreign {
        if input.foreign == input.reports {
            bail!(
                "{name} holds no report of the task in {}. At byte {offset}, {error}; give the task \
                 that the reports were made with, or another file",
                task_path.display()
            );
        }
        terminal::warn(format_args!(
            "{name}: counted as malformed: {} of another task, or damaged. At byte {offset}, {error}",
            counted(input.foreign, "report")
        ));
    }
    if input.torn_bytes > 0 {
        terminal::warn(format_args!(
            "{name} ends {} into a report of {}; that torn tail counts as one malformed report",
            counted(input.torn_bytes as u64, "byte"),
            grouped(task.layout().report_len() as u64),
        ));
    }
    Ok(())
}
