//! A schedule on disk: its pin, and the seed and path of its earliest remaining epoch.

use std::fmt::Write as _;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use hex::FromHex;
use serde::Deserialize;
use star_protocol::Epoch;
use star_protocol::pin::{Pin, Seed};
use zeroize::Zeroizing;

use crate::Schedule;

const VERSION: u64 = 1;
/// The longest path fits several times over.
const LARGEST: usize = 8192;

/// A key file that cannot be used. It never quotes the file, which holds a secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum KeyFileError {
    /// The system refused.
    #[error("cannot {action} the key file {}: {cause}", path.display())]
    Io {
        /// `read` or `write`.
        action: &'static str,
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// A key is never overwritten.
    #[error("{} already exists, and a key is never overwritten; choose another path", .0.display())]
    Exists(PathBuf),
    /// The content is not a key file's.
    #[error("{} is not a randomness key; give a file that `star keygen` or `star init` wrote", .0.display())]
    Unrecognized(PathBuf),
    /// The file is from a later release.
    #[error("{} has format version {}, but this release reads version 1; upgrade star", .0.display(), .1)]
    Version(PathBuf, u64),
    /// The seed is not the one that the pin commits to.
    #[error("{} is damaged: its seed does not match its pin; copy it from a replica", .0.display())]
    Damaged(PathBuf),
}

#[derive(Deserialize)]
struct Versioned {
    version: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Fields {
    #[serde(rename = "version")]
    _version: u64,
    pin: Pin,
    epoch: Epoch,
    seed: String,
    path: Vec<String>,
}

impl Schedule {
    /// Reads a key file, and checks it against its own pin.
    pub fn load(path: &Path) -> Result<Self, KeyFileError> {
        let mut bytes = Zeroizing::new(Vec::with_capacity(2 * LARGEST));
        let read =
            File::open(path).and_then(|file| file.take(LARGEST as u64).read_to_end(&mut bytes));
        read.map_err(|cause| KeyFileError::Io { action: "read", path: path.into(), cause })?;

        let unrecognized = |_| KeyFileError::Unrecognized(path.into());
        let Versioned { version } = toml::from_slice(&bytes).map_err(unrecognized)?;
        if version != VERSION {
            return Err(KeyFileError::Version(path.into(), version));
        }
        let fields: Fields = toml::from_slice(&bytes).map_err(unrecognized)?;
        let seed = Zeroizing::new(fields.seed);
        let restore = || {
            if seed.is_empty() && fields.epoch > fields.pin.last() {
                return Self::restore(fields.pin, None);
            }
            let seed = Seed::new(&Zeroizing::new(FromHex::from_hex(&*seed).ok()?));
            let nodes = fields.path.iter().map(|node| FromHex::from_hex(node).ok());
            Self::restore(fields.pin, Some((fields.epoch, seed, nodes.collect::<Option<_>>()?)))
        };
        crate::without_trace(restore).ok_or_else(|| KeyFileError::Damaged(path.into()))
    }

    /// Writes a new key file that only its owner can read. It appears whole or not at all.
    pub fn create(&self, path: &Path) -> Result<(), KeyFileError> {
        self.write(path, |draft| match path.symlink_metadata() {
            Ok(_) => Err(io::ErrorKind::AlreadyExists.into()),
            Err(_) => fs::rename(draft, path),
        })
    }

    /// Replaces the key file atomically.
    pub(crate) fn replace(&self, path: &Path) -> Result<(), KeyFileError> {
        self.write(path, |draft| fs::rename(draft, path))
    }

    fn write(
        &self,
        path: &Path,
        publish: impl FnOnce(&Path) -> io::Result<()>,
    ) -> Result<(), KeyFileError> {
        // The draft's name is fixed, so that the next write removes a seed that a crash left there.
        let draft = path.with_added_extension("star-draft");
        let attempt = || {
            let folder =
                path.parent().filter(|parent| parent != &Path::new("")).unwrap_or(Path::new("."));
            // Replicas may share a file. Not every system can open a folder, or lock one.
            let folder = File::open(folder).ok();
            let _ = folder.as_ref().map(File::lock);
            let _ = fs::remove_file(&draft);
            let written =
                write_private(&draft, self.to_toml().as_bytes()).and_then(|()| publish(&draft));
            if written.is_err() {
                let _ = fs::remove_file(&draft);
            }
            written.and_then(|()| folder.as_ref().map_or(Ok(()), File::sync_all))
        };
        attempt().map_err(|cause| match cause.kind() {
            io::ErrorKind::AlreadyExists => KeyFileError::Exists(path.into()),
            _ => KeyFileError::Io { action: "write", path: path.into(), cause },
        })
    }

    fn to_toml(&self) -> Zeroizing<String> {
        let pin = self.pin();
        let epoch = self.earliest().unwrap_or(Epoch(pin.last().0 + 1));
        let seed = Zeroizing::new(
            self.seed(epoch).map(|seed| hex::encode(seed.expose())).unwrap_or_default(),
        );
        let path = self.path(epoch).unwrap_or_default();
        let path: String =
            path.iter().map(|node| format!("    \"{}\",\n", hex::encode(node))).collect();
        // Sized once: growing would leave the seed in freed memory.
        let mut text = Zeroizing::new(String::with_capacity(LARGEST));
        let _ = write!(
            text,
            "# Secret. The server rewrites this file to erase past keys; any copy undoes that.\n\
             version = {VERSION}\npin = \"{pin}\"\nepoch = {epoch}\nseed = \"{}\"\npath = [\n{path}]\n",
            *seed
        );
        text
    }
}

fn write_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut file = options.write(true).create_new(true).open(path)?;
    file.write_all(bytes)?;
    file.sync_all()
}
