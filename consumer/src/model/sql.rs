//! A team's SQL as text: where its statements end and where its `:parameters` stand. Postgres does the parsing.
//!
//! sqlparser's tokenizer would refuse SQL that Postgres takes, such as `E'\xc3\xa9'` and `(t)._x`, and a team's
//! migration that has run must go on being read.

pub const VERBS_ALLOWED: &str =
    "a handler can run SELECT, INSERT, UPDATE, DELETE, MERGE and CALL; hookonce begins and ends the transaction";

/// Comments are gone, and the text is cut at each parameter.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Statement {
    before: Vec<String>,
    /// One for each mention, so that each gets the type of its own place.
    pub parameters: Vec<String>,
    tail: String,
    /// The words outside all parentheses, in lower case.
    pub words: Vec<String>,
    /// Somewhere in parentheses, as in a WITH, it may change rows.
    changes_inside: bool,
}

impl Statement {
    /// `placeholder` is given each parameter's number, from one.
    pub fn render(&self, placeholder: impl Fn(usize) -> String) -> String {
        let pieces = self.before.iter().enumerate().map(|(index, text)| format!("{text}{}", placeholder(index + 1)));
        (pieces.collect::<String>() + &self.tail).trim().to_owned()
    }

    /// What it does, seen past any WITH. `None` for what a handler may not run, such as COMMIT or DDL.
    pub fn verb(&self) -> Option<&str> {
        let is_verb = |word: &&str| ["select", "insert", "update", "delete", "merge", "values", "call"].contains(word);
        let mut words = self.words.iter().map(String::as_str);
        match words.next() {
            Some("with") => words.find(is_verb),
            first => first.filter(is_verb),
        }
    }

    pub fn gives_rows(&self) -> bool {
        matches!(self.verb(), Some("select" | "values")) || self.words.iter().any(|word| word == "returning")
    }

    /// If Postgres counts no row for it, it has changed none.
    pub fn counts_its_changes(&self) -> bool {
        self.verb().is_some_and(is_change) && !self.changes_inside
    }

    /// An expression as a part of a statement.
    pub fn wrapped(mut self, before: &str, after: &str) -> Self {
        self.before.first_mut().unwrap_or(&mut self.tail).insert_str(0, before);
        self.tail.push_str(after);
        self
    }

    /// Its first words, to name it in a message.
    pub fn opening(&self) -> String {
        let text = self.render(|number| format!(":{}", self.parameters[number - 1]));
        format!("{} …", text.split_whitespace().take(3).collect::<Vec<_>>().join(" "))
    }
}

/// Cuts text into statements. With `parameters` off, as for migrations, a colon and `$1` are plain text.
pub fn split(text: &str, parameters: bool) -> Result<Vec<Statement>, String> {
    let (mut statements, mut current) = (Vec::new(), Statement::default());
    let (mut rest, mut depth, mut brackets) = (text, 0, 0);
    while let Some(first) = rest.chars().next() {
        let (token, after) = rest.split_at(token_length(rest, first)?);
        rest = after;
        let name = &rest[..word_length(rest)];
        // In `list[1:n]` the colon belongs to the slice.
        let in_slice = brackets > 0 && current.tail.ends_with(is_word_char);
        match token {
            _ if token.starts_with("--") || token.starts_with("/*") => current.tail.push(' '),
            ";" if depth == 0 => statements.push(std::mem::take(&mut current)),
            ":" if parameters && name.starts_with(is_word_start) && !in_slice => {
                current.before.push(std::mem::take(&mut current.tail));
                current.parameters.push(name.to_owned());
                rest = &rest[name.len()..];
            }
            "$" if parameters && name.starts_with(|c: char| c.is_ascii_digit()) => {
                return Err(format!("write parameters as :field, not as ${name}"));
            }
            _ => {
                depth += i32::from(token == "(") - i32::from(token == ")");
                brackets += i32::from(token == "[") - i32::from(token == "]");
                if depth == 0 && is_word_start(first) && !token.ends_with('\'') {
                    current.words.push(token.to_lowercase());
                }
                current.changes_inside |= depth > 0 && is_change(token);
                current.tail.push_str(token);
            }
        }
    }
    statements.push(current);
    statements.retain(|statement| !statement.parameters.is_empty() || !statement.tail.trim().is_empty());
    Ok(statements)
}

fn is_change(word: &str) -> bool {
    ["insert", "update", "delete", "merge"].iter().any(|verb| word.eq_ignore_ascii_case(verb))
}

