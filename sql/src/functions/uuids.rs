//! Functions that make and inspect a `uuid`.

use datafusion::logical_expr::Volatility;

use crate::datetime::calendar::{Civil, DAY};
use crate::registry::native::{Int2, Nullable, Timestamptz, Uuid};
use crate::registry::{Body, Kernel, Registry};
use crate::types::Type;

pub(super) fn register(registry: &mut Registry) {
    let random_uuid = Body::scalar(|call| {
        let kernel = Kernel::by_row::<(), Uuid>("gen_random_uuid", call.context, |_, ()| {
            Ok(uuid::Uuid::new_v4().into_bytes())
        });
        Ok(kernel.with_volatility(Volatility::Volatile).call([]))
    });
    registry.add("gen_random_uuid", [] as [Type; 0], Type::Uuid, random_uuid);
    registry.scalar::<(Uuid,), Nullable<Int2>>("uuid_extract_version", |_, (bytes,)| {
        Ok(version(bytes))
    });
    registry.scalar::<(Uuid,), Nullable<Timestamptz>>("uuid_extract_timestamp", |_, (bytes,)| {
        Ok(timestamp(bytes))
    });
}

/// When a UUID of version 1 was made.
fn timestamp(bytes: &[u8]) -> Option<i64> {
    const GREGORIAN_REFORM: i64 = Civil::new(1582, 10, 15).days() * DAY;
    version(bytes).filter(|version| *version == 1)?;
    let clock =
        [bytes[6] & 0xF, bytes[7], bytes[4], bytes[5], bytes[0], bytes[1], bytes[2], bytes[3]];
    // It counts tenths of microseconds.
    Some(GREGORIAN_REFORM + i64::from_be_bytes(clock) / 10)
}

/// Only the variant of RFC 9562 has versions.
fn version(bytes: &[u8]) -> Option<i16> {
    (bytes[8] >> 6 == 0b10).then(|| (bytes[6] >> 4).into())
}
