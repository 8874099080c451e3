//! The `.gom` file.
//!
//! | Part | Contents |
//! |---|---|
//! | header | magic (8 bytes), version (u32), size of the index (u64), size of the file (u64) |
//! | index | CBOR: the [`Model`], and where its code and weights lie in the data |
//! | data | each piece once, aligned to 64 bytes, so that weights are used straight from the map |
//! | trailer | the CRC-32 of all that comes before |
//!
//! Numbers are little-endian.

use std::collections::HashMap;
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use ge_tensor::{Bytes, DType, Layout, Tensor};
use serde::{Deserialize, Serialize};

use crate::{Body, Model};

const MAGIC: &[u8; 8] = b"\x89GOM\r\n\x1a\n";
const VERSION: u32 = 3;
const HEADER_BYTES: usize = 28;
const TRAILER_BYTES: usize = 4;
const ALIGNMENT: usize = 64;
const COMPILE_AGAIN: &str = "\n  help: copy the file again, or make a new one with `ge compile`";

#[derive(Serialize, Deserialize)]
struct Index<M> {
    model: M,
    /// One for each executable.
    code: Vec<Range<usize>>,
    /// One list for each executable, or the script's.
    weights: Vec<Vec<Weight>>,
    /// What each of the model's states starts as. Version 3 added it.
    #[serde(default)]
    initial: Vec<Option<Weight>>,
}

#[derive(Serialize, Deserialize)]
struct Weight {
    dtype: DType,
    shape: Vec<usize>,
    layout: Layout,
    /// Only one element is stored.
    splat: bool,
    data: Range<usize>,
}

/// Equal for two views of the same memory.
pub(crate) fn identity(bytes: &Bytes) -> (usize, usize) {
    (bytes.as_ptr().addr(), bytes.len())
}

#[derive(Default)]
struct Data<'a> {
    pieces: Vec<&'a Bytes>,
    placed: HashMap<(usize, usize), Range<usize>>,
    size: usize,
}

impl<'a> Data<'a> {
    fn place(&mut self, bytes: &'a Bytes) -> Range<usize> {
        if bytes.is_empty() {
            return 0..0;
        }
        let append = || {
            let start = self.size;
            self.size += bytes.len().next_multiple_of(ALIGNMENT);
            self.pieces.push(bytes);
            start..start + bytes.len()
        };
        self.placed.entry(identity(bytes)).or_insert_with(append).clone()
    }

    fn weight(&mut self, tensor: &'a Tensor) -> Weight {
        Weight {
            dtype: tensor.dtype(),
            shape: tensor.shape().to_vec(),
            layout: tensor.layout(),
            splat: tensor.stored_bytes().len() != tensor.byte_len(),
            data: self.place(tensor.stored_bytes()),
        }
    }
}

impl Model {
    /// Writes the `.gom` file. Equal models give equal bytes.
    pub fn write_to(&self, file: &mut dyn Write) -> Result<()> {
        let mut data = Data::default();
        let code = self.executables().iter().map(|executable| data.place(&executable.code)).collect();
        let lists = self.weight_lists().into_iter();
        let weights = lists.map(|list| list.iter().map(|tensor| data.weight(tensor)).collect()).collect();
        let initial = self
            .state()
            .iter()
            .map(|state| state.initial.as_ref().map(|tensor| data.weight(tensor)))
            .collect();
        let mut index = Vec::new();
        ciborium::into_writer(&Index { model: self, code, weights, initial }, &mut index)?;

        let size = (HEADER_BYTES + index.len()).next_multiple_of(ALIGNMENT) + data.size + TRAILER_BYTES;
        let sizes = [index.len() as u64, size as u64].map(u64::to_le_bytes);
        let head = [MAGIC, &VERSION.to_le_bytes()[..], sizes.as_flattened(), &index].concat();
        let mut checksum = crc32fast::Hasher::new();
        let mut write = |bytes: &[u8]| -> io::Result<()> {
            checksum.update(bytes);
            file.write_all(bytes)
        };
        for piece in std::iter::once(&head[..]).chain(data.pieces.iter().map(|piece| &piece[..])) {
            write(piece)?;
            write(&[0; ALIGNMENT][..piece.len().next_multiple_of(ALIGNMENT) - piece.len()])?;
        }
        Ok(file.write_all(&checksum.finalize().to_le_bytes())?)
    }

    /// Replaces the file, or leaves it as it was.
    pub fn save(&self, path: &Path) -> Result<()> {
        let mut outputs = ge_files::Outputs::new();
        outputs.write_with(path, |file| self.write_to(file))?;
        outputs.commit()
    }

    /// Maps the file. The weights stay in it.
    pub fn load(path: &Path) -> Result<Self> {
        Self::from_bytes(&ge_files::map(path)?).with_context(|| path.display().to_string())
    }

    /// Checks a `.gom` file and reads it. The weights share its bytes.
    pub fn from_bytes(file: &Bytes) -> Result<Self> {
        let index_bytes = check_envelope(file)?;
        let model = read_contents(file, index_bytes);
        model.map_err(|error| anyhow!("this is not a valid compiled model: {error:#}{COMPILE_AGAIN}"))
    }
}

