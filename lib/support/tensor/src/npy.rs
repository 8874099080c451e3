//! NumPy's `.npy` and `.npz` files.

use std::io::{Cursor, Read, Write};

use anyhow::{Context, Result, bail, ensure};
use npyz::{Endianness, NpyHeader, Order, TypeChar};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::{Bytes, DType, Layout, Tensor};

const MAGIC: &[u8] = b"\x93NUMPY";
const HEADER_ALIGNMENT: usize = 64;
/// Beyond any plain array's, and any that the first version of the format can hold.
const LONGEST_HEADER: u64 = 1 << 17;
const PLAIN_ARRAYS: &str = "save an array of floats, integers or bools";

/// What an array's header says.
struct Header {
    dtype: DType,
    big_endian: bool,
    shape: Vec<usize>,
    order: Order,
    /// Where the elements start.
    length: usize,
}

impl Header {
    fn read(file: &[u8]) -> Result<Self> {
        ensure!(file.starts_with(MAGIC), "this is not an npy array\n  help: write it with numpy.save");
        ensure!(
            has_flat_header(file),
            "the array holds records, or its header is damaged\n  help: {PLAIN_ARRAYS}"
        );
        let mut rest = file;
        let header = NpyHeader::from_reader(&mut rest).context("the array's header is damaged")?;
        let (dtype, big_endian) = element_type(&header.dtype())?;
        let shape = header.shape().iter().map(|&size| size as usize).collect();
        Ok(Self { dtype, big_endian, shape, order: header.order(), length: file.len() - rest.len() })
    }
}

/// Reads the contents of an `.npy` file, in either byte order and either axis order.
pub fn read_npy(file: impl Into<Bytes>) -> Result<Tensor> {
    let file: Bytes = file.into();
    let Header { dtype, big_endian, mut shape, order, length } = Header::read(&file)?;
    let mut data = file.slice(length..);
    if big_endian {
        data = data.chunks(dtype.bytes()).flat_map(|element| element.iter().rev().copied()).collect();
    }
    if dtype == DType::Bool {
        data = data.iter().map(|&byte| u8::from(byte != 0)).collect();
    }
    if order == Order::C {
        return Tensor::from_bytes(dtype, &shape, data);
    }
    shape.reverse();
    let reversed: Vec<_> = (0..shape.len()).rev().collect();
    Ok(Tensor::from_bytes(dtype, &shape, data)?.transpose(&reversed))
}

/// The header's parser takes exponential time in the depth of brackets. A plain array has two pairs.
fn has_flat_header(file: &[u8]) -> bool {
    let (length, rest) = match file[MAGIC.len()..] {
        [1, _, a, b, ref rest @ ..] => (u16::from_le_bytes([a, b]).into(), rest),
        [_, _, a, b, c, d, ref rest @ ..] => (u32::from_le_bytes([a, b, c, d]) as usize, rest),
        _ => return false,
    };
    rest.get(..length).is_some_and(|header| header.iter().filter(|byte| b"{[(".contains(byte)).count() <= 4)
}

fn element_type(declared: &npyz::DType) -> Result<(DType, bool)> {
    if let npyz::DType::Plain(plain) = declared {
        let matches = |dtype: &&DType| {
            type_char(**dtype) == plain.type_char() && dtype.bytes() as u64 == plain.size_field()
        };
        if let Some(&dtype) = DType::ALL.iter().filter(|&&dtype| dtype != DType::Bf16).find(matches) {
            return Ok((dtype, plain.endianness() == Endianness::Big));
        }
    }
    bail!("the element type {} is not supported\n  help: {PLAIN_ARRAYS}", declared.descr())
}

fn type_char(dtype: DType) -> TypeChar {
    match dtype {
        DType::Bool => TypeChar::Bool,
        _ if dtype.is_float() => TypeChar::Float,
        _ if dtype.is_signed() => TypeChar::Int,
        _ => TypeChar::Uint,
    }
}

/// The contents of an `.npy` file. NumPy has no bf16, so that type is written as f32.
pub fn write_npy(tensor: &Tensor) -> Vec<u8> {
    let tensor = match tensor.dtype() {
        DType::Bf16 => tensor.cast(DType::F32),
        _ => tensor.to_layout(Layout::RowMajor),
    };
    let (kind, width) = (type_char(tensor.dtype()), tensor.dtype().bytes());
    let order = if width == 1 { '|' } else { '<' };
    let shape: String = tensor.shape().iter().map(|size| format!("{size},")).collect();
    let fields = format!("{{'descr': '{order}{kind}{width}', 'fortran_order': False, 'shape': ({shape})}}");
    // The version and the header's length come between the magic and the header, and a newline ends it.
    let prefix = MAGIC.len() + 4;
    let length = (prefix + fields.len() + 1).next_multiple_of(HEADER_ALIGNMENT) - prefix;
    let header = format!("{fields:0$}\n", length - 1);
    [MAGIC, &[1, 0], &(length as u16).to_le_bytes(), header.as_bytes(), &tensor.bytes()].concat()
}

