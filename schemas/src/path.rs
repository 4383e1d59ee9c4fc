//! The part of JSONPath that names one value: names, indexes and `[?@.name=='text']`.

use std::fmt;

/// Bounds the recursion of a walk over a body.
const STEPS_MAX: usize = 32;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    Name(String),
    /// Negative counts from the end.
    Index(i64),
    /// The first element whose value at `path` reads as `equals`.
    Find {
        path: Path,
        equals: String,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Path {
    pub steps: Vec<Step>,
    text: String,
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Path {
    pub fn parse(text: &str) -> Result<Self, String> {
        let wrong = |why: &str| format!("\"{text}\" is not a path: {why}");
        let mut rest = text.strip_prefix('$').ok_or_else(|| wrong("it must start with $"))?;
        let steps = steps(&mut rest, true).map_err(wrong)?;
        if !rest.is_empty() {
            return Err(wrong(&format!("cannot read \"{rest}\"; write an unusual name as ['name']")));
        }
        Ok(Self { steps, text: text.to_owned() })
    }
}

fn steps(rest: &mut &str, may_filter: bool) -> Result<Vec<Step>, &'static str> {
    let mut steps = Vec::new();
    while steps.len() <= STEPS_MAX {
        if eat(rest, ".") {
            let name = take_while(rest, |c| c.is_alphanumeric() || c == '_' || c == '-');
            if name.is_empty() {
                return Err("a name must follow each dot");
            }
            steps.push(Step::Name(name.to_owned()));
        } else if eat(rest, "[") {
            steps.push(bracket(rest, may_filter)?);
            if !eat(rest, "]") {
                return Err("a ] is missing");
            }
        } else {
            return Ok(steps);
        }
    }
    Err("it has more than 32 steps")
}

fn bracket(rest: &mut &str, may_filter: bool) -> Result<Step, &'static str> {
    const FILTER: &str = "a filter is written [?@.name=='text']";
    if eat(rest, "*") {
        return Err("[*] gives many values, so it can only end a for_each");
    }
    if may_filter && eat(rest, "?") {
        let in_parentheses = eat(rest, "(");
        if !eat(rest, "@") {
            return Err(FILTER);
        }
        let path = Path { steps: steps(rest, false)?, text: String::new() };
        if !eat(rest, "==") {
            return Err(FILTER);
        }
        let equals = match quoted(rest)? {
            Some(text) => text,
            None => match take_while(rest, |c| c.is_ascii_alphanumeric() || c == '-' || c == '.') {
                "" => return Err(FILTER),
                word => word.to_owned(),
            },
        };
        return if in_parentheses && !eat(rest, ")") { Err(FILTER) } else { Ok(Step::Find { path, equals }) };
    }
    if let Some(name) = quoted(rest)? {
        return Ok(Step::Name(name));
    }
    let index = take_while(rest, |c| c.is_ascii_digit() || c == '-');
    index.parse().map(Step::Index).map_err(|_| "brackets hold an index, a 'name' or a filter")
}

fn quoted(rest: &mut &str) -> Result<Option<String>, &'static str> {
    let mut chars = rest.trim_start().chars();
    let Some(quote @ ('\'' | '"')) = chars.next() else { return Ok(None) };
    let mut text = String::new();
    loop {
        match chars.next().ok_or("a quote is not closed")? {
            '\\' => match chars.next() {
                Some(c @ ('\\' | '\'' | '"')) => text.push(c),
                _ => return Err("a backslash escapes only a quote or itself"),
            },
            c if c == quote => break,
            c => text.push(c),
        }
    }
    *rest = chars.as_str();
    Ok(Some(text))
}

fn eat(rest: &mut &str, token: &str) -> bool {
    rest.trim_start().strip_prefix(token).map(|after| *rest = after).is_some()
}

fn take_while<'a>(rest: &mut &'a str, keep: impl Fn(char) -> bool) -> &'a str {
    let text = rest.trim_start();
    let (taken, after) = text.split_at(text.find(|c| !keep(c)).unwrap_or(text.len()));
    *rest = after;
    taken
}
