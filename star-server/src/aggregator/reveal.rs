//! Opening one group, and then the groups inside it.
//!
//! Ciphertexts are decrypted in place, so an inner layer is a slice of the layer around it.

use std::marker::PhantomData;
use std::sync::OnceLock;

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use rayon::prelude::*;
use star_protocol::keys::{self, Binding, Opened};
use star_protocol::report::{self, Header, ReportId, TAG_LEN};
use star_protocol::{Epoch, Scheme, Task};
use vss::{Checker, Commitment, Curve, Secret, Share};

use super::intake;
use super::results::{Ledger, Row, Tally};

/// Reports are checked this many at a time, so that one large group uses every thread.
const CHUNK: usize = 1024;

/// One report at one layer.
pub(super) struct Entry<'a> {
    pub(super) id: ReportId,
    /// Its share, which is canonical, then its ciphertext. Once it is valid, what was inside.
    pub(super) body: &'a mut [u8],
}

/// Where a group is.
#[derive(Clone, Copy)]
struct Place<'a> {
    epoch: Epoch,
    tag: &'a [u8; TAG_LEN],
    /// The values of the groups around it; as many as its depth.
    ancestors: &'a [String],
    padded_ancestors: &'a [u8],
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Valid,
    BadShare,
    BadCiphertext,
    WrongValue,
}

pub(super) struct Revealer<'t, C> {
    task: &'t Task,
    keep_aux: bool,
    curve: PhantomData<C>,
}

impl<'t, C: Curve> Revealer<'t, C> {
    pub(super) fn new(task: &'t Task, keep_aux: bool) -> Self {
        Self { task, keep_aux, curve: PhantomData }
    }

    pub(super) fn first_layer(
        &self,
        epoch: Epoch,
        tag: &[u8; TAG_LEN],
        mut group: intake::Group,
        tally: &mut Tally,
    ) {
        let (commitment, mut entries) = group.entries(self.task.layout().body_len());
        // Everything later relies on this order, which is also the reports' bytewise order.
        entries.par_sort_unstable_by(|a, b| a.id.cmp(&b.id).then_with(|| a.body.cmp(&b.body)));
        let received = entries.len();
        entries.dedup_by(|a, b| a.id == b.id && a.body == b.body);
        tally.ledger(0).duplicate += (received - entries.len()) as u64;
        self.group(
            Place { epoch, tag, ancestors: &[], padded_ancestors: &[] },
            commitment,
            entries,
            tally,
        );
    }

    /// The entries are distinct and sorted.
    fn group(&self, place: Place, commitment: &[u8], mut entries: Vec<Entry>, tally: &mut Tally) {
        let (depth, received) = (place.ancestors.len(), entries.len() as u64);
        let Some((opened, ledger)) = self.open(place, commitment, &mut entries) else {
            return tally.hide(place.epoch, depth, received);
        };
        *tally.ledger(depth) += ledger;

        let value = [place.ancestors, &[opened.text]].concat();
        let mut aux = Vec::new();
        if !self.is_last(depth) {
            let inside = Place { ancestors: &value, padded_ancestors: &opened.prefix, ..place };
            tally.absorb(self.inner_layer(inside, entries));
        } else if self.keep_aux {
            aux.extend(
                entries.iter().filter_map(|entry| report::unpad(entry.body)).map(<[u8]>::to_vec),
            );
        }
        tally.rows.push(Row { epoch: place.epoch, value, count: ledger.counted, aux });
    }

    /// If the group is revealed: its value and its ledger, with only counted entries left.
    fn open(
        &self,
        place: Place,
        commitment: &[u8],
        entries: &mut Vec<Entry>,
    ) -> Option<(Opened, Ledger)> {
        let (spec, share_len) = (self.task.spec(), self.task.layout().share_len());
        let threshold = spec.threshold.get();
        entries.chunk_by(|a, b| a.id == b.id).nth(threshold - 1)?;
        let share = |entry: &Entry| {
            Share::from_bytes(entry.id.into(), &entry.body[..share_len])
                .expect("shares were checked")
        };
        let shares: Vec<_> = entries.par_iter().with_min_len(CHUNK).map(share).collect();
        let secret = self.find_secret(place, commitment, &shares)?;

        let judge = Judge {
            task: self.task,
            place,
            is_last: self.is_last(place.ancestors.len()),
            checker: Checker::vartime_new(spec.scheme, &secret, spec.threshold),
            cipher: LessSafeKey::new(
                UnboundKey::new(&AES_256_GCM, &*keys::cipher_key(self.task, &secret))
                    .expect("the key has 32 bytes"),
            ),
            secret,
            known: OnceLock::new(),
        };
        let chunks = entries.par_chunks_mut(CHUNK).zip(shares.par_chunks(CHUNK));
        let verdicts: Vec<_> =
            chunks.map(|(entries, shares)| judge.chunk(entries, shares)).collect();

        // Only now may ids be de-duplicated, or a forgery could displace the report that it copies.
        let (mut ledger, mut verdicts, mut last_counted) =
            (Ledger::default(), verdicts.iter().flatten(), None);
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
        let (_, opened) = judge.known.into_inner()?;
        (entries.len() >= threshold).then_some((opened, ledger))
    }

