//! The inputs of a model that was compiled with AIPP.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use ge_aipp::{Block, Picture, Related, Resolved, Role, Settings};
use ge_model::Port;
use ge_tensor::Tensor;

use crate::Arrays;

/// AIPP reads plain bytes. NV12 has no natural shape, so any array of the right length will do, and
/// dynamic AIPP takes any that fits. Other arrays keep their shape, which is then checked.
pub(crate) fn reshape_images(port: &Port, array: Tensor) -> Result<Tensor> {
    use ge_aipp::Encoding::{Grey, Nv12Full, Nv12Narrow};
    let sizes: Vec<_> = port.ty.shape.iter().map(|size| size.as_fixed()).collect();
    match (port.aipp, &sizes[..]) {
        (Some(Role::DynamicImage), &[Some(room)]) => {
            let (name, given) = (&port.name, array.len());
            ensure!(
                given <= room,
                "input \"{name}\" has room for {room} bytes, but its array has {given}\n  help: compile with a larger max_src_image_size"
            );
            let mut bytes = array.bytes().to_vec();
            bytes.resize(room, 0);
            Ok(Tensor::from_vec(&[room], bytes))
        }
        (Some(Role::Image(Nv12Full | Nv12Narrow | Grey)), &[_, Some(rows), Some(width), _])
            if array.len().checked_rem(rows * width) == Some(0) =>
        {
            Ok(array.reshape(&[array.len() / (rows * width), rows, width, 1]))
        }
        _ => Ok(array),
    }
}

/// Settings that take the model's own picture as it is, to go with random data.
pub(crate) fn plain_settings(picture: Picture, images: usize) -> Result<Tensor> {
    let format = if picture.channels == 1 { "YUV400_U8" } else { "RGB888_U8" };
    let blocks = ge_aipp::parse(&format!("aipp_op {{ aipp_mode: static input_format: {format} }}"))?;
    Ok(to_array(&ge_aipp::per_image_settings(&[&blocks[0]], picture, images)?))
}

fn to_array(images: &[Resolved]) -> Tensor {
    let words = images.iter().flat_map(|image| image.settings.to_words()).collect();
    Tensor::from_vec(&[images.len(), Settings::WORDS], words)
}

/// What a run with dynamic AIPP is to do: blocks as for static AIPP, one for all images of an input or
/// one for each.
pub struct AippSettings {
    path: PathBuf,
    blocks: Vec<Block>,
}

impl AippSettings {
    pub fn read(path: &Path) -> Result<Self> {
        Ok(Self { path: path.to_owned(), blocks: ge_aipp::read(path)? })
    }

    /// The settings for the first image of the input `ports[index]`.
    pub fn first_for(&self, ports: &[Port], index: usize) -> Result<Resolved> {
        let first = || self.blocks_for(ports, index)?[0].resolve(settings_port(ports, index)?.1);
        first().with_context(|| self.path.display().to_string())
    }

    /// Adds an array of settings for each input with dynamic AIPP.
    pub fn add_to(&self, arrays: &mut Arrays, ports: &[Port]) -> Result<()> {
        let dynamic: Vec<_> =
            (0..ports.len()).filter(|&index| ports[index].aipp == Some(Role::DynamicImage)).collect();
        let path = self.path.display();
        ensure!(
            !dynamic.is_empty(),
            "{path}: the model has no dynamic AIPP\n  help: compile it with `aipp_mode: dynamic`"
        );
        for index in dynamic {
            // A missing array is reported with the other inputs.
            let Some(given) = arrays.get(&ports[index].name).map(Tensor::len) else { continue };
            let Resolved { format, source, .. } = self.first_for(ports, index)?;
            let (source, (port, picture)) = (source.unwrap_or_default(), settings_port(ports, index)?);
            let each = format.image_bytes(source).max(1);
            let images = port.ty.shape[0].as_fixed().unwrap_or((given / each).max(1));
            ensure!(
                given == images * each,
                "{path}: input \"{}\" has {given} bytes, and a batch of {images} in {format} at {} by {} has {}",
                ports[index].name,
                source[1],
                source[0],
                images * each
            );
            let settings = ge_aipp::per_image_settings(&self.blocks_for(ports, index)?, picture, images);
            arrays.insert(port.name.clone(), to_array(&settings.with_context(|| path.to_string())?));
        }
        Ok(())
    }

    fn blocks_for(&self, ports: &[Port], index: usize) -> Result<Vec<&Block>> {
        let name = &ports[index].name;
        let is_its =
            |block: &&Block| [Related::Name(name), Related::Position(index)].contains(&block.related());
        let blocks: Vec<_> = self.blocks.iter().filter(is_its).collect();
        ensure!(
            !blocks.is_empty(),
            "no block is for input \"{name}\"\n  help: add `related_input_name: \"{name}\"`"
        );
        Ok(blocks)
    }
}

fn settings_port(ports: &[Port], image: usize) -> Result<(&Port, Picture)> {
    let name = ge_aipp::settings_input_name(&ports[image].name);
    match ports.iter().find(|port| port.name == name) {
        Some(port @ Port { aipp: Some(Role::Settings(picture)), .. }) if port.ty.rank() == 2 => {
            Ok((port, *picture))
        }
        _ => bail!("input \"{}\" has no dynamic AIPP", ports[image].name),
    }
}
