//! Recovering one group's secret, and then deciding which of its reports count.

use std::sync::OnceLock;

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use rayon::prelude::*;
use star_protocol::keys::{self, Binding, Opened};
use star_protocol::report::{self, Header, ReportId};
use star_protocol::{Scheme, Task};
use vss::{Checker, Commitment, Curve, Secret, Share};

use super::Ledger;
use super::groups::{Entry, Key};
use super::reveal::Parent;

/// Reports are checked this many at a time, so that one large group uses every thread.
const CHUNK: usize = 1024;

pub(super) struct Judge<'a, C: Curve> {
    task: &'a Task,
    parent: Parent<'a>,
    key: Key,
    secret: Secret<C>,
    checker: Checker<C>,
    /// AWS-LC opens twice as fast as the pure-Rust AES-GCM that clients seal with.
    cipher: LessSafeKey,
    /// The one opening that hashes to the secret, once some report has shown it.
    known: OnceLock<(Vec<u8>, Opened)>,
    /// The books so far, as they stand if the group is revealed.
    pub(super) ledger: Ledger,
    last_counted: Option<ReportId>,
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Valid,
    BadShare,
    BadCiphertext,
    WrongValue,
}

/// The share at the start of a body that has been through intake.
pub(super) fn share<C: Curve>(task: &Task, id: ReportId, body: &[u8]) -> Share<C> {
    Share::from_bytes(id.into(), &body[..task.layout().share_len()]).expect("shares were checked")
}

impl<'a, C: Curve> Judge<'a, C> {
    /// `None` if the secret cannot be found. Each `pass` gives the group's shares in order.
    pub(super) fn recover<I: Iterator<Item = Share<C>>>(
        task: &'a Task,
        parent: Parent<'a>,
        key @ (epoch, tag): Key,
        commitment: &[u8],
        pass: impl Fn() -> I,
    ) -> Option<Self> {
        let (scheme, threshold) = (task.spec().scheme, task.spec().threshold);
        let secret = match scheme {
            Scheme::Adss => vss::vartime_find_adss_secret(threshold, pass, |commitment| {
                keys::tag(task, epoch, parent.values.len(), commitment) == tag
            }),
            _ => Commitment::from_bytes(scheme, threshold, commitment)
                .and_then(|commitment| commitment.vartime_find_secret_in_passes(pass)),
        };
        let secret = secret.ok()?;
        let cipher_key = UnboundKey::new(&AES_256_GCM, &*keys::cipher_key(task, &secret));
        Some(Self {
            task,
            parent,
            key,
            checker: Checker::vartime_new(scheme, &secret, threshold),
            cipher: LessSafeKey::new(cipher_key.expect("the key has 32 bytes")),
            secret,
            known: OnceLock::new(),
            ledger: Ledger::default(),
            last_counted: None,
        })
    }

    /// Books the group's next entries, which are distinct and in order, and leaves the counted ones.
    pub(super) fn count(&mut self, entries: &mut Vec<Entry>) {
        let verdicts: Vec<_> =
            entries.par_chunks_mut(CHUNK).map(|chunk| self.chunk(chunk)).collect();
        // Only now may ids be de-duplicated, or a forgery could displace the report that it copies.
        let (Self { ledger, last_counted, .. }, mut verdicts) = (self, verdicts.iter().flatten());
        entries.retain(|entry| {
            let verdict = *verdicts.next().expect("each entry was judged");
            let counted =
                verdict == Verdict::Valid && last_counted.replace(entry.id) != Some(entry.id);
            *match verdict {
                Verdict::Valid if counted => &mut ledger.counted,
                Verdict::Valid => &mut ledger.duplicate,
                Verdict::BadShare => &mut ledger.bad_share,
                Verdict::BadCiphertext => &mut ledger.bad_ciphertext,
                Verdict::WrongValue => &mut ledger.wrong_value,
            } += 1;
            counted
        });
    }

    /// Once the threshold of reports has been counted: the values down to the group's own, and
    /// the same padded.
    pub(super) fn revealed(&self) -> Option<(Vec<String>, &[u8])> {
        let enough = self.ledger.counted >= self.task.spec().threshold.get() as u64;
        let (_, Opened { text, prefix, .. }) = self.known.get().filter(|_| enough)?;
        Some(([self.parent.values, std::slice::from_ref(text)].concat(), prefix))
    }

    pub(super) fn is_last(&self) -> bool {
        self.parent.values.len() + 1 == self.task.layout().layers()
    }

    fn chunk(&self, entries: &mut [Entry]) -> Vec<Verdict> {
        let shares: Vec<_> =
            entries.iter().map(|entry| share(self.task, entry.id, entry.body)).collect();
        let judge = |(entry, good)| if good { self.contents(entry) } else { Verdict::BadShare };
        entries.iter_mut().zip(self.checker.vartime_check(&shares)).map(judge).collect()
    }

    /// Decrypts in place, so an inner layer is a slice of the layer around it.
    fn contents(&self, entry: &mut Entry) -> Verdict {
        let (Self { task, parent, key: (epoch, tag), .. }, layout) = (self, self.task.layout());
        let (share, ciphertext) = std::mem::take(&mut entry.body).split_at_mut(layout.share_len());
        let binding = Binding::new(task, Header { epoch: *epoch, id: entry.id }, tag, share);
        let (nonce, bound) =
            (Nonce::assume_unique_for_key(*binding.nonce()), Aad::from(binding.associated_data()));
        let Ok(plaintext) = self.cipher.open_in_place(nonce, bound, ciphertext) else {
            return Verdict::BadCiphertext;
        };
        let (opening, inside) = plaintext.split_at_mut(layout.opening_len(parent.values.len()));
        if self.known.get().is_none()
            && let Some(opened) =
                keys::open_value(task, *epoch, parent.padded, opening, &self.secret)
        {
            self.known.get_or_init(|| (opening.to_vec(), opened));
        }
        let right_value = self.known.get().is_some_and(|(known, _)| known == opening);
        if !right_value || (self.is_last() && report::unpad(inside).is_none()) {
            return Verdict::WrongValue;
        }
        entry.body = inside;
        Verdict::Valid
    }
}
