//! Arithmetic and mathematical functions.

mod bucket;
pub(crate) mod fixed;
pub(crate) mod float;
mod integer;
pub(crate) mod numeric;
mod picture;
mod random;
mod size;
mod trigonometry;
mod vectorised;

use crate::registry::Registry;

pub(super) fn register(registry: &mut Registry) {
    bucket::register(registry);
    float::register(registry);
    integer::register(registry);
    numeric::register(registry);
    picture::register(registry);
    random::register(registry);
    size::register(registry);
    trigonometry::register(registry);
}
