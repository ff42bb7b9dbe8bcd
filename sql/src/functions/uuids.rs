//! Functions that make and inspect a `uuid`.

use datafusion::logical_expr::Volatility;

use crate::registry::native::{Int2, Nullable, Uuid};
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
        Ok((bytes[8] >> 6 == 0b10).then(|| (bytes[6] >> 4).into()))
    });
}