fn is_word_start(c: char) -> bool {
    c.is_alphabetic() || c == '_'
}

fn is_word_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn word_length(text: &str) -> usize {
    text.find(|c| !is_word_char(c)).unwrap_or(text.len())
}

fn token_length(text: &str, first: char) -> Result<usize, String> {
    let closed_by = |close: &str, from: usize| text[from..].find(close).map(|at| from + at + close.len());
    let length = match first {
        '\'' | '"' => closed_by(&text[..1], 1),
        'e' | 'E' if text[1..].starts_with('\'') => escaped_string_length(text),
        '-' if text.starts_with("--") => closed_by("\n", 2).or(Some(text.len())),
        '/' if text.starts_with("/*") => comment_length(text),
        ':' if text.starts_with("::") => Some(2),
        '$' if !text[1..].starts_with(|c: char| c.is_ascii_digit()) => {
            let tag = 1 + word_length(&text[1..]);
            if text[tag..].starts_with('$') { closed_by(&text[..=tag], tag + 1) } else { Some(1) }
        }
        _ if is_word_char(first) => Some(text.find(|c| !is_word_char(c) && c != '$').unwrap_or(text.len())),
        _ => Some(first.len_utf8()),
    };
    length
        .ok_or_else(|| format!("a quote or a comment is not closed, from: {}", hookonce_schemas::names::excerpt(text)))
}

fn escaped_string_length(text: &str) -> Option<usize> {
    let (bytes, mut at) = (text.as_bytes(), 2);
    loop {
        match (bytes.get(at)?, bytes.get(at + 1)) {
            (b'\\', _) | (b'\'', Some(b'\'')) => at += 2,
            (b'\'', _) => return Some(at + 1),
            _ => at += 1,
        }
    }
}

fn comment_length(text: &str) -> Option<usize> {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 {
        (depth, at) = match text.as_bytes().get(at..at + 2)? {
            b"/*" => (depth + 1, at + 2),
            b"*/" => (depth - 1, at + 2),
            _ => (depth, at + 1),
        };
    }
    Some(at)
}

pub fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn literal(text: &str) -> String {
    format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rendered(text: &str) -> Vec<String> {
        split(text, true)
            .unwrap()
            .iter()
            .map(|it| it.render(|number| format!("<{}>", it.parameters[number - 1])))
            .collect()
    }

    #[test]
    fn finds_parameters_only_in_code() {
        let quoted = r#"SELECT ':a;', 'it''s :b', E'\':c', ":d", $$:e;$$, $x$ $$ :f $x$, a::text, l[1:n]"#;
        assert_eq!(rendered(quoted), [quoted]);
        assert_eq!(
            rendered("SELECT :a::int,:é, ARRAY[:b] -- :c;\n; /* :d /* ; */ */ ;SELECT x=:a"),
            ["SELECT <a>::int,<é>, ARRAY[<b>]", "SELECT x=<a>"]
        );
    }

    #[test]
    fn knows_what_a_statement_does() {
        for (text, verb, gives_rows) in [
            ("UPDATE t SET a = 1", Some("update"), false),
            ("with x as (delete from t returning a) Update u set a = 1", Some("update"), false),
            ("INSERT INTO t SELECT 1 ON CONFLICT (a) DO UPDATE SET a = 2 RETURNING a", Some("insert"), true),
            ("SELECT f()", Some("select"), true),
            ("COMMIT", None, false),
            ("CREATE TABLE t AS SELECT 1", None, false),
        ] {
            let statement = &split(text, true).unwrap()[0];
            assert_eq!((statement.verb(), statement.gives_rows()), (verb, gives_rows), "{text}");
        }
    }

    #[test]
    fn only_a_plain_change_counts_its_rows() {
        for (text, counts) in [
            ("WITH u AS (SELECT 1) INSERT INTO t SELECT * FROM u", true),
            ("WITH x AS (DELETE FROM t RETURNING a) UPDATE u SET a = 1", false),
            ("SELECT f() FROM t", false),
        ] {
            assert_eq!(split(text, true).unwrap()[0].counts_its_changes(), counts, "{text}");
        }
    }

    #[test]
    fn names_what_is_wrong() {
        assert!(split("SELECT $1", true).unwrap_err().contains(":field"));
        for text in ["SELECT 'a", "SELECT /* /* */", "SELECT $a$ b", "SELECT E'a\\'"] {
            assert!(split(text, true).unwrap_err().contains("not closed"), "{text}");
        }
    }
}
