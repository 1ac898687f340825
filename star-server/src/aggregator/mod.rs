use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use rayon::prelude::*;
use star_protocol::{Epoch, Task, with_curve};

mod intake;
mod results;
mod reveal;
#[cfg(feature = "collector")]
mod stored;

pub use intake::Input;
use intake::Intake;
use results::Tally;
pub use results::{Ledger, Results, Row};
use reveal::Revealer;
#[cfg(feature = "collector")]
pub(crate) use stored::StoredEpoch;

/// Input is read in blocks of about this size, which stay in the second-level cache.
const BLOCK: usize = 128 << 10;

/// Takes in a task's reports, from any number of sources, and then reveals what it can.
///
/// It keeps each group's commitment once, and each report's id, share and ciphertext.
pub struct Aggregator {
    task: Task,
    epoch: Option<Epoch>,
    keep_aux: bool,
    progress: Arc<dyn Fn(u64) + Send + Sync>,
    intake: Intake,
}

impl Aggregator {
    /// An aggregator for every epoch, which discards auxiliary data.
    pub fn new(task: &Task) -> Self {
        let (task, progress) = (task.clone(), Arc::new(|_| {}));
        Self { task, epoch: None, keep_aux: false, progress, intake: Intake::default() }
    }

    /// Skips reports of other epochs. They are left out of the ledger too.
    pub fn only_epoch(self, epoch: Option<Epoch>) -> Self {
        Self { epoch, ..self }
    }

    /// Whether the last layer's rows hold their reports' auxiliary data.
    pub fn keep_aux(self, keep_aux: bool) -> Self {
        Self { keep_aux, ..self }
    }

    /// Calls `progress` with a number of reports whenever that many more have been read, and again
    /// as [`finish`](Self::finish) gets through them.
    pub fn on_progress(self, progress: impl Fn(u64) + Send + Sync + 'static) -> Self {
        Self { progress: Arc::new(progress), ..self }
    }

    /// Takes reports laid end to end. A torn tail counts as one malformed report.
    pub fn add(&mut self, reports: &[u8]) -> Input {
        let (block_len, next) = (self.block_len(), AtomicU64::new(0));
        let taken = self.take_in(reports.len().div_ceil(block_len), |take| {
            loop {
                let offset = next.fetch_add(block_len as u64, Relaxed);
                match reports.get(offset as usize..) {
                    None | Some([]) => return Ok::<_, std::convert::Infallible>(()),
                    Some(rest) => take(offset, &rest[..block_len.min(rest.len())]),
                }
            }
        });
        taken.unwrap_or_else(|never| match never {})
    }

    /// Like [`add`](Self::add), from a stream. After an error, none of the stream is counted.
    pub fn read(&mut self, stream: impl Read + Send) -> io::Result<Input> {
        let (block_len, shared) = (self.block_len(), Mutex::new((stream, Some(0))));
        self.take_in(usize::MAX, |take| {
            let mut block = vec![0; block_len];
            loop {
                let (offset, len) = {
                    let (stream, next) =
                        &mut *shared.lock().unwrap_or_else(PoisonError::into_inner);
                    let Some(offset) = next.take() else { return Ok(()) };
                    let len = fill(stream, &mut block)?;
                    *next = (len == block_len).then_some(offset + len as u64);
                    (offset, len)
                };
                take(offset, &block[..len]);
            }
        })
    }

    /// Like [`read`](Self::read), but every thread reads its own parts of a regular file.
    pub fn read_file(&mut self, path: &Path) -> io::Result<Input> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        // Where /dev/stdin is a duplicate and not a new opening, threads would share its position.
        if !metadata.is_file() || path.starts_with("/dev") {
            return self.read(file);
        }
        let (size, block_len, next) = (metadata.len(), self.block_len(), AtomicU64::new(0));
        self.take_in(
            usize::try_from(size.div_ceil(block_len as u64)).unwrap_or(usize::MAX),
            |take| {
                let (mut file, mut block) = (File::open(path)?, vec![0; block_len]);
                loop {
                    let offset = next.fetch_add(block_len as u64, Relaxed);
                    if offset >= size {
                        return Ok(());
                    }
                    let block = &mut block[..(size - offset).min(block_len as u64) as usize];
                    file.seek(SeekFrom::Start(offset))?;
                    file.read_exact(block)?;
                    take(offset, block);
                }
            },
        )
    }

    /// Recovers every group that can be, checks its reports, and counts.
    pub fn finish(self) -> Results {
        let mut groups: Vec<_> = self.intake.groups.into_iter().collect();
        // The largest first, so that no thread is left with one at the end.
        groups.sort_unstable_by_key(|(_, group)| std::cmp::Reverse(group.len()));
        let mut tally = with_curve!(self.task.spec().curve, C => {
            let revealer = Revealer::<C>::new(&self.task, self.keep_aux);
            let reveal = |mut tally, ((epoch, tag), group): (_, intake::Group)| {
                let reports = group.len() as u64;
                revealer.first_layer(epoch, &tag, group, &mut tally);
                (self.progress)(reports);
                tally
            };
            groups.into_iter().par_bridge().fold(Tally::default, reveal).reduce(Tally::default, Tally::merge)
        });
        tally.ledger(0).malformed += self.intake.malformed;
        tally.into_results(self.task.layout().layers())
    }

    fn block_len(&self) -> usize {
        BLOCK.next_multiple_of(self.task.layout().report_len())
    }

    /// Runs `worker` on each thread, up to one a block. It passes each block and its offset on.
    fn take_in<E: Send>(
        &mut self,
        blocks: usize,
        worker: impl Fn(&mut dyn FnMut(u64, &[u8])) -> Result<(), E> + Sync,
    ) -> Result<Input, E> {
        let run = |_| {
            let (mut intake, mut input) = (Intake::default(), Input::default());
            worker(&mut |offset, block| {
                let taken = intake.take(&self.task, self.epoch, offset, block);
                (self.progress)(taken.reports);
                input.merge(taken);
            })?;
            Ok((intake, input))
        };
        let threads = rayon::current_num_threads().min(blocks);
        let parts: Vec<_> = (0..threads).into_par_iter().map(run).collect::<Result<_, E>>()?;
        let mut total = Input::default();
        for (intake, input) in parts {
            self.intake.merge(intake);
            total.merge(input);
        }
        Ok(total)
    }
}

impl std::fmt::Debug for Aggregator {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Aggregator")
            .field("groups", &self.intake.groups.len())
            .finish_non_exhaustive()
    }
}

/// Reads until the block is full or the stream ends.
fn fill(stream: &mut impl Read, block: &mut [u8]) -> io::Result<usize> {
    let mut len = 0;
    while len < block.len() {
        match stream.read(&mut block[len..]) {
            Ok(0) => break,
            Ok(read) => len += read,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(len)
}
