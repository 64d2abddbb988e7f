//! Bodies in flight, limited by the memory that they take once they are parsed.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;

use axum::body::{Body, HttpBody};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::connections::READ_TIMEOUT;
use super::response::Refused;
use crate::{CallerRole, Error};

const MAX_BODY_BYTES: usize = 1 << 20;
/// What large bodies may take together: for proxies, and again for everyone else.
const LARGE_POOL: usize = 64 << 20;
/// The same for small ones, which large ones therefore never keep out.
const SMALL_POOL: usize = 16 << 20;
const SMALL_BYTES: usize = 16 << 10;
/// What large bodies may take while they are still arriving, and after.
const TEXT_POOL: usize = 32 << 20;
/// What `serde_json` takes for a list or an object, and for each item after the first.
const CONTAINER_BYTES: usize = 320;
const ITEM_BYTES: usize = 128;

/// The memory left for one kind of caller.
struct Pools {
    text: Arc<Semaphore>,
    small: Arc<Semaphore>,
    large: Arc<Semaphore>,
}

pub(super) struct Bodies {
    proxies: Pools,
    others: Pools,
}

/// A body, and its share of the memory until it is dropped.
pub(super) struct Received {
    pub bytes: Vec<u8>,
    pub is_large: bool,
    _share: Vec<OwnedSemaphorePermit>,
}

fn take(pool: &Arc<Semaphore>, bytes: usize) -> Option<OwnedSemaphorePermit> {
    Arc::clone(pool).try_acquire_many_owned(bytes.try_into().ok()?).ok()
}

/// Marks inside strings are counted too, which only errs high.
fn parsed_size(text: &[u8]) -> usize {
    let cost = |byte: &u8| match byte {
        b'{' | b'[' => CONTAINER_BYTES,
        b',' => ITEM_BYTES,
        _ => 3,
    };
    text.iter().map(cost).sum()
}

impl Bodies {
    pub fn new() -> Self {
        let pool = |bytes| Arc::new(Semaphore::new(bytes));
        let pools =
            || Pools { text: pool(TEXT_POOL), small: pool(SMALL_POOL), large: pool(LARGE_POOL) };
        Self { proxies: pools(), others: pools() }
    }

    pub async fn receive(&self, role: CallerRole, mut body: Body) -> Result<Received, Refused> {
        let pools = if role == CallerRole::Proxy { &self.proxies } else { &self.others };
        let (mut bytes, mut length, mut share) = (Vec::new(), 0, Some(Vec::new()));
        let too_large = || Refused(413, "the body is cut off, or larger than 1 MiB".to_owned());
        // One that there is no room for is read to its end, or its sender would miss the answer.
        let reading = async {
            while let Some(frame) = poll_fn(|task| Pin::new(&mut body).poll_frame(task)).await {
                let Ok(data) = frame.map_err(|_| too_large())?.into_data() else { continue };
                let grows_large = length <= SMALL_BYTES && length + data.len() > SMALL_BYTES;
                length += data.len();
                if length > MAX_BODY_BYTES {
                    return Err(too_large());
                }
                if grows_large {
                    let rest = body.size_hint().upper().and_then(|rest| usize::try_from(rest).ok());
                    let whole = rest.map_or(MAX_BODY_BYTES, |rest| rest.saturating_add(length));
                    share = take(&pools.text, whole.min(MAX_BODY_BYTES)).map(|text| vec![text]);
                }
                share.iter().for_each(|_| bytes.extend_from_slice(&data));
            }
            Ok(())
        };
        let late = |_| Refused(408, "the body did not arrive in time".to_owned());
        tokio::time::timeout(READ_TIMEOUT, reading).await.map_err(late)??;

        let (is_large, size) = (length > SMALL_BYTES, parsed_size(&bytes));
        // The densest legal body takes the whole pool, and so is read alone.
        let parsed = if is_large {
            take(&pools.large, size.min(LARGE_POOL))
        } else {
            take(&pools.small, size)
        };
        let (mut share, parsed) = share.zip(parsed).ok_or(Error::Busy("bodies in flight"))?;
        share.push(parsed);
        Ok(Received { bytes, is_large, _share: share })
    }
}
