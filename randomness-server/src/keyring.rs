//! Which keys a running server holds at each moment, and when it erases them.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};
use std::time::{Duration, SystemTime};

use star_protocol::http::{EpochInfo, Refusal};
use star_protocol::pin::Pin;
use star_protocol::voprf::SecretKey;
use star_protocol::{Epoch, EpochLength};
use star_service::{Clock, Problem, rfc3339};

use crate::{KeyFileError, Schedule};

/// A server's schedules, their files, and its clock.
#[derive(Debug)]
pub struct Keyring {
    clock: Clock,
    epoch_length: EpochLength,
    /// In order, and not overlapping.
    slots: Vec<Slot>,
}

#[derive(Debug)]
struct Slot {
    pin: Pin,
    schedule: RwLock<Schedule>,
    path: Option<PathBuf>,
    /// The file still holds a seed that memory has erased.
    stale: AtomicBool,
}

/// Why a server cannot start, or must stop.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum KeyringError {
    /// A key file cannot be read or rewritten.
    #[error(transparent)]
    File(#[from] KeyFileError),
    /// Replacing the file would leave its seed under another name.
    #[error("{} has another hard link, which would keep erased keys; remove that link", .0.display())]
    Linked(PathBuf),
    /// The key files are not one schedule and its renewals.
    #[error(
        "the key files must have one epoch length and must not overlap; renew with `star keygen --after PIN`"
    )]
    Inconsistent,
    /// Erasing cannot be undone, so a clock that may be wrong is not obeyed.
    #[error(
        "the clock says {now}, but the earliest key was due to be erased at {due}; nothing was \
         erased. Correct the clock or, if it is right, start once with --allow-clock-jump"
    )]
    ClockJump {
        /// What the clock says.
        now: String,
        /// When the earliest key should have gone.
        due: String,
    },
    /// Every key is erased.
    #[error(
        "the schedule ended at {0}; make another with `star keygen`, and add its pin to the task's `renewals`"
    )]
    Ended(String),
    /// The worker threads could not start.
    #[error("cannot start threads: {0}")]
    Threads(std::io::Error),
}

impl Keyring {
    /// Loads a key file and any renewals, and erases what is overdue.
    ///
    /// Unless `allow_clock_jump` is set, a key that is overdue by more than two epochs and more
    /// than an hour is taken as a sign of a wrong clock.
    pub fn open(
        paths: &[PathBuf],
        clock: Clock,
        allow_clock_jump: bool,
    ) -> Result<Self, KeyringError> {
        let mut slots = Vec::new();
        for path in paths {
            let schedule = Schedule::load(path)?;
            #[cfg(unix)]
            if path.metadata().is_ok_and(|file| std::os::unix::fs::MetadataExt::nlink(&file) > 1) {
                return Err(KeyringError::Linked(path.clone()));
            }
            // Replacing a symbolic link would leave the seed in the file that it points to.
            slots.push(Slot::new(
                schedule,
                Some(path.canonicalize().unwrap_or_else(|_| path.clone())),
            ));
        }
        slots.sort_by_key(|slot| slot.pin.first());
        let epoch_length = slots.first().ok_or(KeyringError::Inconsistent)?.pin.epoch_length();
        let follows = |[a, b]: &[Slot; 2]| {
            a.pin.last() < b.pin.first() && b.pin.epoch_length() == epoch_length
        };
        if !slots.array_windows().all(follows) {
            return Err(KeyringError::Inconsistent);
        }
        let keyring = Self { clock, epoch_length, slots };
        let now = keyring.clock.now();
        if !allow_clock_jump {
            keyring.check_clock(now)?;
        }
        // Every file is written now, so that one that cannot be is found before it matters.
        crate::without_trace(|| keyring.erase(now))?;
        keyring.check_not_ended()?;
        Ok(keyring)
    }

    /// A keyring with no file, for trials.
    pub fn in_memory(schedule: Schedule, clock: Clock) -> Self {
        Self {
            clock,
            epoch_length: schedule.pin().epoch_length(),
            slots: vec![Slot::new(schedule, None)],
        }
    }

    /// Erases the keys that are due. After a file error, the next call tries the file again.
    pub(crate) fn tick(&self) -> Result<(), KeyringError> {
        let now = self.clock.now();
        self.check_clock(now)?;
        crate::without_trace(|| self.erase(now))?;
        self.check_not_ended()
    }

