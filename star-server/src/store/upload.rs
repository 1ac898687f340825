use std::collections::BTreeSet;

use star_protocol::report::{Report, ReportError};
use star_protocol::token::Redemption;
use star_protocol::{Epoch, Task};
use star_service::Body;

/// Whole reports of one task, each with a canonical share and a commitment that matches its tag.
pub(crate) struct Upload {
    bytes: Body,
    epochs: BTreeSet<Epoch>,
    /// Checked, and not yet spent.
    pub(crate) token: Option<Redemption>,
}

/// Why an upload was not stored.
#[derive(Clone, Copy)]
pub(crate) enum Refused {
    Sealed(Epoch),
    TokenSpent,
}

impl Upload {
    /// On failure, gives the position of the first report that is not acceptable.
    pub(crate) fn check(task: &Task, bytes: Body) -> Result<Self, (usize, ReportError)> {
        let (mut epochs, len) = (BTreeSet::new(), task.layout().report_len());
        if bytes.as_ref().is_empty() {
            return Err((0, ReportError::Length { expected: len, found: 0 }));
        }
        for (position, report) in bytes.as_ref().chunks(len).enumerate() {
            let mut check = || {
                let report = Report::parse(task, report)?;
                epochs.insert(report.header.epoch);
                report.check_share(task).and_then(|()| report.check_tag(task))
            };
            check().map_err(|error| (position, error))?;
        }
        Ok(Self { bytes, epochs, token: None })
    }

    pub(crate) fn epochs(&self) -> impl Iterator<Item = Epoch> {
        self.epochs.iter().copied()
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        self.bytes.as_ref()
    }

    /// Each report, as bytes and in its parts.
    pub(super) fn reports(&self, task: &Task) -> impl Iterator<Item = (&[u8], Report<'_>)> {
        let reports = self.bytes.as_ref().chunks(task.layout().report_len());
        reports.map(|bytes| (bytes, Report::parse(task, bytes).expect("it was checked")))
    }
}
