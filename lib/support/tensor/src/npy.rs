//! NumPy's `.npy` and `.npz` files.

use std::io::{Cursor, Read, Write};

use anyhow::{Context, Result, bail, ensure};
use npyz::{Endianness, NpyHeader, Order, TypeChar};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::{Bytes, DType, Layout, Tensor};

const MAGIC: &[u8] = b"\x93NUMPY";
const HEADER_ALIGNMENT: usize = 64;
const PLAIN_ARRAYS: &str = "save an array of floats, integers or bools";

/// Reads the contents of an `.npy` file, in either byte order and either axis order.
pub fn read_npy(file: impl Into<Bytes>) -> Result<Tensor> {
    let file: Bytes = file.into();
    ensure!(file.starts_with(MAGIC), "this is not an npy array\n  help: write it with numpy.save");
    ensure!(
        has_flat_header(&file),
        "the array holds records, or its header is damaged\n  help: {PLAIN_ARRAYS}"
    );
    let mut rest = &file[..];
    let header = NpyHeader::from_reader(&mut rest).context("the array's header is damaged")?;
    let (dtype, big_endian) = element_type(&header.dtype())?;
    let mut data = file.slice_ref(rest);
    if big_endian {
        data = data.chunks(dtype.bytes()).flat_map(|element| element.iter().rev().copied()).collect();
    }
    if dtype == DType::Bool {
        data = data.iter().map(|&byte| u8::from(byte != 0)).collect();
    }
    let mut shape: Vec<_> = header.shape().iter().map(|&size| size as usize).collect();
    if header.order() == Order::C {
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
    let Ok(mut archive) = ZipArchive::new(Cursor::new(file)) else {
        bail!("this is not an npz archive, or it is cut short\n  help: write it with numpy.savez");
    };
    let mut arrays = Vec::new();
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index).context("the archive is damaged")?;
        let path = String::from_utf8_lossy(entry.name_raw()).into_owned();
        let name = path.strip_suffix(".npy").unwrap_or(&path);
        let mut contents = Vec::new();
        let tensor = entry.read_to_end(&mut contents).map_err(Into::into).and_then(|_| read_npy(contents));
        arrays.push((name.to_owned(), tensor.with_context(|| format!("array {name:?}"))?));
    }
    Ok(arrays)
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
