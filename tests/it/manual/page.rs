//! The pages of the manual, and their fenced blocks.

use std::path::{Path, PathBuf};

use crate::rig::ROOT;

pub struct Page {
    pub path: PathBuf,
    pub text: String,
}

pub struct Block<'p> {
    pub language: &'p str,
    pub text: &'p str,
}

impl Page {
    pub fn at(path: impl AsRef<Path>) -> Self {
        let path = Path::new(ROOT).join(path);
        Self { text: std::fs::read_to_string(&path).unwrap(), path }
    }

    pub fn all() -> Vec<Self> {
        let (mut pages, mut folders) = (
            ["README.md", "CONTRIBUTING.md"].map(Self::at).into_iter().collect::<Vec<_>>(),
            vec![Path::new(ROOT).join("docs")],
        );
        while let Some(folder) = folders.pop() {
            for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                if path.is_dir() {
                    folders.push(path);
                } else if path.extension().is_some_and(|it| it == "md") {
                    pages.push(Self::at(path));
                }
            }
        }
        pages
    }

    pub fn blocks(&self) -> impl Iterator<Item = Block<'_>> {
        let fenced = self.text.split("\n```").skip(1).step_by(2);
        fenced.map(|it| it.split_once('\n').unwrap()).map(|(language, text)| Block { language, text })
    }

    pub fn texts<'p>(&'p self, language: &'p str) -> impl Iterator<Item = &'p str> {
        self.blocks().filter(move |it| it.language == language).map(|it| it.text)
    }

    /// What stands outside its blocks.
    pub fn prose(&self) -> String {
        self.text.split("\n```").step_by(2).collect()
    }
}

impl Block<'_> {
    /// The file that a comment in its first line names.
    pub fn file(&self) -> Option<&str> {
        let name = self.text.lines().next()?.strip_prefix(['#', '-', '/'])?.split_once(' ')?.1;
        let extension = if self.language == "python" { "py" } else { self.language };
        Some(name).filter(|it| !it.contains(' ') && it.ends_with(&format!(".{extension}")))
    }
}
