//! A program, decoded once.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use ge_isa::memory_map::{CODE_BASE, UB_BASE};
use ge_isa::scalar::Scalar;
use ge_isa::source_map::{self, SourceMap};
use ge_isa::{Decoded, Instr, REGISTER_WORDS};
use object::read::elf::ElfFile64;
use object::{Architecture, LittleEndian, Object, ObjectSection, ObjectSegment, ObjectSymbol, SymbolKind};

/// An instruction in the form that the interpreter reads.
#[derive(Clone, Copy)]
pub(crate) enum Step {
    Scalar(Scalar),
    Config {
        pair: u8,
        registers: [u8; 2],
    },
    /// `blank` is an index into [`Code::blanks`].
    Npu {
        blank: u16,
        registers: [u8; REGISTER_WORDS],
    },
    Unknown,
}

/// Kernels and their constants, as they lie at `CODE_BASE`.
pub struct Code {
    image: Vec<u8>,
    /// One for each word of the image.
    steps: Vec<Step>,
    /// The distinct NPU instructions, without their operands.
    pub(crate) blanks: Vec<Instr>,
    symbols: BTreeMap<String, Range<u64>>,
    source_maps: BTreeMap<String, SourceMap>,
}

impl Code {
    /// Reads a RISC-V executable with one segment, in which each function is a kernel.
    pub fn load(elf: &[u8]) -> Result<Self> {
        let file = ElfFile64::<LittleEndian>::parse(elf).context("the code is not a 64-bit ELF file")?;
        ensure!(file.architecture() == Architecture::Riscv64, "the code is not for RISC-V");
        let mut image = Vec::new();
        for segment in file.segments() {
            ensure!(
                image.is_empty() && segment.address() == CODE_BASE,
                "the code must be one segment at {CODE_BASE:#x}"
            );
            image = segment.data()?.to_vec();
        }
        let mut symbols = Vec::new();
        for symbol in file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text) {
            let end = symbol.address().saturating_add(symbol.size());
            symbols.push((symbol.name()?.to_owned(), symbol.address()..end));
        }
        let mut code = Self::new(image, symbols)?;
        if let Some(section) = file.section_by_name(source_map::SECTION) {
            code.source_maps =
                serde_json::from_slice(section.data()?).context("the code's source map is damaged")?;
        }
        Ok(code)
    }

    /// Takes a bare image, and the addresses of its kernels.
    pub fn new(image: Vec<u8>, kernels: impl IntoIterator<Item = (String, Range<u64>)>) -> Result<Self> {
        let end = CODE_BASE + image.len() as u64;
        ensure!(end <= UB_BASE, "the code is larger than its window");
        let symbols: BTreeMap<_, _> = kernels.into_iter().collect();
        for (name, range) in &symbols {
            let inside = CODE_BASE <= range.start && range.start <= range.end && range.end <= end;
            ensure!(
                inside && range.start % 4 == 0 && range.end % 4 == 0,
                "kernel {name} lies outside the code"
            );
        }
        let mut blanks = Vec::new();
        let words = image.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
        let steps = words.map(|word| decode(word, &mut blanks)).collect();
        Ok(Self { image, steps, blanks, symbols, source_maps: BTreeMap::new() })
    }

    /// The names of the kernels.
    pub fn symbols(&self) -> impl Iterator<Item = &str> {
        self.symbols.keys().map(String::as_str)
    }

    /// A kernel's listing, with a line for each instruction.
    pub fn disassemble(&self, symbol: &str) -> Result<String> {
        let range = self.symbols.get(symbol).with_context(|| format!("the code has no kernel {symbol}"))?;
        let line = |address| format!("{address:8x}:  {}\n", self.instruction_at(address));
        Ok(range.clone().step_by(4).map(line).collect())
    }

    /// The instruction at an address, as text.
    pub(crate) fn instruction_at(&self, address: u64) -> String {
        match self.bytes_at(address) {
            Some(word) => ge_isa::disassemble(u32::from_le_bytes(word), address),
            None => "outside the code".to_owned(),
        }
    }

    /// `None` if `address` is out of bounds or out of alignment.
    #[inline(always)]
    pub(crate) fn step_at(&self, address: u64) -> Option<&Step> {
        // Rotating sends a misaligned address out of bounds.
        self.steps.get(address.wrapping_sub(CODE_BASE).rotate_right(2) as usize)
    }

    /// The bytes at `address`, if they all lie in the image.
    #[inline]
    pub(crate) fn bytes_at<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        self.image.get(address.wrapping_sub(CODE_BASE) as usize..)?.first_chunk().copied()
    }

    /// Empty for code that has none.
    pub(crate) fn source_map(&self, symbol: &str) -> &SourceMap {
        static NONE: SourceMap =
            SourceMap { buffers: Vec::new(), sites: Vec::new(), instructions: Vec::new() };
        self.source_maps.get(symbol).unwrap_or(&NONE)
    }

    /// The addresses of a kernel's instructions.
    pub(crate) fn extent(&self, symbol: &str) -> Range<u64> {
        self.symbols.get(symbol).cloned().unwrap_or_default()
    }

    pub(crate) fn entry(&self, symbol: &str) -> Option<u64> {
        self.symbols.get(symbol).map(|range| range.start)
    }
}

fn decode(word: u32, blanks: &mut Vec<Instr>) -> Step {
    match ge_isa::decode(word) {
        Some(Decoded::Scalar(scalar)) => Step::Scalar(scalar),
        Some(Decoded::Config { pair, registers }) => Step::Config { pair, registers },
        Some(Decoded::Npu { instr, registers }) if instr.exists() => {
            let blank = blanks.iter().position(|known| *known == instr).unwrap_or_else(|| {
                blanks.push(instr);
                blanks.len() - 1
            });
            Step::Npu { blank: blank as u16, registers }
        }
        _ => Step::Unknown,
    }
}
