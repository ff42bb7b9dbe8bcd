//! String, binary string and pattern functions.

mod binary;
mod case;
mod charset;
mod compose;
mod edit;
mod encoding;
mod hash;
mod kernels;
mod like;
mod parts;
mod quote;
mod regex;
mod regexp;
mod similar;
mod unicode;
mod validity;

use crate::registry::Registry;
pub(crate) use kernels::write_rows;
pub(crate) use regexp::regexp_like;

pub(super) fn register(registry: &mut Registry) {
    binary::register(registry);
    case::register(registry);
    charset::register(registry);
    compose::register(registry);
    edit::register(registry);
    encoding::register(registry);
    hash::register(registry);
    like::register(registry);
    parts::register(registry);
    quote::register(registry);
    regexp::register(registry);
    similar::register(registry);
    unicode::register(registry);
    validity::register(registry);
}
