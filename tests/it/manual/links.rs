//! Every link within the project leads to a file, and to a heading in it.

use std::collections::BTreeSet;

use super::page::Page;

/// As GitHub makes them.
fn anchors(page: &Page) -> BTreeSet<String> {
    let anchor = |heading: &str| {
        let kept =
            heading.trim_start_matches('#').trim().chars().filter(|it| it.is_alphanumeric() || " -_".contains(*it));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    page.prose().lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

#[test]
fn every_link_leads_somewhere_and_every_page_is_linked() {
    let (pages, mut broken, mut linked) = (Page::all(), Vec::new(), BTreeSet::new());
    for page in &pages {
        let prose = page.prose();
        let targets = prose.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for target in targets.filter(|it| !it.contains("://")) {
            let (file, anchor) = target.split_once('#').map_or((target, None), |(file, anchor)| (file, Some(anchor)));
            let path = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            match path.canonicalize() {
                Ok(path) if anchor.is_none_or(|it| anchors(&Page::at(&path)).contains(it)) => _ = linked.insert(path),
                _ => broken.push(format!("{}: {target}", page.path.display())),
            }
        }
    }
    assert!(broken.is_empty() && linked.len() > 40, "{broken:#?}");
    let lost = pages[1..].iter().map(|it| it.path.canonicalize().unwrap()).find(|it| !linked.contains(it));
    assert_eq!(lost, None);
}