/// Reads the contents of an `.npz` file, compressed or not, into its named arrays.
pub fn read_npz(file: &[u8]) -> Result<Vec<(String, Tensor)>> {
    let mut archive = Npz::open(Bytes::copy_from_slice(file))?;
    let arrays = archive.arrays()?;
    arrays.into_iter().map(|array| Ok((array.name.clone(), archive.read(&array)?))).collect()
}

/// An `.npz` file. A small one may inflate to any size, so its arrays can be seen before they are read.
pub struct Npz(ZipArchive<Cursor<Bytes>>);

/// An array of an [`Npz`], as its header describes it.
pub struct NpzArray {
    pub name: String,
    /// A splat of zeros with its type and shape.
    pub stand_in: Tensor,
    index: usize,
    bytes: u64,
}

impl Npz {
    pub fn open(file: Bytes) -> Result<Self> {
        let archive = ZipArchive::new(Cursor::new(file)).ok().map(Self);
        archive.context("this is not an npz archive, or it is cut short\n  help: write it with numpy.savez")
    }

    pub fn arrays(&mut self) -> Result<Vec<NpzArray>> {
        let count = self.0.len();
        let array = |index| {
            let entry = self.0.by_index(index).context("the archive is damaged")?;
            let path = String::from_utf8_lossy(entry.name_raw()).into_owned();
            let name = path.strip_suffix(".npy").unwrap_or(&path).to_owned();
            let bytes = entry.size();
            let stand_in = describe(bytes, entry).with_context(|| format!("array {name:?}"))?;
            Ok(NpzArray { name, stand_in, index, bytes })
        };
        (0..count).map(array).collect()
    }

    pub fn read(&mut self, array: &NpzArray) -> Result<Tensor> {
        let mut read = || {
            let mut contents = Vec::new();
            // One byte more reaches the end, where the checksum is tested.
            self.0.by_index(array.index)?.take(array.bytes.saturating_add(1)).read_to_end(&mut contents)?;
            read_npy(contents)
        };
        read().with_context(|| format!("array {:?}", array.name))
    }
}

/// Reads only the start of an `.npy` file of this many bytes, and gives a splat in its likeness.
fn describe(bytes: u64, file: impl Read) -> Result<Tensor> {
    let mut start = Vec::new();
    file.take(LONGEST_HEADER).read_to_end(&mut start)?;
    let header = Header::read(&start)?;
    let splat = Tensor::splat(header.dtype, &header.shape, 0);
    let (needed, found) = (splat.byte_len() as u64, bytes.saturating_sub(header.length as u64));
    ensure!(needed == found, "{} needs {needed} bytes, but there are {found}", splat.ty());
    Ok(splat)
}

/// The contents of an uncompressed `.npz` file. Equal arrays give equal bytes.
pub fn write_npz<'a>(arrays: impl IntoIterator<Item = (&'a str, &'a Tensor)>) -> Result<Vec<u8>> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, tensor) in arrays {
        let contents = write_npy(tensor);
        let options = SimpleFileOptions::DEFAULT
            .compression_method(CompressionMethod::Stored)
            .large_file(contents.len() >= u32::MAX as usize);
        archive.start_file(format!("{name}.npy"), options).with_context(|| format!("array {name:?}"))?;
        archive.write_all(&contents)?;
    }
    Ok(archive.finish()?.into_inner())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(fields: &str, data: &[u8]) -> Vec<u8> {
        [MAGIC, &[1, 0], &(fields.len() as u16).to_le_bytes(), fields.as_bytes(), data].concat()
    }

    #[test]
    fn every_type_survives_an_archive() {
        for &dtype in DType::ALL.iter().filter(|&&dtype| dtype != DType::Bf16) {
            for shape in [&[][..], &[3], &[2, 0], &[2, 5]] {
                let tensor = Tensor::random(dtype, shape, 1);
                let arrays = read_npz(&write_npz([("输入/x:0", &tensor)]).unwrap()).unwrap();
                assert_eq!(arrays, [("输入/x:0".to_owned(), tensor)]);
            }
        }
    }

    #[test]
    fn big_endian_fortran_arrays_are_converted() {
        let fields = "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }\n";
        let tensor = read_npy(file(fields, &[0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 0, 6])).unwrap();
        assert_eq!(tensor, Tensor::from_vec(&[2, 3], vec![1_i16, 2, 3, 4, 5, 6]));
    }

    #[test]
    fn bad_arrays_are_refused() {
        let error = |descr, shape| {
            let fields = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({shape},), }}\n");
            format!("{:#}", read_npy(file(&fields, &[0; 8])).unwrap_err())
        };
        assert_eq!(error("<f4", "3"), "f32[3] needs 12 bytes, but there are 8");
        assert!(error("<c8", "1").starts_with("the element type '<c8' is not supported"));
        assert!(!error("<f4", "4294967296, 4294967296, 4294967296").is_empty());
        assert!(error("<f4", &"(".repeat(10_000)).contains("its header is damaged"));
    }
}
