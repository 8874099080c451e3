//! Holds a block against the picture that a model takes, and works out its settings.

use std::array::from_fn;

use anyhow::{Result, ensure};

use crate::{Block, Encoding, Format, Picture, Settings};

const MOST_PADDING: usize = 32;

/// BT.601 with the narrow range, scaled by 256. CANN's default for YUV gives B, G, R.
const RGB_TO_YUV: [[i32; 3]; 3] = [[66, 129, 25], [-38, -74, 112], [112, -94, -18]];
const YUV_TO_BGR: [[i32; 3]; 3] = [[298, 516, 0], [298, -100, -208], [298, 0, 409]];
const IDENTITY: [[i32; 3]; 3] = [[256, 0, 0], [0, 256, 0], [0, 0, 256]];
const YUV_BIAS: [i32; 3] = [16, 128, 128];

/// A block, applied to one model.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Resolved {
    pub format: Format,
    pub encoding: Encoding,
    /// The height and width of the images that arrive, unless they follow the model's open ones.
    pub source: Option<[usize; 2]>,
    pub settings: Settings,
}

/// The keys for one axis of an image.
struct AxisKeys {
    name: &'static str,
    source: &'static str,
    start: &'static str,
    crop: &'static str,
    padding: [&'static str; 2],
}

const AXES: [AxisKeys; 2] = [
    AxisKeys {
        name: "height",
        source: "src_image_size_h",
        start: "load_start_pos_h",
        crop: "crop_size_h",
        padding: ["top_padding_size", "bottom_padding_size"],
    },
    AxisKeys {
        name: "width",
        source: "src_image_size_w",
        start: "load_start_pos_w",
        crop: "crop_size_w",
        padding: ["left_padding_size", "right_padding_size"],
    },
];

#[derive(Clone, Copy, Default)]
struct Axis {
    source: usize,
    start: usize,
    padding: [usize; 2],
}

impl Block {
    /// The settings that give `picture`. Errors name the line and the key.
    pub fn resolve(&self, picture: Picture) -> Result<Resolved> {
        let format = self.format()?;
        if format == Format::Grey {
            let channels = picture.channels;
            ensure!(
                channels == 1,
                self.error("input_format", format!("is grey, and the model takes {channels} channels"))
            );
            ensure!(
                !self.is_on("csc_switch"),
                self.error("csc_switch", "is on, and a grey image has no colours")
            );
        }
        let axis = |index: usize| match picture.size {
            Some(size) => self.axis(&AXES[index], size[index], format),
            None => self.open_axis(&AXES[index]),
        };
        let axes = [axis(0)?, axis(1)?];
        let each = |part: fn(Axis) -> usize| axes.map(|axis| part(axis) as i32);
        let by_channel = |key: &str, default| {
            from_fn(|channel| self.number(&format!("{key}_{channel}")).unwrap_or(default))
        };
        let (mean, min): ([f64; 3], _) = (by_channel("mean_chn", 0.0), by_channel("min_chn", 0.0));
        let (matrix, bias) = self.colours(format);
        let settings = Settings {
            source: each(|axis| axis.source),
            pixel_bytes: format.pixel_bytes() as i32,
            subsampled: (format == Format::Nv12).into(),
            offsets: self.offsets(format),
            crop: each(|axis| axis.start),
            pad_before: each(|axis| axis.padding[0]),
            pad_after: each(|axis| axis.padding[1]),
            matrix,
            bias,
            subtract: from_fn(|channel| (mean[channel] + min[channel]) as f32),
            scale: by_channel("var_reci_chn", 1.0).map(|scale| scale as f32),
            pad_value: self.number("padding_value").unwrap_or(0.0) as f32,
        };
        Ok(Resolved {
            format,
            encoding: self.encoding(format),
            source: picture.size.map(|_| axes.map(|axis| axis.source)),
            settings,
        })
    }

