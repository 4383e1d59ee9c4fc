//! Who may import whom. An import counts for the file that defines the item, wherever it is re-exported.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

use crate::rig::ROOT;

type Name = Vec<String>;

#[derive(Default)]
struct File {
    /// Every path that it writes, but for those of `pub use`.
    paths: Vec<Name>,
    /// What its `use` statements bring in, by the last word.
    imported: BTreeMap<String, Name>,
    /// Its string literals.
    texts: Vec<String>,
}

fn is(token: Option<&TokenTree>, word: &str) -> bool {
    token.is_some_and(|it| !matches!(it, TokenTree::Group(_)) && it.to_string() == word)
}

/// Takes one path off the front, and gives several if it ends in braces.
fn take_path(tokens: &mut &[TokenTree], mut path: Name) -> Vec<Name> {
    while let Some((first, rest)) = tokens.split_first() {
        match first {
            TokenTree::Ident(word) if word == "self" && !path.is_empty() => {}
            TokenTree::Ident(word) => path.push(word.to_string()),
            TokenTree::Group(list) if list.delimiter() == Delimiter::Brace => {
                *tokens = rest;
                let list = Vec::from_iter(list.stream());
                let items = list.split(|it| is(Some(it), ",")).filter(|item| !item.is_empty());
                return items.flat_map(|mut item| take_path(&mut item, path.clone())).collect();
            }
            _ => break,
        }
        *tokens = rest;
        if !(is(rest.first(), ":") && is(rest.get(1), ":")) {
            break;
        }
        *tokens = &rest[2..];
    }
    vec![path]
}

impl File {
    fn read(&mut self, stream: TokenStream) {
        let all = Vec::from_iter(stream);
        let (mut tokens, mut is_public) = (&all[..], false);
        while let Some((first, rest)) = tokens.split_first() {
            match first {
                TokenTree::Ident(word) if word == "mod" => tokens = &rest[2..],
                TokenTree::Ident(word) if word == "pub" => (tokens, is_public) = (rest, true),
                TokenTree::Ident(word) if word == "use" && !is(rest.first(), "<") => {
                    tokens = rest;
                    let paths = take_path(&mut tokens, Vec::new());
                    self.imported.extend(paths.iter().map(|path| (path[path.len() - 1].clone(), path.clone())));
                    self.paths.extend(paths.into_iter().filter(|_| !is_public));
                }
                TokenTree::Ident(_) => {
                    self.paths.extend(take_path(&mut tokens, Vec::new()));
                    is_public = false;
                }
                TokenTree::Group(group) => {
                    // `pub(crate)`, and doc comments.
                    let is_aside = ["(crate)", "(super)"].contains(&&*group.to_string())
                        || is(group.stream().into_iter().next().as_ref(), "doc");
                    if !is_aside {
                        self.read(group.stream());
                    }
                    tokens = rest;
                }
                other => {
                    self.texts.extend(matches!(other, TokenTree::Literal(_)).then(|| other.to_string()));
                    (tokens, is_public) = (rest, false);
                }
            }
        }
    }
}

struct Crate(BTreeMap<Name, File>);

impl Crate {
    fn at(folder: &str) -> Self {
        let mut this = Self(BTreeMap::new());
        this.add(&Path::new(ROOT).join(folder).join("src"), &[]);
        this
    }

    fn add(&mut self, folder: &Path, parent: &[String]) {
        for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let stem = path.file_stem().unwrap().to_str().unwrap().to_owned();
            let name = [parent, &Vec::from_iter(Some(stem).filter(|it| it != "mod" && it != "lib"))].concat();
            if path.is_dir() {
                self.add(&path, &name);
            } else if path.extension().is_some_and(|it| it == "rs") {
                self.0.entry(name).or_default().read(std::fs::read_to_string(path).unwrap().parse().unwrap());
            }
        }
    }

    /// The file that defines what this path means in `file`. `None` for another crate's.
    fn definer(&self, file: &[String], path: &[String]) -> Option<Name> {
        let Some((first, rest)) = path.split_first() else { return Some(file.to_vec()) };
        let child = [file, std::slice::from_ref(first)].concat();
        match (first.as_str(), self.0[file].imported.get(first)) {
            ("crate", _) => self.definer(&[], rest),
            ("super", _) => self.definer(&file[..file.len() - 1], rest),
            _ if self.0.contains_key(&child) && (!rest.is_empty() || !self.0[file].imported.contains_key(first)) => {
                self.definer(&child, rest)
            }
            (_, Some(origin)) if origin.len() > 1 && self.is_own(file, &origin[0]) => {
                self.definer(file, &[origin, rest].concat())
            }
            (_, Some(_)) => None,
            (_, None) => Some(file.to_vec()),
        }
    }

    fn is_own(&self, file: &[String], first: &String) -> bool {
        first == "crate" || first == "super" || self.0.contains_key(&[file, std::slice::from_ref(first)].concat())
    }

    /// Each as `folder/file`.
    fn imports(&self) -> BTreeSet<(String, String)> {
        let of_file = |(name, file): (&Name, &File)| {
            // A lone word in lower case is more often a variable than a module.
            let is_item = |path: &&Name| path.len() > 1 || path[0].starts_with(char::is_uppercase);
            let used = file.paths.iter().filter(is_item).filter_map(|path| self.definer(name, path));
            Vec::from_iter(used.filter(|other| other != name).map(|other| (name.join("/"), other.join("/"))))
        };
        self.0.iter().flat_map(of_file).collect()
    }
}

