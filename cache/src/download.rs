//! Reads an object, or a range of one, to its end.

use std::ops::Range;

use bytes::Bytes;
use object_store::path::Path;
use object_store::{GetOptions, GetRange, GetResultPayload, ObjectStore, Result};

use crate::Confinement;
use crate::error::root_cause;
use crate::transport::Fault;

/// A body that is cut is resumed from the same version of the object. That takes a request with
/// a signature of its own, so the transport cannot do it.
pub(crate) async fn download(
    store: &dyn ObjectStore,
    key: &Path,
    range: Option<Range<u64>>,
    mut if_match: Option<String>,
    confinement: &Confinement,
) -> Result<Bytes> {
    let mut content = Vec::new();
    loop {
        let received = content.len() as u64;
        let range = match &range {
            Some(range) => Some(GetRange::Bounded(range.start + received..range.end)),
            None => (received > 0).then_some(GetRange::Offset(received)),
        };
        let options = GetOptions { if_match: if_match.clone(), range, ..GetOptions::default() };
        let outcome = store.get_opts(key, options).await;
        if let Ok(GetResultPayload::File(file, path)) = outcome.as_ref().map(|it| &it.payload) {
            confinement.check_open(path, file).map_err(|cause| object_store::Error::Generic {
                store: "local",
                source: cause.into(),
            })?;
        }
        let error = match outcome {
            Ok(answer) if content.is_empty() => return answer.bytes().await,
            Ok(answer) => {
                content.extend_from_slice(&answer.bytes().await?);
                return Ok(content.into());
            }
            Err(error) => error,
        };
        let Some(Fault::Cut { received, etag }) = root_cause(&error).downcast_ref() else {
            return Err(error);
        };
        content.extend_from_slice(received);
        if_match.get_or_insert_with(|| etag.clone());
    }
}
