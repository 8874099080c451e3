//! A file of rules as a tree of values, each with its line.

use std::collections::HashSet;
use std::fmt;

use anyhow::{Result, anyhow};
use serde::de::{self, Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::{DuplicateKeyPolicy, Spanned};

pub struct Document(Spanned<Node>);

/// A part of the document.
#[derive(Clone)]
pub struct Item<'a> {
    pub value: &'a Value,
    pub line: u64,
    /// The way to it, such as `[2].match_rules[0].op_type`.
    pub path: String,
    children: &'a [Spanned<Node>],
}

impl Document {
    /// Reads YAML, and so JSON too.
    pub fn parse(text: &str) -> Result<Self> {
        // Text from a web page may have spaces that do not break, which neither format knows.
        let text = text.replace('\u{a0}', " ");
        let options = serde_saphyr::options! {
            // Tensors are called `y`, `n` and `01`.
            strict_booleans: true,
            leading_zero_numbers_as_strings: true,
            allow_numeric_underscores: false,
            // `Node` refuses a repeated key itself, in any letter case.
            duplicate_keys: DuplicateKeyPolicy::LastWins,
            with_snippet: false,
        };
        serde_saphyr::from_str_with_options(&text, options).map(Self).map_err(|error| {
            match ge_json::parse::<IgnoredAny>(&text) {
                // JSON's messages are the better ones for a file that is meant as JSON.
                Err(error) if text.trim_start().starts_with(['{', '[']) => anyhow!("not valid JSON: {error}"),
                _ => anyhow!("not valid YAML: {error}"),
            }
        })
    }

    pub fn root(&self) -> Item<'_> {
        Item::new(&self.0, String::new())
    }
}

impl<'a> Item<'a> {
    fn new(node: &'a Spanned<Node>, path: String) -> Self {
        Self { value: &node.value.value, line: node.defined.line(), path, children: &node.value.children }
    }

    /// `None` unless it is an object.
    pub fn entries(&self) -> Option<Vec<(&'a str, Self)>> {
        let keys = self.value.as_object()?.keys().map(|key| key.trim());
        let entry = |(key, child)| (key, Self::new(child, format!("{}.{key}", self.path)));
        Some(keys.zip(self.children).map(entry).collect())
    }

    /// Keys may have any letter case. An empty value is as good as none.
    pub fn get(&self, key: &str) -> Option<Self> {
        let (_, item) = self.entries()?.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(key))?;
        (!item.value.is_null()).then_some(item)
    }

    /// A lone value counts as a list of one.
    pub fn elements(&self) -> Vec<Self> {
        let element = |(index, child)| Self::new(child, format!("{}[{index}]", self.path));
        match self.value.is_array() {
            true => self.children.iter().enumerate().map(element).collect(),
            false => vec![self.clone()],
        }
    }
}

#[derive(Default)]
struct Node {
    value: Value,
    /// A list's elements, or an object's values in the order of its keys.
    children: Vec<Spanned<Node>>,
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

macro_rules! scalars {
    ($($visit:ident($ty:ty)),*) => {$(
        fn $visit<E>(self, value: $ty) -> Result<Self, E> {
            Ok(Self { value: value.into(), ..self })
        }
    )*};
}

impl<'de> Visitor<'de> for Node {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value")
    }

    scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(child) = list.next_element()? {
            self.children.push(child);
        }
        Ok(Self { value: self.children.iter().map(|child| child.value.value.clone()).collect(), ..self })
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut object: A) -> Result<Self, A::Error> {
        let (mut entries, mut seen) = (Map::new(), HashSet::new());
        while let Some(Spanned { value: key, defined, .. }) = object.next_key::<Spanned<String>>()? {
            if !seen.insert(key.trim().to_lowercase()) {
                let line = defined.line();
                return Err(de::Error::custom(format!("the key {key:?} is given twice at line {line}")));
            }
            let child: Spanned<Self> = object.next_value()?;
            entries.insert(key, child.value.value.clone());
            self.children.push(child);
        }
        Ok(Self { value: entries.into(), ..self })
    }
}