/// The imports that lie on a circle, or between two.
fn circles(mut imports: BTreeSet<(String, String)>) -> BTreeSet<(String, String)> {
    loop {
        let (users, used): (BTreeSet<_>, BTreeSet<_>) = imports.iter().cloned().unzip();
        let before = imports.len();
        imports.retain(|(from, to)| users.contains(to) && used.contains(from));
        if imports.len() == before {
            return imports;
        }
    }
}

fn crates() -> Vec<PathBuf> {
    let folders = std::fs::read_dir(ROOT).unwrap().map(|entry| entry.unwrap().path()).chain([ROOT.into()]);
    folders.filter(|folder| folder.join("src/lib.rs").exists()).collect()
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    assert!(crates().len() >= 10);
    let of_crate = |folder: PathBuf| circles(Crate::at(folder.to_str().unwrap()).imports()).into_iter();
    let found = Vec::from_iter(crates().into_iter().flat_map(of_crate).map(|(from, to)| format!("{from} → {to}")));
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn the_consumers_folders_use_only_those_below_them() {
    let below = |folder: &str| match folder {
        "error" | "model" => "",
        "decide" | "store" => "error model",
        "effects" => "error model decide store",
        "engine" | "outbound" => "error model decide store effects",
        "worker" | "drill" => "error model decide store effects engine outbound",
        other => panic!("{other} has no place among the layers"),
    };
    let (folder, imports) = (|file: &str| file.split('/').next().unwrap().to_owned(), Crate::at("consumer").imports());
    assert!(imports.contains(&("worker/feed".to_owned(), "engine/report".to_owned())), "a re-export is followed");
    for (from, to) in imports {
        let is_allowed = folder(&from) == folder(&to) || below(&folder(&from)).split(' ').any(|it| it == folder(&to));
        assert!(is_allowed, "{from} uses {to}");
    }
}

#[test]
fn decisions_do_no_io_and_read_no_clock() {
    for (name, file) in Crate::at("consumer")
        .0
        .iter()
        .filter(|(name, _)| name.first().is_some_and(|it| it == "decide" || it == "model"))
    {
        for word in ["async", "PgConnection", "tokio", "fastrand", "Instant", "tracing"] {
            assert!(!file.paths.iter().flatten().any(|it| it == word), "{name:?} has {word}");
        }
        assert!(!file.paths.iter().any(|path| path.len() > 1 && path[path.len() - 1] == "now"), "{name:?}");
    }
}

#[test]
fn only_the_store_names_the_consumers_tables() {
    let migrations = std::fs::read_dir(format!("{ROOT}/consumer/migrations")).unwrap();
    let schema: String = migrations.map(|it| std::fs::read_to_string(it.unwrap().path()).unwrap()).collect();
    let made = ["CREATE TABLE ", "CREATE VIEW "].into_iter().flat_map(|opening| schema.split(opening).skip(1));
    let tables = Vec::from_iter(made.filter_map(|rest| rest.split_whitespace().next()));
    assert!(tables.contains(&"hookonce.ledger"));
    let mut naming = BTreeSet::new();
    for folder in ["consumer", "console", "mirror", "."] {
        for (name, file) in Crate::at(folder).0 {
            if file.texts.iter().any(|text| tables.iter().any(|table| text.contains(table))) {
                naming.insert(format!("{folder}/{}", name[0]));
            }
        }
    }
    assert_eq!(Vec::from_iter(naming), ["consumer/store"]);
}
