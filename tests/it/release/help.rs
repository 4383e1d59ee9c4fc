//! Every command, argument, flag and variable in the release's `--help` is in today's.

use std::collections::BTreeSet;

use super::fixture::text;
use crate::rig::*;

/// What a page of help lets a caller write, free of its wording and layout.
fn offers(page: &str) -> BTreeSet<String> {
    let mut offers = BTreeSet::new();
    let (mut section, mut subject, mut arguments) = ("", String::new(), 0);
    for line in page.lines().filter(|line| !line.trim().is_empty()) {
        if !line.starts_with(' ') {
            section = line;
            continue;
        }
        let head = line.trim_start().split("  ").next().unwrap();
        // A description on a line of its own is indented further.
        let is_entry = !line.starts_with("       ");
        match section {
            "Arguments:" if is_entry => {
                arguments += 1;
                subject = format!("argument {arguments}");
                offers.insert(subject.clone());
                offers.extend(head.ends_with("...").then(|| format!("{subject} repeated")));
            }
            "Options:" if is_entry => {
                let value = if head.contains('<') { " with a value" } else { "" };
                for flag in head.split([' ', ',']).filter(|word| word.starts_with('-')) {
                    subject = format!("{flag}{value}");
                    offers.insert(subject.clone());
                }
            }
            "Arguments:" | "Options:" => {}
            _ => continue,
        }
        for note in ["env", "default", "possible values"] {
            let Some((_, rest)) = line.split_once(&format!("[{note}: ")) else { continue };
            let values = rest.split([']', '=']).next().unwrap().split(", ");
            offers.extend(values.map(|value| format!("{subject}, {note}: {value}")));
        }
    }
    offers
}

/// How many values a caller must give.
fn demands(page: &str) -> usize {
    page.lines().find(|line| line.starts_with("Usage:")).unwrap().matches('<').count()
}

#[tokio::test]
async fn every_command_and_flag_is_still_there() {
    let (rig, released) = (Rig::new("", "").await, text("recorded/help.txt"));
    let pages = Vec::from_iter(released.split("==> ").skip(1).map(|page| page.split_once('\n').unwrap()));
    assert_eq!(pages.len(), 24);
    for (line, old) in pages {
        let new = rig.cli(line).await.expect(0, &[]).out;
        assert!(offers(old).contains("--config with a value, env: HOOKONCE_CONFIG"), "{line} was misread");
        let gone = &offers(old) - &offers(&new);
        assert!(gone.is_empty(), "{line} has lost {gone:?}");
        assert!(demands(&new) <= demands(old), "{line} asks for more:\n{new}");
    }
}
