//! Who is asking, and what they may do.

mod guesses;
mod sessions;
mod users;

pub use sessions::{SESSION_LASTS, Sessions};
pub use users::{COOKIE, Denied, Forbidden, User, Users, is_cross_site};
