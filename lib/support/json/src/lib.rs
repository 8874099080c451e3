//! Refuses a repeated key in JSON, of which the parser would keep the last in silence.

use std::collections::HashSet;
use std::fmt;

use serde::de::{self, Deserialize, DeserializeOwned, Deserializer, MapAccess, SeqAccess, Visitor};

/// Parses a user's JSON, whose keys must differ in more than letter case and outer spaces.
pub fn parse<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_str::<DistinctKeys>(text)?;
    serde_json::from_str(text)
}

/// Parses from any document in which no object has a key twice. Letter case and spaces around a key
/// do not count, since our formats ignore them.
struct DistinctKeys;

impl<'de> Deserialize<'de> for DistinctKeys {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

macro_rules! accept {
    ($($visit:ident($($value:ty)?)),*) => {$(
        fn $visit<E>(self $(, _: $value)?) -> Result<Self, E> {
            Ok(self)
        }
    )*};
}

impl<'de> Visitor<'de> for DistinctKeys {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value")
    }

    accept!(visit_unit(), visit_none(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64));
    accept!(visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self, A::Error> {
        while list.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self, A::Error> {
        let mut seen = HashSet::new();
        while let Some(key) = object.next_key::<String>()? {
            if !seen.insert(key.trim().to_lowercase()) {
                return Err(de::Error::custom(format!("the key {key:?} is given twice")));
            }
            object.next_value::<Self>()?;
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn a_repeated_key_is_named_with_its_line() {
        assert!(parse::<Value>(r#"{"a": [{"a": 1}, {"a": -1.5}], "b": null, "c": true}"#).is_ok());
        let error = parse::<Value>("{\"a\": [{\"on\": 1,\n\"On \": 2}]}").unwrap_err();
        assert_eq!(error.to_string(), "the key \"On \" is given twice at line 2 column 5");
    }
}
