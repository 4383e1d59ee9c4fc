//! What `init --worker` adds: a task, its table, and a program that runs it.

pub const HANDLER: &str = include_str!("templates/task.toml");
pub const MIGRATION: &str = include_str!("templates/task.sql");
pub const TABLE: &str = "event_counts";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Language {
    Python,
    Typescript,
}

pub struct Program {
    pub file: &'static str,
    pub text: &'static str,
    /// What it needs beside hookonce's own package, which is installed by path.
    pub install: &'static str,
    pub run: &'static str,
}

impl Language {
    pub fn program(self) -> Program {
        match self {
            Self::Python => Program {
                file: "worker.py",
                text: include_str!("templates/worker.py"),
                install: "pip install 'psycopg[binary]'",
                run: "python worker.py",
            },
            Self::Typescript => Program {
                file: "worker.ts",
                text: include_str!("templates/worker.ts"),
                install: "npm install pg tsx @types/pg",
                run: "node --import tsx worker.ts",
            },
        }
    }
}
