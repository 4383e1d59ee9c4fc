//! Everything that commands show. Text may come from a payload, so control characters are spelled out here.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use comfy_table::{Table, presets};
use hookonce_consumer::Tally;
pub use hookonce_schemas::names::counted as count;
use hookonce_schemas::names::printable;
pub use hookonce_schemas::time::shown as time;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

pub fn line(text: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{}", printable(&text.to_string()))
}

/// On standard error, which keeps it out of pipes.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&text.to_string()));
}

/// Untouched for a pipe, and made harmless for a terminal.
pub fn body(text: &str) -> io::Result<()> {
    if io::stdout().is_terminal() { text.lines().try_for_each(line) } else { io::stdout().write_all(text.as_bytes()) }
}

pub fn json(value: &impl Serialize) -> io::Result<()> {
    writeln!(io::stdout(), "{}", serde_json::to_string_pretty(value)?)
}

pub fn table<'h>(
    header: impl IntoIterator<Item = &'h str>,
    rows: impl IntoIterator<Item = impl IntoIterator<Item = String>>,
) -> io::Result<()> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header.into_iter().map(printable));
    table.add_rows(rows.into_iter().map(|row| row.into_iter().map(|cell| printable(&cell).into_owned())));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    writeln!(io::stdout(), "{}", table.trim_fmt())
}

pub fn tallies<'t>(first: &str, rows: impl IntoIterator<Item = (String, &'t Tally)>) -> io::Result<()> {
    let rows = Vec::from_iter(rows);
    let row = |(name, it): &(String, &Tally)| {
        let counts = [it.applied, it.duplicates, it.stale, it.skipped, it.waiting, it.dead];
        std::iter::once(name.clone()).chain(counts.map(|it| it.to_string()))
    };
    table([first, "APPLIED", "DUPLICATES", "STALE", "SKIPPED", "WAITING", "DEAD"], rows.iter().map(row))?;
    let mut with_tasks = rows.iter().filter(|(_, it)| it.queued > 0);
    with_tasks.try_for_each(|(name, it)| line(format!("{name} has queued {}", count(it.queued, "task"))))
}

/// A bar on standard error, if that is a terminal. The function takes what is done and the total.
pub fn progress(doing: &'static str) -> impl Fn(u64, u64) + Sync {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {human_pos}/{human_len}, {eta} left")
        .expect("the template is valid");
    let bar = ProgressBar::no_length().with_style(style).with_message(doing).with_finish(ProgressFinish::AndClear);
    move |done, total| {
        bar.set_length(total);
        bar.set_position(done);
    }
}

/// The same where the total is not known.
pub fn counter(what: &'static str) -> impl Fn(u64) + Sync {
    let style = ProgressStyle::with_template("{human_pos} {msg}").expect("the template is valid");
    let bar = ProgressBar::no_length().with_style(style).with_message(what).with_finish(ProgressFinish::AndClear);
    move |done| bar.set_position(done)
}

/// Whether a bar can be seen.
pub fn has_terminal() -> bool {
    io::stderr().is_terminal()
}

/// Two tenants may each have an event of one ID.
pub fn of_tenant(name: &str, tenant: Option<&str>) -> String {
    tenant.map_or_else(|| name.to_owned(), |tenant| format!("{name} ({tenant})"))
}
