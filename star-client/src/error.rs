use star_protocol::{Epoch, voprf};

/// Why no report was made. It never holds a measurement.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A server is in an epoch that this device's clock does not allow.
    #[error(
        "{url} is in epoch {theirs}, but this device's clock gives epoch {ours}; check the clock"
    )]
    Clock {
        /// The server.
        url: String,
        /// Its epoch.
        theirs: Epoch,
        /// The epoch by this device's clock.
        ours: Epoch,
    },
    /// The servers gave different epochs, as they may for a moment when one ends.
    #[error("the randomness servers are in different epochs; try again")]
    EpochsDiffer,
    /// The task has no pin for this epoch.
    #[error("the task has no pin for {url} in epoch {epoch}; get the task's current file")]
    NoPin {
        /// The server.
        url: String,
        /// The epoch.
        epoch: Epoch,
    },
    /// A server's key is not the one that the task pins.
    #[error(
        "{url} showed a key that the task's pin does not vouch for; check that it runs this task's key file"
    )]
    UnpinnedKey {
        /// The server.
        url: String,
    },
    /// A server's answer is malformed, or its proof is wrong.
    #[error("{url} gave a bad answer: {cause}")]
    BadAnswer {
        /// The server.
        url: String,
        /// What was wrong.
        cause: voprf::Error,
    },
    /// A measurement does not fit the task.
    #[error(transparent)]
    Measurement(#[from] star_protocol::MeasurementError),
    /// The caller broke a rule of the API.
    #[error("{0}")]
    Misuse(&'static str),
    /// A request failed or was refused.
    #[cfg(feature = "http")]
    #[error(transparent)]
    Http(#[from] crate::HttpError),
    /// The outbox cannot be read or written.
    #[cfg(feature = "http")]
    #[error(transparent)]
    Outbox(#[from] crate::OutboxError),
    /// The blocking client could not start its thread.
    #[cfg(feature = "http")]
    #[error("cannot start a thread for the request: {0}")]
    Runtime(std::io::Error),
}

impl Error {
    /// Whether an epoch ended part-way, so that starting again with fresh keys should work.
    pub fn is_epoch_change(&self) -> bool {
        match self {
            Self::EpochsDiffer => true,
            #[cfg(feature = "http")]
            Self::Http(error) => {
                use star_protocol::http::Refusal::{EpochErased, EpochNotStarted};
                matches!(error.refusal(), Some(EpochErased | EpochNotStarted))
            }
            _ => false,
        }
    }
}
