use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use star_server::{Location, Store};

use crate::{args, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// The SQLite store
    #[arg(long, value_name = "PATH", env = "STAR_STORE", hide_env_values = true, value_parser = args::store())]
    store: Location,
    /// The copy, which is itself a store. An existing file is never replaced
    file: PathBuf,
}

pub fn run(args: Args) -> Result<()> {
    let (mut store, name) = (Store::open(&args.store, None)?, args.file.display());
    if args.file.symlink_metadata().is_ok() {
        bail!("{name} already exists; choose another name");
    }
    let folder =
        args.file.parent().filter(|parent| parent != &Path::new("")).unwrap_or(Path::new("."));
    let cannot_write = || format!("cannot write {name}");
    let draft = tempfile::NamedTempFile::new_in(folder).with_context(cannot_write)?;
    store.back_up(draft.path())?;
    draft.as_file().sync_all().with_context(cannot_write)?;
    draft.persist_noclobber(&args.file).map_err(|error| error.error).with_context(cannot_write)?;
    terminal::say(format_args!("Wrote {name}. It is as sensitive as the store."));
    Ok(())
}
