//! sta-rs as its users drive it: group by tag, recover from the first k shares, decrypt each report.

use std::collections::HashMap;

use sta_rs::{Message, MessageGenerator, SingleMeasurement};

const EPOCH: &[u8] = b"epoch";

/// A client that already has its randomness.
pub struct Client {
    generator: MessageGenerator,
    randomness: [u8; 32],
}

impl Client {
    pub fn new(value: &str, threshold: usize) -> Self {
        let generator = MessageGenerator::new(
            SingleMeasurement::new(value.as_bytes()),
            threshold as u32,
            EPOCH,
        );
        let mut randomness = [0; 32];
        generator.sample_local_randomness(&mut randomness);
        Self { generator, randomness }
    }

    pub fn message(&self) -> Message {
        Message::generate(&self.generator, &self.randomness, None).unwrap()
    }

    pub fn message_with_bad_share(&self) -> Message {
        let mut message = self.message();
        let mut share = message.share.to_bytes();
        // The threshold, a length and x come first; this is y's lowest byte.
        share[4 + 4 + 24] ^= 1;
        message.share = sta_rs::Share::from_bytes(&share).unwrap();
        message
    }
}

/// The key, from exactly the threshold of messages. Giving it more would only slow it down.
pub fn recover(messages: &[Message]) -> Option<[u8; 16]> {
    let shares: Vec<_> = messages.iter().map(|message| message.share.clone()).collect();
    let mut key = [0; 16];
    sta_rs::derive_ske_key(&sta_rs::share_recover(&shares).ok()?.get_message(), EPOCH, &mut key);
    Some(key)
}

/// Each revealed value and its count, sorted.
pub fn aggregate(messages: &[u8], message_len: usize, threshold: usize) -> Vec<(String, u64)> {
    let mut groups = HashMap::<_, Vec<_>>::new();
    for bytes in messages.chunks(message_len) {
        let message = Message::from_bytes(bytes).unwrap();
        groups.entry(message.tag.clone()).or_default().push(message);
    }
    let mut counts = HashMap::new();
    for group in groups.values() {
        let Some(key) = group.get(..threshold).and_then(recover) else { continue };
        for message in group {
            let plaintext = message.ciphertext.decrypt(&key, "star_encrypt");
            *counts.entry(sta_rs::load_bytes(&plaintext).unwrap().to_vec()).or_default() += 1;
        }
    }
    let mut counts: Vec<_> =
        counts.into_iter().map(|(value, n)| (String::from_utf8(value).unwrap(), n)).collect();
    counts.sort();
    counts
}
