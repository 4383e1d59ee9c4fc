//! Lists `presets/`, so that a new provider is one new file.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=presets");
    let mut entries = Vec::new();
    for entry in fs::read_dir(env::current_dir()?.join("presets"))? {
        let path = entry?.path();
        if let Some(name) = path.file_stem().filter(|_| path.extension().is_some_and(|it| it == "toml")) {
            entries.push(format!("({name:?}, include_str!({path:?}))"));
        }
    }
    entries.sort();
    let list = Path::new(&env::var("OUT_DIR").map_err(io::Error::other)?).join("presets.rs");
    fs::write(list, format!("&[{}]", entries.join(", ")))
}
