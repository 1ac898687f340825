//! Root keys in the vault's own file, which is replaced atomically under a lock.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock};

use atomic_write_file::AtomicWriteFile;
use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, LessSafeKey, Nonce, UnboundKey};
use serde::{Deserialize, Serialize};
use zeroize::{Zeroize, Zeroizing};

use super::{Contents, NONCE_LEN, RootKeys, failure};
use crate::{Error, KeyId};

pub(super) struct KeyFile {
    path: PathBuf,
    /// The file as it was last read. GCM-SIV, since a busy store could outrun GCM's random nonces.
    known: RwLock<HashMap<KeyId, Arc<LessSafeKey>>>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Entry {
    #[serde(with = "hex")]
    store: [u8; 16],
    number: i64,
    #[serde(with = "hex")]
    seed: [u8; 32],
}

impl Entry {
    fn id(&self) -> KeyId {
        KeyId { store: self.store, number: self.number }
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.seed.zeroize();
    }
}

impl KeyFile {
    pub(super) fn new(path: &Path) -> Result<Self, Error> {
        // Replacing a symbolic link would leave the old keys in its target.
        Ok(Self {
            path: path.canonicalize().map_err(|error| failure(path, error))?,
            known: RwLock::default(),
        })
    }

    fn cipher(&self, key: KeyId) -> Result<Option<Arc<LessSafeKey>>, Error> {
        let known = self.known.read().unwrap_or_else(PoisonError::into_inner).get(&key).cloned();
        known.map_or_else(|| Ok(self.reload()?.remove(&key)), |cipher| Ok(Some(cipher)))
    }

    fn reload(&self) -> Result<HashMap<KeyId, Arc<LessSafeKey>>, Error> {
        let cipher = |entry: &Entry| {
            LessSafeKey::new(
                UnboundKey::new(&AES_256_GCM_SIV, &entry.seed).expect("it has 32 bytes"),
            )
        };
        let keys: HashMap<_, _> = Contents::read(&self.path)?
            .keys
            .iter()
            .map(|entry| (entry.id(), cipher(entry).into()))
            .collect();
        self.known.write().unwrap_or_else(PoisonError::into_inner).clone_from(&keys);
        Ok(keys)
    }

    fn change(&self, change: impl FnOnce(&mut Vec<Entry>)) -> Result<(), Error> {
        let unwritable = |error| {
            failure(&self.path, format!("{error}; rotation must be able to write in its folder"))
        };
        let lock =
            File::options().append(true).create(true).open(self.path.with_added_extension("lock"));
        let _lock = lock.and_then(|lock| lock.lock().map(|()| lock)).map_err(unwritable)?;
        let mut contents = Contents::read(&self.path)?;
        change(&mut contents.keys);
        let (text, mut options) = (contents.text(&self.path)?, AtomicWriteFile::options());
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let written = options
            .open(&self.path)
            .and_then(|mut file| file.write_all(text.as_bytes()).and_then(|()| file.commit()));
        written.map_err(unwritable).and_then(|()| self.reload().map(drop))
    }
}

impl RootKeys for KeyFile {
    fn list(&self) -> Result<Vec<KeyId>, Error> {
        Ok(self.reload()?.into_keys().collect())
    }

    fn create(&self, key: KeyId) -> Result<(), Error> {
        self.change(|keys| {
            if keys.iter().all(|entry| entry.id() != key) {
                keys.push(Entry { store: key.store, number: key.number, seed: *crate::random() });
            }
        })
    }

    fn destroy_before(&self, key: KeyId) -> Result<(), Error> {
        self.change(|keys| keys.retain(|entry| !entry.id().precedes(key)))
    }

    fn wrap(&self, key: KeyId, bound: &[u8], secret: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        let Some(cipher) = self.cipher(key)? else { return Ok(None) };
        let (nonce, mut sealed) = (*crate::random::<NONCE_LEN>(), secret.to_vec());
        let mac = cipher.seal_in_place_separate_tag(
            Nonce::assume_unique_for_key(nonce),
            Aad::from(bound),
            &mut sealed,
        );
        Ok(Some([&nonce[..], &sealed, mac.expect("a key is short").as_ref()].concat()))
    }

    fn unwrap(
        &self,
        key: KeyId,
        bound: &[u8],
        wrap: &[u8],
    ) -> Result<Option<Zeroizing<Vec<u8>>>, Error> {
        let open = |cipher: Arc<LessSafeKey>| {
            let (nonce, sealed) = wrap.split_first_chunk()?;
            let mut secret = Zeroizing::new(sealed.to_vec());
            let len = cipher
                .open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(bound), &mut secret)
                .ok()?
                .len();
            secret.truncate(len);
            Some(secret)
        };
        Ok(self.cipher(key)?.map(|cipher| open(cipher).unwrap_or_default()))
    }
}