/// Checks the magic, version, size and checksum, and returns the size of the index.
fn check_envelope(file: &[u8]) -> Result<usize> {
    ensure!(file.starts_with(MAGIC), "this is not a .gom file, or its start is damaged{COMPILE_AGAIN}");
    ensure!(file.len() >= HEADER_BYTES + TRAILER_BYTES, "the file is cut short{COMPILE_AGAIN}");
    let number = |at: Range<usize>| file[at].iter().rfold(0, |value, &byte| value << 8 | u64::from(byte));
    let (version, index_bytes, size) = (number(8..12), number(12..20), number(20..28));
    ensure!(
        version <= u64::from(VERSION),
        "the file has format version {version}, and this GE reads up to {VERSION}\n  \
         help: use a newer GE, or compile the model again"
    );
    let length = file.len();
    ensure!(size == length as u64, "the file has {length} bytes, and should have {size}{COMPILE_AGAIN}");
    let end = length - TRAILER_BYTES;
    let is_intact = u64::from(crc32fast::hash(&file[..end])) == number(end..length);
    ensure!(is_intact, "the file is damaged: its checksum is wrong{COMPILE_AGAIN}");
    Ok(index_bytes as usize)
}

fn read_contents(file: &Bytes, index_bytes: usize) -> Result<Model> {
    let index = file[HEADER_BYTES..].get(..index_bytes).context("the index is cut short")?;
    let Index::<Model> { mut model, code, weights, initial } = ciborium::from_reader(index)?;
    let data = file.slice((HEADER_BYTES + index_bytes).next_multiple_of(ALIGNMENT).min(file.len())..);
    let piece = |range: Range<usize>| {
        data.get(range.clone()).map(|_| data.slice(range)).context("data lies outside the file")
    };
    let tensor = |Weight { dtype, shape, layout, splat, data }| {
        if splat {
            Ok(Tensor::splat(dtype, &shape, Tensor::from_bytes(dtype, &[], piece(data)?)?.get(0)))
        } else {
            Tensor::from_packed(dtype, &shape, layout, piece(data)?)
        }
    };
    let mut weights = weights.into_iter().map(|list| list.into_iter().map(tensor).collect::<Result<_>>());
    let mut next_weights = || weights.next().context("weights are missing")?;
    let executables = match &mut model.body {
        Body::Fixed(executable) => std::slice::from_mut(executable),
        Body::Gears(gears) => gears,
        Body::Ranged(ranged) => {
            for (state, initial) in ranged.state.iter_mut().zip(initial) {
                state.initial = initial.map(tensor).transpose()?;
            }
            &mut ranged.variants
        }
        Body::Open(script) => {
            script.weights = next_weights()?;
            &mut []
        }
    };
    ensure!(code.len() == executables.len(), "code is missing");
    for (executable, code) in executables.iter_mut().zip(code) {
        executable.code = piece(code)?;
        executable.weights = next_weights()?;
    }
    model.validate()?;
    Ok(model)
}

/// Goes through the target's own format, so that loading checks it.
pub(crate) mod target_as_toml {
    use ge_target::Target;
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(target: &Target, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&target.to_toml())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Target, D::Error> {
        Target::from_toml(&String::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use ge_target::Target;

    use super::*;
    use crate::Executable;

    fn with_gears(count: usize) -> Model {
        let weights = vec![Tensor::from_vec(&[500], vec![1.5f32; 500]), Tensor::splat(DType::I8, &[9], 3)];
        let gear = Executable { weights, code: Bytes::from_static(b"code"), ..Default::default() };
        Model {
            target: Target::default(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            source_nodes: 3,
            not_fused: Vec::new(),
            rule_counts: Vec::new(),
            narrowed: false,
            sink: true,
            body: Body::Gears(vec![gear; count]),
        }
    }

    fn stored(model: &Model) -> Vec<u8> {
        let mut file = Vec::new();
        model.write_to(&mut file).unwrap();
        file
    }

    #[test]
    fn gears_come_back_sharing_their_weights() {
        let (model, one_gear) = (with_gears(3), stored(&with_gears(1)));
        let file = stored(&model);
        assert!(file.len() < one_gear.len() + 2000);
        let loaded = Model::from_bytes(&file.into()).unwrap();
        assert_eq!(loaded, model);
        // A splat is not data in the file, so each gear has its own.
        assert_eq!(loaded.weights_bytes(), 2000 + 3 * 9);
    }

    #[test]
    fn any_damage_is_noticed() {
        let file = stored(&with_gears(1));
        for at in 0..file.len() {
            let mut flipped = file.clone();
            flipped[at] ^= 1;
            assert!(Model::from_bytes(&flipped.into()).is_err(), "byte {at} flipped");
            assert!(Model::from_bytes(&file[..at].to_vec().into()).is_err(), "cut at {at}");
        }
    }

    #[test]
    fn a_newer_version_is_named() {
        let mut file = stored(&with_gears(1));
        file[8] = 9;
        assert!(Model::from_bytes(&file.into()).unwrap_err().to_string().contains("format version 9"));
    }
}