    fn axis(&self, keys: &AxisKeys, wanted: usize, format: Format) -> Result<Axis> {
        let (crops, pads, name) = (self.is_on("crop"), self.is_on("padding"), keys.name);
        let padding = keys.padding.map(|key| if pads { self.size(key) } else { 0 });
        for (key, size) in keys.padding.into_iter().zip(padding) {
            ensure!(
                size <= MOST_PADDING,
                self.error(key, format!("is {size}, and the most is {MOST_PADDING}"))
            );
        }
        let source = match self.size(keys.source) {
            0 if crops || pads => return Err(self.error(keys.source, "must be given with crop or padding")),
            0 => wanted,
            source => source,
        };
        let (start, kept) = match (crops, self.size(keys.crop)) {
            (false, _) => (0, source),
            (true, 0) if pads => return Err(self.error(keys.crop, "must be given with padding")),
            (true, 0) => (self.size(keys.start), wanted),
            (true, kept) => (self.size(keys.start), kept),
        };
        let end = start + kept;
        ensure!(
            end <= source,
            self.error(keys.start, format!("ends the crop at {end}, past the source's {name} of {source}"))
        );
        for (key, value) in [(keys.source, source), (keys.start, start)] {
            ensure!(
                format != Format::Nv12 || value % 2 == 0,
                self.error(key, format!("is {value}, and {format} needs it even"))
            );
        }
        let result = kept + padding[0] + padding[1];
        let mismatch = format!(
            "gives a {name} of {result}, and the model takes {wanted}\n  help: AIPP does not resize; crop or pad to the model's size"
        );
        ensure!(result == wanted, self.error(if crops { keys.crop } else { keys.source }, mismatch));
        Ok(Axis { source, start, padding })
    }

    fn open_axis(&self, keys: &AxisKeys) -> Result<Axis> {
        match [keys.source, "crop", "padding"].into_iter().find(|key| self.is_on(key)) {
            Some(key) => Err(self.error(
                key,
                "is set, and the model's image size varies\n  help: remove it, or fix that size",
            )),
            None => Ok(Axis::default()),
        }
    }

    fn encoding(&self, format: Format) -> Encoding {
        match format {
            Format::Rgb => Encoding::Rgb,
            Format::Xrgb if self.is_on("ax_swap_switch") => Encoding::Xrgb,
            Format::Xrgb => Encoding::Rgbx,
            Format::Grey => Encoding::Grey,
            Format::Nv12 if self.number("input_bias_0") == Some(0.0) => Encoding::Nv12Full,
            Format::Nv12 => Encoding::Nv12Narrow,
        }
    }

    fn offsets(&self, format: Format) -> [i32; 3] {
        let swaps = self.is_on("rbuv_swap_switch");
        let skipped = i32::from(format == Format::Xrgb && self.is_on("ax_swap_switch"));
        match format {
            Format::Rgb | Format::Xrgb => {
                if swaps { [2, 1, 0] } else { [0, 1, 2] }.map(|offset| offset + skipped)
            }
            Format::Nv12 => [0, swaps.into(), (!swaps).into()],
            Format::Grey => [0; 3],
        }
    }

    /// The matrix, and a bias that also holds the half that rounds.
    fn colours(&self, format: Format) -> ([[i32; 3]; 3], [i32; 3]) {
        if !self.is_on("csc_switch") {
            return (IDENTITY, [0; 3]);
        }
        let given = |key: String, default| self.number(&key).map_or(default, |number| number as i32);
        let defaults = if format == Format::Nv12 { YUV_TO_BGR } else { RGB_TO_YUV };
        let matrix: [[i32; 3]; 3] =
            from_fn(|i| from_fn(|j| given(format!("matrix_r{i}c{j}"), defaults[i][j])));
        let bias = from_fn(|i| match format {
            Format::Nv12 => {
                -(0..3).map(|j| matrix[i][j] * given(format!("input_bias_{j}"), YUV_BIAS[j])).sum::<i32>()
            }
            _ => given(format!("output_bias_{i}"), YUV_BIAS[i]) << 8,
        });
        (matrix, bias.map(|bias| bias + 128))
    }
}

/// The settings for a run with dynamic AIPP. There is one block for all images, or one for each.
pub fn per_image_settings(blocks: &[&Block], picture: Picture, images: usize) -> Result<Vec<Resolved>> {
    let count = blocks.len();
    ensure!(
        count == 1 || count == images,
        "there are {count} blocks for {images} images\n  help: give one for all, or one for each"
    );
    let mut resolved: Vec<Resolved> = Vec::new();
    for block in blocks {
        let next = block.resolve(picture)?;
        let agrees =
            resolved.first().is_none_or(|first| (first.format, first.source) == (next.format, next.source));
        ensure!(agrees, block.error("input_format", "and the source size must be the same for all images"));
        resolved.push(next);
    }
    Ok(resolved.into_iter().cycle().take(images).collect())
}