    /// The time left in the schedules, and whether it is little enough to warn of.
    pub(crate) fn time_left(&self) -> (Duration, bool) {
        let (last, length) = (self.last_pin(), self.epoch_length);
        let left = length.end(last.last()).duration_since(self.clock.now()).unwrap_or_default();
        // Clients must be shipped a renewal before the end, which takes months.
        let quarter = length.duration() * (last.last().0 - last.first().0 + 1) / 4;
        (left, left < quarter.min(Duration::from_secs(180 * 86_400)))
    }

    pub(crate) fn current_epoch(&self) -> Epoch {
        self.epoch_length.epoch_at(self.clock.now())
    }

    pub(crate) fn describe_current(&self) -> Result<EpochInfo, Problem> {
        let epoch = self.current_epoch();
        let found = self.schedule_for(epoch)?.public_key(epoch);
        let (key, path) = found.ok_or_else(|| self.no_key())?;
        Ok(EpochInfo::new(epoch, rfc3339(self.epoch_length.end(epoch)), &key.to_bytes(), &path))
    }

    /// The key of an epoch that has started and whose grace has not ended.
    pub(crate) fn key(&self, epoch: Epoch) -> Result<Arc<SecretKey>, Problem> {
        self.schedule_for(epoch)?.key(epoch).ok_or_else(|| self.no_key())
    }

    fn schedule_for(&self, epoch: Epoch) -> Result<RwLockReadGuard<'_, Schedule>, Problem> {
        let now = self.clock.now();
        // The timer will stop the server; until then, a wrong clock must not open future keys.
        self.check_clock(now).map_err(|_| self.no_key())?;
        let current = self.epoch_length.epoch_at(now);
        let refuse =
            |refusal| Err(Problem::new(refusal, format!("the current epoch is {current}")));
        if epoch > current {
            return refuse(Refusal::EpochNotStarted);
        }
        if epoch < self.earliest_live(now) {
            return refuse(Refusal::EpochErased);
        }
        self.slots
            .iter()
            .find(|slot| slot.pin.covers(epoch))
            .map(Slot::read)
            .ok_or_else(|| self.no_key())
    }

    fn no_key(&self) -> Problem {
        let detail = "the server's clock is outside its key schedule; tell its operator";
        Problem::new(Refusal::NoKey, detail).retry_after(self.epoch_length.grace())
    }

    fn earliest_live(&self, now: SystemTime) -> Epoch {
        self.epoch_length.epoch_at(now.checked_sub(self.epoch_length.grace()).unwrap_or(now))
    }

    fn earliest_held(&self) -> Option<Epoch> {
        self.slots.iter().find_map(|slot| slot.read().earliest())
    }

    fn last_pin(&self) -> Pin {
        self.slots[self.slots.len() - 1].pin
    }

    fn check_clock(&self, now: SystemTime) -> Result<(), KeyringError> {
        let Some(earliest) = self.earliest_held() else { return Ok(()) };
        let due = self.epoch_length.end(earliest) + self.epoch_length.grace();
        if now > due + (2 * self.epoch_length.duration()).max(Duration::from_secs(3600)) {
            return Err(KeyringError::ClockJump { now: rfc3339(now), due: rfc3339(due) });
        }
        Ok(())
    }

    fn check_not_ended(&self) -> Result<(), KeyringError> {
        let ended = || KeyringError::Ended(rfc3339(self.epoch_length.end(self.last_pin().last())));
        self.earliest_held().map(drop).ok_or_else(ended)
    }

    fn erase(&self, now: SystemTime) -> Result<(), KeyFileError> {
        let live = self.earliest_live(now);
        for slot in &self.slots {
            if slot.read().earliest().is_some_and(|earliest| earliest < live) {
                slot.schedule.write().unwrap_or_else(PoisonError::into_inner).erase_before(live);
                slot.stale.store(true, Relaxed);
                tracing::info!(before_epoch = live.0, "erased keys");
            }
        }
        for slot in self.slots.iter().filter(|slot| slot.stale.load(Relaxed)) {
            slot.path.iter().try_for_each(|path| slot.read().replace(path))?;
            slot.stale.store(false, Relaxed);
        }
        Ok(())
    }
}

impl Slot {
    fn new(schedule: Schedule, path: Option<PathBuf>) -> Self {
        Self {
            pin: schedule.pin(),
            schedule: RwLock::new(schedule),
            path,
            stale: AtomicBool::new(true),
        }
    }

    fn read(&self) -> RwLockReadGuard<'_, Schedule> {
        self.schedule.read().unwrap_or_else(PoisonError::into_inner)
    }
}