    fn find_secret(
        &self,
        place: Place,
        commitment: &[u8],
        shares: &[Share<C>],
    ) -> Option<Secret<C>> {
        let spec = self.task.spec();
        if spec.scheme == Scheme::Adss {
            let tag = |commitment: &[u8]| {
                keys::tag(self.task, place.epoch, place.ancestors.len(), commitment)
            };
            return vss::vartime_find_adss_secret(spec.threshold, shares, |c| tag(c) == *place.tag)
                .ok();
        }
        Commitment::from_bytes(spec.scheme, spec.threshold, commitment)
            .ok()?
            .vartime_find_secret(shares)
            .ok()
    }

    /// Groups the layers that a parent's counted reports held, and opens each group.
    fn inner_layer(&self, parent: Place, layers: Vec<Entry>) -> Tally {
        // Tags are copied out as integers, so that sorting does not chase a pointer for each.
        let mut layers: Vec<_> =
            layers.into_iter().map(|layer| (tag_as_integers(layer.body), layer)).collect();
        // Stable, so each group stays sorted by id. Ids are distinct here.
        layers.par_sort_by_key(|&(tag, _)| tag);
        let groups: Vec<_> = layers.chunk_by_mut(|a, b| a.0 == b.0).collect();
        let open = |mut tally, layers| {
            self.inner_group(parent, layers, &mut tally);
            tally
        };
        groups.into_par_iter().fold(Tally::default, open).reduce(Tally::default, Tally::merge)
    }

    fn inner_group(&self, parent: Place, layers: &mut [([u128; 2], Entry)], tally: &mut Tally) {
        let (layout, depth) = (self.task.layout(), parent.ancestors.len());
        let tag = *layers[0].1.body.first_chunk().expect("a layer starts with its tag");
        let (mut commitment, mut entries) = (None::<&[u8]>, Vec::with_capacity(layers.len()));
        for (_, Entry { id, body }) in &mut *layers {
            let (sent, body) = body[TAG_LEN..].split_at_mut(layout.commitment_len());
            let matches = match commitment {
                Some(commitment) => commitment == sent,
                None => keys::matches_tag(self.task, parent.epoch, depth, sent, &tag),
            };
            if matches && Share::<C>::from_bytes((*id).into(), &body[..layout.share_len()]).is_ok()
            {
                commitment.get_or_insert(sent);
                entries.push(Entry { id: *id, body });
            } else {
                tally.ledger(depth).malformed += 1;
            }
        }
        self.group(Place { tag: &tag, ..parent }, commitment.unwrap_or_default(), entries, tally);
    }

    fn is_last(&self, depth: usize) -> bool {
        depth + 1 == self.task.layout().layers()
    }
}

fn tag_as_integers(layer: &[u8]) -> [u128; 2] {
    let (halves, _) = layer.as_chunks();
    [u128::from_ne_bytes(halves[0]), u128::from_ne_bytes(halves[1])]
}

/// Decides whether each report of a group is valid, once the secret is known.
struct Judge<'a, C: Curve> {
    task: &'a Task,
    place: Place<'a>,
    is_last: bool,
    secret: Secret<C>,
    checker: Checker<C>,
    /// AWS-LC opens twice as fast as the pure-Rust AES-GCM that clients seal with.
    cipher: LessSafeKey,
    /// The one opening that hashes to the secret, once some report has shown it.
    known: OnceLock<(Vec<u8>, Opened)>,
}

impl<C: Curve> Judge<'_, C> {
    fn chunk(&self, entries: &mut [Entry], shares: &[Share<C>]) -> Vec<Verdict> {
        let on_polynomial = self.checker.vartime_check(shares);
        let judge = |(entry, good)| if good { self.contents(entry) } else { Verdict::BadShare };
        entries.iter_mut().zip(on_polynomial).map(judge).collect()
    }

    fn contents(&self, entry: &mut Entry) -> Verdict {
        let Place { epoch, tag, ancestors, padded_ancestors } = self.place;
        let (share, ciphertext) =
            std::mem::take(&mut entry.body).split_at_mut(self.task.layout().share_len());
        let binding = Binding::new(self.task, Header { epoch, id: entry.id }, tag, share);
        let (nonce, bound) =
            (Nonce::assume_unique_for_key(*binding.nonce()), Aad::from(binding.associated_data()));
        let Ok(plaintext) = self.cipher.open_in_place(nonce, bound, ciphertext) else {
            return Verdict::BadCiphertext;
        };
        let (opening, inside) =
            plaintext.split_at_mut(self.task.layout().opening_len(ancestors.len()));
        if self.known.get().is_none()
            && let Some(opened) =
                keys::open_value(self.task, epoch, padded_ancestors, opening, &self.secret)
        {
            self.known.get_or_init(|| (opening.to_vec(), opened));
        }
        let right_value = self.known.get().is_some_and(|(known, _)| known == opening);
        if !right_value || (self.is_last && report::unpad(inside).is_none()) {
            return Verdict::WrongValue;
        }
        entry.body = inside;
        Verdict::Valid
    }
}
