//! The `toml` blocks that no script of their page runs.

use std::path::Path;

use base64::prelude::*;

use super::page::{Block, Page};
use crate::rig::*;

/// Each block is completed with what the docs take for granted. Its SQL runs on the page's `sql` blocks.
#[tokio::test]
async fn every_config_example_in_the_docs_loads_and_fits_its_tables() {
    let key = String::from_utf8(openssl::rsa::Rsa::generate(2048).unwrap().private_key_to_pem().unwrap()).unwrap();
    let mut checked = 0;
    for whole in Page::all() {
        let (page, blocks) = (&whole.path, |language| Vec::from_iter(whole.texts(language)));
        // An example's guide quotes its config, which `examples` runs whole.
        let example = Path::new(ROOT).join("examples").join(page.file_stem().unwrap()).join("hookonce.toml");
        if let Ok(config) = std::fs::read_to_string(&example) {
            for block in blocks("toml") {
                assert!(
                    config.contains(block),
                    "{} is not quoted from {}:\n{block}",
                    page.display(),
                    example.display()
                );
            }
            continue;
        }
        let is_run = |block: &Block| block.file().is_some() && !blocks("sh").is_empty();
        let fragments =
            whole.blocks().filter(|it| it.language == "toml" && !is_run(it) && !it.text.starts_with("[dependencies]"));
        let fragments = Vec::from_iter(fragments.map(|it| it.text));
        if fragments.is_empty() {
            continue;
        }
        let tables: Vec<_> = blocks("sql").into_iter().filter(|block| block.contains("CREATE TABLE")).collect();
        let mut rig = Rig::new(&tables.join("\n"), APPEND).await;
        for block in fragments {
            rig.env.clear();
            for name in block.split("${").skip(1).filter_map(|rest| rest.split_once('}')).map(|(name, _)| name) {
                let own = format!("whsec_{}", BASE64_STANDARD.encode(name));
                let value = match name {
                    "KAFKA_BROKERS" => &rig.brokers,
                    _ if name.contains("DATABASE") => &rig.db.url,
                    _ if name.ends_with("PRIVATE_KEY") => &key,
                    _ if name.ends_with("HEX") => "c0ffee",
                    _ if name.ends_with("URL") => "http://127.0.0.1:1",
                    _ => &own,
                };
                rig.env.push((name.to_owned(), value.to_owned()));
            }
            let granted = [
                ("\ndatabase =", format!("database = \"{}\"\n", rig.db.url)),
                ("[kafka]", format!("[kafka]\nbrokers = \"{}\"\n", rig.brokers)),
                ("[sources.stripe]", "[sources.stripe]\nprovider = \"stripe\"\nsecrets = \"s\"\n".to_owned()),
                ("[sources.shop]", SHOP.to_owned()),
            ];
            let lacking: String = granted
                .into_iter()
                .filter(|(mark, _)| !format!("\n{block}").contains(mark))
                .map(|(_, text)| text)
                .collect();
            rig.write("hookonce.toml", format!("include = [\"example.toml\"]\n{lacking}"));
            rig.write("example.toml", block);
            let checked_now = rig.cli(if block.contains(".handlers.") { "check" } else { "check --offline" }).await;
            assert_eq!(checked_now.status, 0, "{}:\n{block}\n{}", page.display(), checked_now.err);
            checked += 1;
        }
    }
    assert!(checked >= 10, "only {checked} examples were found");
}
