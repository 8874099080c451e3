//! The settings of one image, in the form that the NPU reads.

/// A record of [`Settings::WORDS`] 32-bit words, in the order of these fields. Swaps, formats and
/// biases are folded in, so that one formula serves every config.
///
/// Pixel `(y, x)` of the result reads source pixel `(y, x) - pad_before + crop`. Its three bytes
/// `p` give channel `c` as `(clamp((matrix[c] · p + bias[c]) >> 8, 0, 255) - subtract[c]) * scale[c]`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Settings<I = i32, F = f32> {
    /// The source's height and width. 0 means those of the result.
    pub source: [I; 2],
    /// The bytes of a pixel; for NV12, of its Y.
    pub pixel_bytes: I,
    /// 1 for NV12, whose second and third byte lie in a plane of their own, a pair for 2 by 2 pixels.
    pub subsampled: I,
    /// Where each of the three bytes lies in its pixel, or in its pair.
    pub offsets: [I; 3],
    /// The first row and column that are read.
    pub crop: [I; 2],
    /// The rows above and the columns to the left that hold `pad_value`.
    pub pad_before: [I; 2],
    /// The same below and to the right.
    pub pad_after: [I; 2],
    /// Converts the colours. It is scaled by 256.
    pub matrix: [[I; 3]; 3],
    /// Scaled as the matrix is, with the half that rounds.
    pub bias: [I; 3],
    pub subtract: [F; 3],
    pub scale: [F; 3],
    /// It is not normalised.
    pub pad_value: F,
}

impl<I, F> Settings<I, F> {
    /// Builds a record from its words, each of which is asked for by its number.
    pub fn from_fn(mut integer: impl FnMut(usize) -> I, mut float: impl FnMut(usize) -> F) -> Self {
        Self {
            source: [0, 1].map(&mut integer),
            pixel_bytes: integer(2),
            subsampled: integer(3),
            offsets: [4, 5, 6].map(&mut integer),
            crop: [7, 8].map(&mut integer),
            pad_before: [9, 10].map(&mut integer),
            pad_after: [11, 12].map(&mut integer),
            matrix: [[13, 14, 15], [16, 17, 18], [19, 20, 21]].map(|row| row.map(&mut integer)),
            bias: [22, 23, 24].map(&mut integer),
            subtract: [25, 26, 27].map(&mut float),
            scale: [28, 29, 30].map(&mut float),
            pad_value: float(31),
        }
    }
}

impl Settings {
    pub const WORDS: usize = 32;
    /// The words that are integers. The floats follow them.
    pub const INTEGERS: usize = 25;

    /// A float is given by its bits.
    pub fn from_words(words: [i32; Self::WORDS]) -> Self {
        Self::from_fn(|word| words[word], |word| f32::from_bits(words[word] as u32))
    }

    /// The inverse of [`Settings::from_words`].
    pub fn to_words(self) -> Vec<i32> {
        let geometry = [&self.offsets[..], &self.crop, &self.pad_before, &self.pad_after].concat();
        let integers = [
            &self.source[..],
            &[self.pixel_bytes, self.subsampled],
            &geometry,
            self.matrix.as_flattened(),
            &self.bias,
        ];
        let floats = [&self.subtract[..], &self.scale, &[self.pad_value]].concat();
        integers.concat().into_iter().chain(floats.into_iter().map(|float| float.to_bits() as i32)).collect()
    }
}
