//! The text of an upsert's statements.

use std::ops::Range;

use crate::effects::catalog::Type;
use crate::effects::function::variable;
use crate::error::NO_ROWS_WAIT;
use crate::model::sql::{Statement, identifier, literal};

pub struct Text {
    pub table: String,
    /// The first so many cells, and arguments, are the key.
    pub key_count: usize,
    pub cells: Vec<Cell>,
}

/// A column, and what a new row and an old one get in it.
pub struct Cell {
    pub column: String,
    pub inserted: Source,
    pub updated: Option<Source>,
}

#[derive(Clone, PartialEq)]
pub enum Source {
    /// From one.
    Argument(usize),
    /// An argument that is NULL in a redo, which leaves the state alone.
    State(usize),
    Computed(Expression),
}

#[derive(Clone, PartialEq)]
pub struct Expression {
    /// A SELECT that gives the value.
    pub query: Statement,
    /// How many arguments come before its parameters.
    pub before: usize,
    pub type_sql: String,
    pub is_not_null: bool,
    pub is_look_up: bool,
}

/// Gives the SQL for an argument, from one.
pub type Values<'v> = &'v dyn Fn(usize) -> String;

impl Text {
    pub fn writes_to(&self, column: &str) -> bool {
        self.cells.iter().any(|cell| cell.column == identifier(column))
    }

    /// The first so many parts of the key.
    pub fn has_key(&self, count: usize, value: Values) -> String {
        let parts = (1..=count).zip(&self.cells).map(|(number, cell)| format!("{} = {}", cell.column, value(number)));
        parts.collect::<Vec<_>>().join(" AND ")
    }

    pub fn list(&self, cells: Range<usize>) -> String {
        Vec::from_iter(self.cells[cells].iter().map(|cell| cell.column.as_str())).join(", ")
    }

    /// `computed` gives the SQL for the computed value of a cell, from zero.
    pub fn update(&self, value: Values, computed: Values) -> String {
        let assignments = self.assignments(value, computed);
        format!("UPDATE {} SET {assignments} WHERE {}", self.table, self.has_key(self.key_count, value))
    }

    pub fn insert(&self, value: Values, computed: Values) -> String {
        let values = self.cells.iter().enumerate().map(|(at, cell)| match cell.inserted {
            Source::Argument(number) | Source::State(number) => value(number),
            Source::Computed(_) => computed(at),
        });
        let (columns, values) = (self.list(0..self.cells.len()), Vec::from_iter(values).join(", "));
        format!("INSERT INTO {} ({columns}) SELECT {values}", self.table)
    }

    fn assignments(&self, value: Values, computed: Values) -> String {
        // With nothing else to write, the key is set to itself.
        let first =
            if self.cells[self.key_count..].iter().any(|cell| cell.updated.is_some()) { self.key_count } else { 0 };
        let parts = self.cells.iter().enumerate().skip(first).filter_map(|(at, Cell { column, updated, .. })| {
            Some(match updated.as_ref()? {
                Source::Argument(number) => format!("{column} = {}", value(*number)),
                Source::State(number) => format!("{column} = coalesce({}, {column})", value(*number)),
                Source::Computed(_) => format!("{column} = {}", computed(at)),
            })
        });
        parts.collect::<Vec<_>>().join(", ")
    }

    /// The code of the ops that insert, that update, and that do whichever is needed. Each expression runs once.
    pub fn writes(&self) -> [String; 3] {
        let computed = |at: usize| format!("hk_value_{at}");
        let (mut declared, mut for_both, mut for_update, mut for_insert) =
            <(String, String, String, String)>::default();
        for (at, cell) in self.cells.iter().enumerate() {
            let Source::Computed(inserted) = &cell.inserted else { continue };
            declared += &format!("{} {}; ", computed(at), inserted.type_sql);
            if cell.updated.as_ref() == Some(&cell.inserted) {
                for_both += &evaluate(cell, inserted, &computed(at));
                continue;
            }
            for_insert += &evaluate(cell, inserted, &computed(at));
            if let Some(Source::Computed(updated)) = &cell.updated {
                let exists = format!("SELECT FROM {} WHERE {}", self.table, self.has_key(self.key_count, &variable));
                for_update += &format!("IF EXISTS ({exists}) THEN {} END IF; ", evaluate(cell, updated, &computed(at)));
            }
        }
        let update = format!("{for_update}{};", self.update(&variable, &computed));
        let insert = format!("{for_insert}{};", self.insert(&variable, &computed));
        let either = format!("{update} IF NOT FOUND THEN {insert} END IF;");
        [insert, update, either].map(|code| format!("DECLARE {declared}BEGIN {for_both}{code} END;"))
    }

    /// Only without computed columns.
    pub fn write_many(&self, types: &[Type]) -> String {
        let (width, none) = (types.len(), |_| String::new());
        let insert = self.insert(&|number| format!("hk_args[hk_at + {number}]::{}", types[number - 1].sql), &none);
        let assignments = self.assignments(&|number| format!("excluded.{}", self.cells[number - 1].column), &none);
        format!(
            "hk_count := hk_args[hk_used + 1]::int * {width};
            {insert} FROM generate_series(hk_used + 1, hk_used + hk_count::int, {width}) hk_at
            ON CONFLICT ({}) DO UPDATE SET {assignments};
            hk_used := hk_used + 1 + hk_count;",
            self.list(0..self.key_count)
        )
    }

    /// For an op that declares the parent. The number of items and their keys come after that.
    pub fn prune(&self, parent_count: usize, types: &[Type]) -> String {
        let (start, width) = (format!("hk_used + {}", parent_count + 1), self.key_count - parent_count);
        let key = (1..)
            .zip(&types[parent_count..self.key_count])
            .map(|(number, it)| format!("hk_args[hk_at + {number}]::{}", it.sql));
        // In this form Postgres hashes the list, however few rows it expects.
        format!(
            "hk_count := hk_args[{start}]::int * {width};
            DELETE FROM {} WHERE {} AND (({}) IN (
                SELECT {} FROM generate_series({start}, {start} + hk_count::int - 1, {width}) hk_at)) IS NOT TRUE;
            hk_used := hk_used + 1 + hk_count;",
            self.table,
            self.has_key(parent_count, &variable),
            self.list(parent_count..self.key_count),
            Vec::from_iter(key).join(", ")
        )
    }
}

/// NULL for a column that cannot hold it is a row that is not there yet.
fn evaluate(cell: &Cell, expression: &Expression, into: &str) -> String {
    let mut code = format!("{into} := ({}); ", expression.query.render(|number| variable(expression.before + number)));
    if expression.is_not_null {
        let message = literal(&format!(
            "the expression for the NOT NULL column {} gives NULL, as a look-up does that finds no row",
            cell.column
        ));
        code +=
            &format!("IF {into} IS NULL THEN RAISE USING ERRCODE = '{NO_ROWS_WAIT}', MESSAGE = {message}; END IF; ");
    }
    code
}
