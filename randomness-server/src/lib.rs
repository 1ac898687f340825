//! The STAR randomness server: a schedule of VOPRF keys that erases its past, and its two routes.
//!
//! Each epoch's seed is a hash of the one before. So replicas agree without talking, a restart
//! keeps the key, and a stolen key file opens later epochs but no earlier one.
//!
//! ```
//! use randomness_server::Schedule;
//! use star_protocol::{Epoch, EpochLength};
//!
//! # fn main() -> Result<(), randomness_server::ScheduleError> {
//! let mut schedule = Schedule::generate(EpochLength::DAY, Epoch(100), 30, &mut rand::rng())?;
//! let pin = schedule.pin();
//! schedule.erase_before(Epoch(102));
//! assert!(schedule.key(Epoch(101)).is_none());
//!
//! let (key, path) = schedule.public_key(Epoch(102)).expect("it is in the schedule");
//! assert!(pin.vouches_for(Epoch(102), &key, &path));
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]

mod key_file;
mod keyring;
mod schedule;
mod service;
mod tree;

pub use key_file::KeyFileError;
pub use keyring::{Keyring, KeyringError};
pub use schedule::{Schedule, ScheduleError};
pub use service::{Access, serve};

/// Does `work`, and wipes the stack that it used. A thread that then idles would otherwise keep a
/// copy of a key past its erasure.
fn without_trace<T>(work: impl FnOnce() -> T) -> T {
    #[inline(never)]
    fn in_a_deeper_frame<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
    let result = in_a_deeper_frame(work);
    zeroize::zeroize_stack::<{ 64 << 10 }>();
    result
}
