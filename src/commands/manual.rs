//! Shell completions and man pages, from the same definitions as `--help`.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::files::Output;
use crate::terminal;

#[derive(clap::Args)]
pub struct CompletionsArgs {
    /// The shell to complete in
    shell: clap_complete::Shell,
}

#[derive(clap::Args)]
pub struct ManArgs {
    /// Write a page for every command into this folder [default: print the main page]
    dir: Option<PathBuf>,
}

pub fn completions(args: CompletionsArgs, mut command: clap::Command) -> Result<()> {
    // The generator panics if a write fails, so it gets a buffer.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "star", &mut script);
    Output::open(None)?.finish(|out| out.write_all(&script))
}

pub fn man(args: ManArgs, command: clap::Command) -> Result<()> {
    let Some(dir) = args.dir else {
        return Output::open(None)?.finish(|out| clap_mangen::Man::new(command).render(out));
    };
    let written =
        std::fs::create_dir_all(&dir).and_then(|()| clap_mangen::generate_to(command, &dir));
    written.with_context(|| format!("cannot write to {}", dir.display()))?;
    terminal::say(format_args!("Wrote the man pages to {}.", dir.display()));
    Ok(())
}
