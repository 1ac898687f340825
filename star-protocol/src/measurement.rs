use zeroize::Zeroizing;

use crate::Task;
use crate::report::LENGTH_LEN;

/// What one client reports: a text value for each layer, and any auxiliary bytes.
///
/// Values are held padded to their widths, so that no later step's time depends on their lengths.
#[derive(Clone)]
pub struct Measurement {
    task: Task,
    values: Zeroizing<Vec<u8>>,
    aux: Zeroizing<Vec<u8>>,
}

crate::redacted_debug!(Measurement);

/// A measurement that does not fit its task. It never holds the measurement.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum MeasurementError {
    /// There must be one value for each layer.
    #[error("the task has {expected} layer(s), but {found} value(s) were given")]
    LayerCount {
        /// The task's layers.
        expected: usize,
        /// The values given.
        found: usize,
    },
    /// A value is longer than its layer's width.
    #[error("the value for layer {layer:?} is {bytes} bytes of UTF-8, over its width of {width}")]
    ValueTooWide {
        /// The layer's name.
        layer: String,
        /// The value's length in NFC.
        bytes: usize,
        /// The layer's width.
        width: usize,
    },
    /// The auxiliary data is longer than the task allows.
    #[error("the auxiliary data is {bytes} bytes, over the task's width of {width}")]
    AuxTooWide {
        /// The data's length.
        bytes: usize,
        /// The task's auxiliary width.
        width: usize,
    },
}

impl Measurement {
    /// Puts each value in Unicode NFC. The most general value comes first.
    pub fn new(
        task: &Task,
        values: &[impl AsRef<str>],
        aux: &[u8],
    ) -> Result<Self, MeasurementError> {
        let (layers, layout) = (&task.spec().layers, task.layout());
        if values.len() != layers.len() {
            return Err(MeasurementError::LayerCount {
                expected: layers.len(),
                found: values.len(),
            });
        }
        let mut padded = Zeroizing::new(vec![0; layout.prefix_len(layers.len() - 1)]);
        let mut fields = &mut padded[..];
        for (value, layer) in values.iter().zip(layers) {
            let field;
            (field, fields) = fields.split_at_mut(LENGTH_LEN + layer.bytes);
            let bytes = write_nfc(value.as_ref(), &mut field[LENGTH_LEN..]);
            if bytes > layer.bytes {
                let (layer, width) = (layer.name.clone(), layer.bytes);
                return Err(MeasurementError::ValueTooWide { layer, bytes, width });
            }
            field[..LENGTH_LEN].copy_from_slice(&(bytes as u16).to_be_bytes());
        }

        let width = task.spec().aux_bytes;
        if aux.len() > width {
            return Err(MeasurementError::AuxTooWide { bytes: aux.len(), width });
        }
        let mut padded_aux = Zeroizing::new(vec![0; layout.aux_len()]);
        if let Some((length, rest)) = padded_aux.split_first_chunk_mut() {
            *length = (aux.len() as u16).to_be_bytes();
            rest[..aux.len()].copy_from_slice(aux);
        }
        Ok(Self { task: task.clone(), values: padded, aux: padded_aux })
    }

    /// The task that the measurement fits.
    pub fn task(&self) -> &Task {
        &self.task
    }

    /// The first value, the first two, and so on.
    pub fn prefixes(&self) -> impl ExactSizeIterator<Item = Prefix<'_>> + DoubleEndedIterator {
        let layout = self.task.layout();
        (0..layout.layers())
            .map(|depth| Prefix { depth, padded: &self.values[..layout.prefix_len(depth)] })
    }

    /// The auxiliary data as the last layer holds it.
    pub fn padded_aux(&self) -> &[u8] {
        &self.aux
    }
}

/// Writes as much as fits, and gives the whole length.
fn write_nfc(text: &str, out: &mut [u8]) -> usize {
    // A browser has Unicode's tables already, so the JavaScript package normalises before it calls.
    let characters = cfg_select! {
        star_caller_normalizes => text.chars(),
        _ => unicode_normalization::UnicodeNormalization::nfc(text),
    };
    characters.fold(0, |start, character| {
        let end = start + character.len_utf8();
        if let Some(slot) = out.get_mut(start..end) {
            character.encode_utf8(slot);
        }
        end
    })
}

/// A measurement's values down to one layer. Reports with equal prefixes form a group.
#[derive(Clone, Copy)]
pub struct Prefix<'a> {
    pub(crate) depth: usize,
    pub(crate) padded: &'a [u8],
}

crate::redacted_debug!(Prefix<'_>);

impl<'a> Prefix<'a> {
    /// The last value's layer, from 0.
    pub fn depth(&self) -> usize {
        self.depth
    }

    /// The padded values end to end. Within a task, these bytes identify the prefix.
    pub fn as_bytes(&self) -> &'a [u8] {
        self.padded
    }
}
