//! A PNG or JPEG file as the input of a model with AIPP.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use ge_aipp::{Encoding, Role};
use ge_model::Port;
use ge_runtime::{AippSettings, Arrays};
use ge_tensor::Tensor;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, RgbImage};

/// BT.601, scaled by 256: the rows for Y, U and V, each with its bias.
type Conversion = [([i32; 3], i32); 3];
const NARROW_RANGE: Conversion = [([66, 129, 25], 16), ([-38, -74, 112], 128), ([112, -94, -18], 128)];
const FULL_RANGE: Conversion = [([77, 150, 29], 0), ([-43, -85, 128], 128), ([128, -107, -21], 128)];

/// Decodes the file if it is a picture, upright as a viewer shows it.
pub fn read(path: &Path) -> Result<Option<RgbImage>> {
    let file = ge_files::map(path)?;
    let Ok(format @ (ImageFormat::Png | ImageFormat::Jpeg)) = image::guess_format(&file) else {
        return Ok(None);
    };
    let decode = || {
        let mut decoder = ImageReader::with_format(std::io::Cursor::new(&file), format).into_decoder()?;
        image::Limits::default().reserve(decoder.total_bytes())?;
        let orientation = decoder.orientation()?;
        let mut picture = DynamicImage::from_decoder(decoder)?;
        picture.apply_orientation(orientation);
        anyhow::Ok(Some(picture.into_rgb8()))
    };
    decode().with_context(|| format!("{}: this picture cannot be read", path.display()))
}

/// The picture as a batch of one, in the bytes that the model's one image input expects.
pub fn as_input(picture: &RgbImage, ports: &[Port], settings: Option<&AippSettings>) -> Result<Arrays> {
    let images: Vec<_> = ports
        .iter()
        .enumerate()
        .filter(|(_, port)| !ge_runtime::is_seed(port) && !matches!(port.aipp, Some(Role::Settings(_))))
        .collect();
    let &[(index, port)] = &images[..] else {
        bail!("a picture is one input, and the model has {}\n  help: give an .npz", images.len());
    };
    let (encoding, wanted) = match (port.aipp, settings, &port.ty.shape[..]) {
        (Some(Role::Image(encoding)), _, [_, rows, width, _]) => {
            let height = rows.as_fixed().map(|rows| if is_nv12(encoding) { rows / 3 * 2 } else { rows });
            (encoding, height.zip(width.as_fixed()).map(Into::into))
        }
        (Some(Role::DynamicImage), Some(settings), _) => {
            let resolved = settings.first_for(ports, index)?;
            (resolved.encoding, resolved.source)
        }
        (Some(Role::DynamicImage), None, _) => {
            bail!("the model has dynamic AIPP\n  help: give --aipp-settings")
        }
        _ => {
            bail!("input \"{}\" is {}, and takes no picture\n  help: compile with --aipp", port.name, port.ty)
        }
    };
    let (width, height) = (picture.width() as usize, picture.height() as usize);
    let even = |size: usize| if is_nv12(encoding) { size.next_multiple_of(2) } else { size };
    let [wanted_height, wanted_width] = wanted.unwrap_or([even(height), even(width)]);
    ensure!(
        (width, height) == (wanted_width, wanted_height),
        "the picture is {width} by {height} pixels, and input \"{}\" takes {wanted_width} by {wanted_height}\n  \
         help: AIPP does not resize; scale the picture first, or set src_image_size_w and _h and crop",
        port.name
    );
    let bytes = encode(picture, encoding);
    let rows = if is_nv12(encoding) { height / 2 * 3 } else { height };
    let shape = [1, rows, width, bytes.len() / (rows * width).max(1)];
    Ok(Arrays::from([(port.name.clone(), Tensor::from_vec(&shape, bytes))]))
}

fn is_nv12(encoding: Encoding) -> bool {
    matches!(encoding, Encoding::Nv12Narrow | Encoding::Nv12Full)
}

fn encode(picture: &RgbImage, encoding: Encoding) -> Vec<u8> {
    let pixels = picture.pixels().map(|pixel| pixel.0);
    match encoding {
        Encoding::Rgb => pixels.flatten().collect(),
        Encoding::Xrgb => pixels.flat_map(|[r, g, b]| [0, r, g, b]).collect(),
        Encoding::Rgbx => pixels.flat_map(|[r, g, b]| [r, g, b, 0]).collect(),
        Encoding::Grey => pixels.map(|pixel| convert(&[pixel], FULL_RANGE[0])).collect(),
        Encoding::Nv12Narrow => nv12(picture, NARROW_RANGE),
        Encoding::Nv12Full => nv12(picture, FULL_RANGE),
    }
}

fn nv12(picture: &RgbImage, [luma, u, v]: Conversion) -> Vec<u8> {
    let mut bytes: Vec<_> = picture.pixels().map(|pixel| convert(&[pixel.0], luma)).collect();
    for y in (0..picture.height()).step_by(2) {
        for x in (0..picture.width()).step_by(2) {
            let square = [(x, y), (x + 1, y), (x, y + 1), (x + 1, y + 1)].map(|at| picture[at].0);
            bytes.extend([convert(&square, u), convert(&square, v)]);
        }
    }
    bytes
}

/// One of Y, U and V, for the mean of some pixels.
fn convert(pixels: &[[u8; 3]], (weights, bias): ([i32; 3], i32)) -> u8 {
    let products = pixels
        .iter()
        .flat_map(|pixel| pixel.iter().zip(weights).map(|(&byte, weight)| i32::from(byte) * weight));
    let mean = products.sum::<i32>() / pixels.len() as i32;
    (((mean + 128) >> 8) + bias).clamp(0, 255) as u8
}

#[cfg(test)]
mod tests {
    use ge_tensor::{DType, TensorType};

    use super::*;

    fn red_as(encoding: Encoding, shape: [usize; 4]) -> Result<Vec<u8>> {
        let port =
            Port { aipp: Some(Role::Image(encoding)), ..Port::new("x", TensorType::new(DType::U8, shape)) };
        let arrays = as_input(&RgbImage::from_pixel(2, 2, [255, 0, 0].into()), &[port], None)?;
        assert_eq!(arrays["x"].shape(), shape);
        Ok(arrays["x"].bytes().to_vec())
    }

    #[test]
    fn a_picture_takes_the_form_that_the_config_expects() {
        assert_eq!(red_as(Encoding::Xrgb, [1, 2, 2, 4]).unwrap()[..4], [0, 255, 0, 0]);
        assert_eq!(red_as(Encoding::Nv12Narrow, [1, 3, 2, 1]).unwrap(), [82, 82, 82, 82, 90, 240]);
        let message = red_as(Encoding::Rgb, [1, 4, 6, 3]).unwrap_err().to_string();
        assert!(
            message.starts_with("the picture is 2 by 2 pixels, and input \"x\" takes 6 by 4"),
            "{message}"
        );
    }
}
