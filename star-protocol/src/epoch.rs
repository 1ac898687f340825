use std::fmt;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

/// The last second of the year 9996, so that every epoch's end and window is a printable date.
const LATEST_START: u64 = 253_307_692_799;

/// Unix time divided by the epoch length. Reports combine only within one epoch.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(transparent)]
pub struct Epoch(pub u32);

impl Epoch {
    pub(crate) fn to_bytes(self) -> [u8; 4] {
        self.0.to_be_bytes()
    }
}

impl fmt::Display for Epoch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// How long each epoch lasts: whole seconds, from one second to 366 days.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct EpochLength(u32);

impl EpochLength {
    /// One day.
    pub const DAY: Self = Self(86_400);
    /// The longest epoch, in seconds.
    pub const MAX_SECONDS: u32 = 366 * 86_400;

    /// `None` if out of range.
    pub fn from_seconds(seconds: u64) -> Option<Self> {
        (1..=Self::MAX_SECONDS.into()).contains(&seconds).then_some(Self(seconds as u32))
    }

    /// The length in seconds.
    pub fn seconds(self) -> u32 {
        self.0
    }

    /// The length.
    pub fn duration(self) -> Duration {
        Duration::from_secs(self.0.into())
    }

    /// How long past an epoch's end its key still answers, so that requests under way can finish.
    ///
    /// It is fixed by the length, so that clients know when the key is gone without asking.
    pub fn grace(self) -> Duration {
        Duration::from_secs((self.0 / 10).clamp(1, 60).into())
    }

    /// The epoch that holds this moment. Times out of range give the first or the last epoch.
    pub fn epoch_at(self, time: SystemTime) -> Epoch {
        let seconds = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
        Epoch((seconds.min(LATEST_START) / u64::from(self.0)).try_into().unwrap_or(u32::MAX))
    }

    /// The epoch's first moment.
    pub fn start(self, epoch: Epoch) -> SystemTime {
        let seconds = (u64::from(epoch.0) * u64::from(self.0)).min(LATEST_START);
        SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
    }

    /// The first moment after the epoch.
    pub fn end(self, epoch: Epoch) -> SystemTime {
        self.start(epoch) + self.duration()
    }

    /// Whether the epoch starts before the year 9997.
    pub(crate) fn has(self, epoch: Epoch) -> bool {
        u64::from(epoch.0) * u64::from(self.0) <= LATEST_START
    }
}
