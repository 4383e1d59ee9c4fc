//! Text with `{names}` in it. Whoever fills it in escapes each value for the place where the text goes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Text in which {name} stands for a field. {{ and }} are braces.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Template {
    /// Each name, with the text before it.
    pieces: Vec<(String, String)>,
    tail: String,
}

impl TryFrom<String> for Template {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let (mut template, mut rest) = (Self::default(), text.as_str());
        while let Some(at) = rest.find(['{', '}']) {
            template.tail += &rest[..at];
            rest = &rest[at..];
            if rest.starts_with("{{") || rest.starts_with("}}") {
                template.tail += &rest[..1];
                rest = &rest[2..];
                continue;
            }
            let (name, after) = (rest.strip_prefix('{').and_then(|rest| rest.split_once('}')))
                .ok_or("a brace has no partner; write {field} for a value, or {{ and }} for braces")?;
            template.pieces.push((std::mem::take(&mut template.tail), name.trim().to_owned()));
            rest = after;
        }
        template.tail += rest;
        Ok(template)
    }
}

impl Template {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.pieces.iter().map(|(_, name)| name.as_str())
    }

    /// Each stretch of text, with the name that follows it.
    pub fn pieces(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.pieces.iter().map(|(text, name)| (text.as_str(), Some(name.as_str()))).chain([(self.tail.as_str(), None)])
    }

    pub fn fill<E>(&self, mut value: impl FnMut(&str) -> Result<String, E>) -> Result<String, E> {
        let mut text = String::new();
        for (before, name) in &self.pieces {
            text += before;
            text += &value(name)?;
        }
        Ok(text + &self.tail)
    }

    /// With a letter for each value, to judge the text that was written.
    pub fn outline(&self) -> String {
        self.pieces.iter().map(|(before, _)| format!("{before}x")).collect::<String>() + &self.tail
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_never_read_as_a_template() {
        let template = Template::try_from("{{a}}/{a}-{ b }}}".to_owned()).unwrap();
        assert_eq!(template.fill(|name| Ok::<_, ()>(format!("{{{name}!}}"))).unwrap(), "{a}/{a!}-{b!}}");
        for text in ["{a", "a}", "{a}}"] {
            assert!(Template::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}
