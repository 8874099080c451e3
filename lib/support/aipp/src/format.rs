//! The formats of the images that AIPP reads.

/// How an image's bytes are laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(ascii_case_insensitive)]
pub enum Format {
    /// Three bytes a pixel.
    #[strum(serialize = "RGB888_U8")]
    Rgb,
    /// Four bytes a pixel, of which the first or the last is unused.
    #[strum(serialize = "XRGB8888_U8")]
    Xrgb,
    /// One byte a pixel.
    #[strum(serialize = "YUV400_U8")]
    Grey,
    /// Rows of Y, and then half as many rows of U, V pairs.
    #[strum(serialize = "YUV420SP_U8")]
    Nv12,
}

impl Format {
    /// The last axis of an array of such images.
    pub fn pixel_bytes(self) -> usize {
        match self {
            Self::Rgb => 3,
            Self::Xrgb => 4,
            Self::Grey | Self::Nv12 => 1,
        }
    }

    /// The rows of such an array, for every two rows of an image.
    pub fn rows_for_two(self) -> usize {
        if self == Self::Nv12 { 3 } else { 2 }
    }

    /// For one image of this height and width.
    pub fn image_bytes(self, [height, width]: [usize; 2]) -> usize {
        height * self.rows_for_two() / 2 * width * self.pixel_bytes()
    }
}
