//! Python and Node, with the packages and drivers that `scripts/build-workers` has installed.

use std::path::Path;

use super::ROOT;

/// For `PATH`. It has `python`, `tsx` and `prisma`.
pub fn path() -> String {
    let installed = format!("{ROOT}/tests/workers/node_modules/hookonce");
    assert!(Path::new(&installed).exists(), "the packages are not installed; run scripts/build-workers");
    format!("{ROOT}/tests/workers/.venv/bin:{ROOT}/tests/workers/node_modules/.bin:{}", std::env::var("PATH").unwrap())
}

/// As if the project in this folder had installed them.
pub fn link_node_modules(folder: &Path) {
    std::os::unix::fs::symlink(format!("{ROOT}/tests/workers/node_modules"), folder.join("node_modules")).unwrap();
}
