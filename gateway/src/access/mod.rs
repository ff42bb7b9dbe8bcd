//! Who may connect, and what each may see and change.
//!
//! A `user` proves a password by `scram`, and is slowed by the `backoff` after failures. From then
//! on the connection reaches catalogs only as they are `guarded` by the user's `pattern`s. Code
//! that keeps a table beyond one statement, as a pin or a draft, must ask the guard again.

mod backoff;
mod guarded;
mod pattern;
mod roots;
pub(crate) mod scram;
mod user;

pub(crate) use self::backoff::Backoff;
pub(crate) use self::guarded::Guarded;
pub(crate) use self::pattern::Pattern;
pub(crate) use self::roots::Roots;
pub(crate) use self::user::{User, Users};
