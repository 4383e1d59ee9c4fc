//! A typed column of a mirror, and where an object has its value.

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer};

use crate::selector::Selector;
use crate::value::Shape;

#[derive(Debug)]
pub struct Column {
    pub name: String,
    kind: Type,
    paths: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Type {
    /// Another object's ID, with an index.
    Reference,
    /// The same without an index, since rows are seldom looked up by it.
    Link,
    Text,
    Integer,
    Number,
    Boolean,
    Time,
    Json,
}

pub(super) fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Column>, D::Error> {
    let column = |kind, line: &str| {
        let (name, paths) = line.split_once(" = ").unwrap_or((line, line));
        Column { name: name.to_owned(), kind, paths: paths.split(" | ").map(str::to_owned).collect() }
    };
    let by_type = IndexMap::<Type, Vec<String>>::deserialize(deserializer)?;
    Ok(by_type.iter().flat_map(|(kind, lines)| lines.iter().map(|line| column(*kind, line))).collect())
}

/// For a path of the catalog's.
pub(super) fn shaped(shape: Shape, path: &str) -> Selector {
    Selector::Shaped(shape, Box::new(Selector::parse(path).expect("the catalog's paths are valid")))
}

impl Column {
    pub fn shape(&self) -> Shape {
        match self.kind {
            Type::Reference | Type::Link | Type::Text => Shape::Text,
            Type::Integer => Shape::Integer,
            Type::Number => Shape::Number,
            Type::Boolean => Shape::Boolean,
            Type::Time => Shape::Time,
            Type::Json => Shape::Any,
        }
    }

    pub fn sql_type(&self) -> &'static str {
        match self.kind {
            Type::Reference | Type::Link | Type::Text => "text",
            Type::Integer => "bigint",
            Type::Number => "numeric",
            Type::Boolean => "boolean",
            Type::Time => "timestamptz",
            Type::Json => "jsonb",
        }
    }

    pub(super) fn is_indexed(&self) -> bool {
        self.kind == Type::Reference
    }

    /// It finds nothing where the object has no such member, or one of a shape that the column cannot hold.
    /// `own` and `parent` are the paths of the object and of its parent.
    pub fn selector(&self, own: &str, parent: &str) -> Selector {
        let whole =
            |path: &String| path.strip_prefix('^').map_or(format!("{own}.{path}"), |it| format!("{parent}.{it}"));
        // A reference may have been expanded to its object.
        let endings: &[&str] = if matches!(self.kind, Type::Reference | Type::Link) { &["", ".id"] } else { &[""] };
        let paths = self.paths.iter().map(whole).flat_map(|path| endings.iter().map(move |it| format!("{path}{it}")));
        Selector::First(paths.map(|path| shaped(self.shape(), &path)).collect())
    }
}
