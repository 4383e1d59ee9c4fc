//! One test's source, run on both logs.

use std::cell::Cell;

thread_local! {
    /// Rigs of this test have no `[kafka]`, and start `run` where it says `ingest`.
    pub static IS_BUILT_IN: Cell<bool> = const { Cell::new(false) };
}

/// For a file's tests that need no second process: each runs again, as `<file>::built_in::<test>`.
macro_rules! also_on_the_built_in_log {
    ($($test:ident),* $(,)?) => {
        mod built_in {
            $(#[test]
            fn $test() {
                crate::rig::logs::IS_BUILT_IN.set(true);
                super::$test();
                crate::rig::logs::IS_BUILT_IN.set(false);
            })*
        }
    };
}
pub(crate) use also_on_the_built_in_log;
