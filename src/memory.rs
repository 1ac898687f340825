//! How much memory an aggregation may use, and where the rest goes.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::{args, terminal};

/// The program's code, its stacks and its small buffers.
const PROGRAM: usize = 12 << 20;
const EACH_THREAD: usize = 1 << 20;
/// What the aggregator gets even if the limit leaves less.
const LEAST: usize = 1 << 20;
/// If the system does not say what it has.
const FALLBACK: u64 = 2 << 30;

#[derive(clap::Args)]
pub struct Memory {
    /// Keep to this much memory, such as 1GiB, by spilling to disk [default: half of what the
    /// machine or its cgroup has]
    #[arg(long, value_name = "SIZE", env = "STAR_MEMORY", value_parser = args::size)]
    memory: Option<usize>,
    /// A folder on a disk, for spill files [default: $TMPDIR, or else /var/tmp]
    #[arg(long, value_name = "DIR", env = "STAR_SPILL_DIR")]
    spill_dir: Option<PathBuf>,
}

impl Memory {
    /// The aggregator's bytes, and its folder. The thread pool must be in place.
    pub fn resolve(&self) -> Result<(usize, PathBuf)> {
        let limit =
            self.memory.unwrap_or_else(|| (available() / 2).try_into().unwrap_or(usize::MAX));
        let fixed = PROGRAM + EACH_THREAD * rayon::current_num_threads();
        if limit < fixed + LEAST {
            terminal::warn(format_args!(
                "--memory is {}, but star needs about {} MiB with these threads, and will use that",
                terminal::counted(limit as u64, "byte"),
                (fixed + LEAST) >> 20
            ));
        }
        let folder = self.spill_dir.clone().unwrap_or_else(default_folder);
        // Found now, and not after an hour of reading. A run that asks for neither seldom spills.
        if self.memory.is_some() || self.spill_dir.is_some() {
            let name = folder.display();
            tempfile::tempfile_in(&folder).map_err(|error| {
                anyhow!("--spill-dir {name}: {error}; give a folder that you can write to")
            })?;
            if is_in_memory(&folder) {
                terminal::warn(format_args!(
                    "{name} is itself in memory, so spilling saves none; give --spill-dir a folder on a disk"
                ));
            }
        }
        Ok((limit.saturating_sub(fixed).max(LEAST), folder))
    }
}

fn is_in_memory(_folder: &Path) -> bool {
    cfg_select! {
        // The magic numbers of tmpfs and ramfs.
        target_os = "linux" => { rustix::fs::statfs(_folder).is_ok_and(|system| matches!(system.f_type as u32, 0x0102_1994 | 0x8584_58f6)) }
        _ => { false }
    }
}

/// /tmp is often itself in memory.
fn default_folder() -> PathBuf {
    let on_disk = Path::new("/var/tmp");
    if std::env::var_os("TMPDIR").is_none() && on_disk.is_dir() {
        on_disk.into()
    } else {
        std::env::temp_dir()
    }
}

fn available() -> u64 {
    let Ok(mut system) = System::new() else { return FALLBACK };
    system.refresh_memory();
    let own = sysinfo::get_current_pid().ok().and_then(|pid| {
        system.refresh_processes_specifics(
            ProcessesToUpdate::Some(&[pid]),
            false,
            ProcessRefreshKind::nothing(),
        );
        system.process(pid)?.cgroup_limits()
    });
    let cgroups = own.into_iter().chain(system.cgroup_limits()).map(|limits| limits.total_memory);
    cgroups.chain([system.total_memory()]).filter(|&bytes| bytes > 0).min().unwrap_or(FALLBACK)
}
