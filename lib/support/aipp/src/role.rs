//! What AIPP makes of a compiled model's inputs.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result};
use serde::{Deserialize, Serialize};

/// What a model takes for one image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Picture {
    pub channels: usize,
    /// The height and width, unless one of them is open.
    pub size: Option<[usize; 2]>,
}

/// What a block expects its bytes to mean. A decoded picture is converted to this.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Encoding {
    Rgb,
    /// Four bytes a pixel, of which the first is unused.
    Xrgb,
    /// The same with the last unused.
    Rgbx,
    Grey,
    /// BT.601 with Y from 16 to 235, as in video.
    Nv12Narrow,
    /// BT.601 with Y from 0 to 255, as in JPEG.
    Nv12Full,
}

/// What an input is to AIPP.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// Images for static AIPP.
    Image(Encoding),
    /// Room for the images of dynamic AIPP, one after another.
    DynamicImage,
    /// The settings for those, which must give this picture.
    Settings(Picture),
}

/// The name of the extra input that dynamic AIPP adds for an image.
pub fn settings_input_name(image: &str) -> String {
    format!("{image}_aipp")
}

impl fmt::Display for Role {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Image(encoding) => write!(formatter, "{encoding}"),
            Self::DynamicImage => write!(formatter, "dynamic"),
            Self::Settings(Picture { channels, size }) => {
                let [height, width] = size.unwrap_or_default();
                write!(formatter, "settings {channels} {height} {width}")
            }
        }
    }
}

impl FromStr for Role {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match text.split(' ').collect::<Vec<_>>()[..] {
            ["dynamic"] => Self::DynamicImage,
            ["settings", channels, height, width] => Self::Settings(Picture {
                channels: channels.parse()?,
                size: Some([height.parse()?, width.parse()?]),
            }),
            _ => Self::Image(text.parse().ok().with_context(|| format!("{text:?} is no AIPP role"))?),
        })
    }
}
