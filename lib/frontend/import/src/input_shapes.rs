//! The `--input-shape` option, in the syntax of ATC's `--input_shape` and `--input_shape_range`.

use std::fmt::{self, Display, Formatter};
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};
use itertools::Itertools;

/// What the user says of one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Extent {
    Fixed(usize),
    /// `-1`
    Open,
    /// `low~high`, with both ends included.
    Range(usize, usize),
}

/// The shapes of some of a model's inputs, in the order in which the user wrote them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct InputShapes(Vec<(String, Vec<Extent>)>);

impl InputShapes {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &[Extent])> {
        self.0.iter().map(|(name, extents)| (name.as_str(), extents.as_slice()))
    }
}

impl From<Vec<(String, Vec<Extent>)>> for InputShapes {
    fn from(shapes: Vec<(String, Vec<Extent>)>) -> Self {
        Self(shapes)
    }
}

/// The largest size that a range can name, which is what `low~-1` means.
const LARGEST: usize = i64::MAX as usize;

impl FromStr for Extent {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let size = |text: &str| {
            let size = text.trim().parse().ok().filter(|&size| size <= LARGEST);
            size.with_context(|| format!("{:?} is not a size, -1 or a range such as 1~512", text.trim()))
        };
        let Some((low, high)) = text.split_once('~') else {
            return if text.trim() == "-1" { Ok(Self::Open) } else { size(text).map(Self::Fixed) };
        };
        let (low, high) = (size(low)?, if high.trim() == "-1" { LARGEST } else { size(high)? });
        ensure!(low <= high, "the range {low}~{high} is empty");
        Ok(if low == high { Self::Fixed(low) } else { Self::Range(low, high) })
    }
}

impl FromStr for InputShapes {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut shapes: Vec<(String, Vec<Extent>)> = Vec::new();
        for entry in text.split(';').map(str::trim).filter(|entry| !entry.is_empty()) {
            // TensorFlow's names hold a colon of their own.
            let Some((name, sizes)) = entry.rsplit_once(':').filter(|(name, _)| !name.trim().is_empty())
            else {
                bail!("{entry:?} has no input name\n  help: write it as \"image:1,3,224,224;mask:1,-1\"");
            };
            let (name, sizes) = (name.trim(), sizes.trim());
            let sizes =
                sizes.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(sizes).trim();
            let extents = match sizes {
                "" => Vec::new(),
                _ => sizes
                    .split(',')
                    .map(str::parse)
                    .try_collect()
                    .with_context(|| format!("input {name:?}"))?,
            };
            ensure!(shapes.iter().all(|(other, _)| other != name), "input {name:?} is listed twice");
            shapes.push((name.to_owned(), extents));
        }
        Ok(Self(shapes))
    }
}

impl Display for Extent {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Fixed(size) => write!(f, "{size}"),
            Self::Open => f.write_str("-1"),
            Self::Range(low, LARGEST) => write!(f, "{low}~-1"),
            Self::Range(low, high) => write!(f, "{low}~{high}"),
        }
    }
}

impl Display for InputShapes {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let entry = |(name, extents): (&str, &[Extent])| format!("{name}:{}", extents.iter().join(","));
        f.write_str(&self.iter().map(entry).join(";"))
    }
}

#[cfg(test)]
mod tests {
    use super::InputShapes;

    fn tidied(text: &str) -> String {
        text.parse::<InputShapes>().map_or_else(|error| format!("{error:#}"), |shapes| shapes.to_string())
    }

    #[test]
    fn shapes_are_read_as_people_type_them() {
        assert_eq!(tidied(" x: 4, 24 ; mask: 16 ;"), "x:4,24;mask:16");
        assert_eq!(tidied("x:0:-1,1 ~ 64;c:"), "x:0:-1,1~64;c:");
        assert_eq!(tidied("a:[1~8,3,2~-1,5~5]"), "a:1~8,3,2~-1,5");
    }

    #[test]
    fn mistakes_name_the_input() {
        assert_eq!(tidied("x:1,-2"), "input \"x\": \"-2\" is not a size, -1 or a range such as 1~512");
        assert_eq!(tidied("x:9~3"), "input \"x\": the range 9~3 is empty");
        assert_eq!(tidied("x:1;x:2"), "input \"x\" is listed twice");
        assert!(tidied("1,3").starts_with("\"1,3\" has no input name"));
    }
}
