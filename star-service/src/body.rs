use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use axum::body::HttpBody;
use axum::extract::Request;
use axum::http::header;
use star_protocol::http::Refusal;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{Config, Problem};

/// Reads request bodies within a size, a time, and a memory budget that all requests share.
#[derive(Clone, Debug)]
pub struct BodyReader {
    media_type: &'static str,
    largest: usize,
    timeout: Duration,
    budget: Arc<Semaphore>,
}

/// A whole request body. It counts against the budget until it is dropped.
pub struct Body {
    bytes: Vec<u8>,
    charge: Option<OwnedSemaphorePermit>,
}

impl BodyReader {
    /// A reader of bodies of this media type and at most `largest` bytes.
    pub fn new(config: &Config, media_type: &'static str, largest: usize) -> Self {
        let budget =
            Arc::new(Semaphore::new(config.body_memory.clamp(largest, Semaphore::MAX_PERMITS)));
        Self { media_type, largest, timeout: config.request_timeout, budget }
    }

    /// Reads the body, or says why not.
    pub async fn read(&self, request: Request) -> Result<Body, Problem> {
        expect_media_type(
            request.headers().get(header::CONTENT_TYPE).map(|value| value.as_bytes()),
            self.media_type,
        )?;
        let reading = tokio::time::timeout(self.timeout, self.collect(request.into_body()));
        reading.await.unwrap_or_else(|_| {
            let fix = format!("send the whole body within {} s", self.timeout.as_secs_f64());
            Err(Problem::new(Refusal::Timeout, fix))
        })
    }

    async fn collect(&self, mut stream: axum::body::Body) -> Result<Body, Problem> {
        let too_large =
            || Problem::new(Refusal::TooLarge, format!("send at most {} bytes", self.largest));
        if stream.size_hint().lower() > self.largest as u64 {
            return Err(too_large());
        }
        // Only bytes that have arrived are charged, so a claimed length reserves nothing.
        let mut body = Body { bytes: Vec::new(), charge: None };
        while let Some(frame) = poll_fn(|context| Pin::new(&mut stream).poll_frame(context)).await {
            let frame =
                frame.map_err(|_| Problem::new(Refusal::Malformed, "the body was cut short"))?;
            let Some(data) = frame.data_ref() else { continue };
            if data.len() > self.largest - body.bytes.len() {
                return Err(too_large());
            }
            let charge = self.budget.clone().try_acquire_many_owned(data.len() as u32);
            let charge = charge.map_err(|_| Problem::overloaded())?;
            match &mut body.charge {
                Some(total) => total.merge(charge),
                none => *none = Some(charge),
            }
            body.bytes.extend_from_slice(data);
        }
        Ok(body)
    }
}

/// Refuses a `Content-Type` of any other media type.
pub fn expect_media_type(sent: Option<&[u8]>, expected: &str) -> Result<(), Problem> {
    let essence = sent.and_then(|sent| sent.split(|&byte| byte == b';').next()).unwrap_or_default();
    let is_expected = essence.trim_ascii().eq_ignore_ascii_case(expected.as_bytes());
    is_expected
        .then_some(())
        .ok_or_else(|| Problem::new(Refusal::MediaType, format!("send `Content-Type: {expected}`")))
}

impl Body {
    /// Swaps the bytes for what was inside them, and keeps their charge.
    pub fn replace(&mut self, content: &[u8]) {
        content.clone_into(&mut self.bytes);
    }
}

impl AsRef<[u8]> for Body {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl std::fmt::Debug for Body {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Body").field("len", &self.bytes.len()).finish_non_exhaustive()
    }
}
