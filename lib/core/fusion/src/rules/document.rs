//! A file of rules as a tree of values, each of which can be traced back to its line.

use std::fmt;

use anyhow::{Result, anyhow};
use ge_json::DistinctKeys;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

pub struct Document {
    text: String,
    is_json: bool,
    root: Value,
}

/// A part of the document, and the way to it.
#[derive(Clone)]
pub struct Item<'a> {
    pub value: &'a Value,
    pub path: Vec<Turn<'a>>,
}

#[derive(Clone, Copy)]
pub enum Turn<'a> {
    /// As the file spells it.
    Key(&'a str),
    Index(usize),
}

impl Document {
    /// Reads JSON or YAML.
    pub fn parse(text: &str) -> Result<Self> {
        // Text from a web page may have spaces that do not break, which neither format knows.
        let text = text.replace('\u{a0}', " ");
        let json_error = match ge_json::parse(&text) {
            Ok(root) => return Ok(Self { text, is_json: true, root }),
            Err(error) => error,
        };
        match serde_norway::from_str::<DistinctKeys>(&text).and_then(|_| serde_norway::from_str(&text)) {
            Ok(root) => Ok(Self { text, is_json: false, root }),
            // JSON's messages are the better ones for a file that is meant as JSON.
            Err(_) if text.trim_start().starts_with(['{', '[']) => {
                Err(anyhow!("not valid JSON: {json_error}"))
            }
            Err(yaml_error) => Err(anyhow!("not valid YAML: {yaml_error}")),
        }
    }

    pub fn root(&self) -> Item<'_> {
        Item { value: &self.root, path: Vec::new() }
    }

    /// The parsers keep no places, but their errors have one. So this parses the text again, and
    /// fails on purpose at the end of the path.
    pub fn line_of(&self, path: &[Turn]) -> usize {
        let line = if self.is_json {
            let outcome = FailAt(path).deserialize(&mut serde_json::Deserializer::from_str(&self.text));
            outcome.err().map(|error| error.line())
        } else {
            let outcome = FailAt(path).deserialize(serde_norway::Deserializer::from_str(&self.text));
            outcome.err().and_then(|error| error.location()).map(|location| location.line())
        };
        line.unwrap_or(1)
    }
}

impl<'a> Item<'a> {
    /// `None` unless it is an object.
    pub fn entries(&self) -> Option<Vec<(&'a str, Self)>> {
        let entry = |(key, value): (&'a String, _)| (key.trim(), self.child(Turn::Key(key), value));
        Some(self.value.as_object()?.iter().map(entry).collect())
    }

    /// Keys may have any letter case. An empty value is as good as none.
    pub fn get(&self, key: &str) -> Option<Self> {
        let mut entries = self.value.as_object()?.iter();
        let (name, value) = entries.find(|(name, _)| name.trim().eq_ignore_ascii_case(key))?;
        (!value.is_null()).then(|| self.child(Turn::Key(name), value))
    }

    /// A lone value counts as a list of one.
    pub fn elements(&self) -> Vec<Self> {
        let element = |(index, value)| self.child(Turn::Index(index), value);
        match self.value.as_array() {
            Some(values) => values.iter().enumerate().map(element).collect(),
            None => vec![self.clone()],
        }
    }

    fn child(&self, turn: Turn<'a>, value: &'a Value) -> Self {
        Self { value, path: [&self.path[..], &[turn]].concat() }
    }
}

/// Such as `match_rules[0].op_type`.
pub fn describe(path: &[Turn]) -> String {
    let spell = |turn: &Turn| match turn {
        Turn::Key(key) => format!(".{}", key.trim()),
        Turn::Index(index) => format!("[{index}]"),
    };
    path.iter().map(spell).collect::<String>().trim_start_matches('.').to_owned()
}

/// Follows a path, and fails where it ends. A visitor fails on any scalar by default.
struct FailAt<'a>(&'a [Turn<'a>]);

impl<'de> DeserializeSeed<'de> for FailAt<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for FailAt<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("more of the path")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        if let [Turn::Index(index), rest @ ..] = self.0 {
            for _ in 0..*index {
                list.next_element::<IgnoredAny>()?;
            }
            list.next_element_seed(FailAt(rest))?;
        }
        Err(de::Error::custom("the path ends here"))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        if let [Turn::Key(wanted), rest @ ..] = self.0 {
            while let Some(key) = object.next_key::<String>()? {
                if key == *wanted {
                    return object.next_value_seed(FailAt(rest));
                }
                object.next_value::<IgnoredAny>()?;
            }
        }
        Err(de::Error::custom("the path ends here"))
    }
}
