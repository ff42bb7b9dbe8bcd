//! Date and time functions and operators.

mod clock;
mod construct;
mod extract;
mod operators;
mod periods;
mod template;
mod truncate;
mod zones;

use crate::registry::Registry;

pub(super) fn register(registry: &mut Registry) {
    clock::register(registry);
    construct::register(registry);
    extract::register(registry);
    operators::register(registry);
    periods::register(registry);
    template::register(registry);
    truncate::register(registry);
    zones::register(registry);
}
