//! Handlers on the tables that real applications have, and what `check` and the drill foresee there.

mod computed;
mod foresight;
mod lists;
mod ties;
