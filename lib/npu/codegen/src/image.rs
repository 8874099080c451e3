//! Lays the kernels' objects out in one image and resolves their relocations.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, bail};
use ge_isa::source_map::{self, SourceMap};
use object::read::elf::ElfFile64;
use object::{
    LittleEndian, Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget, SectionIndex,
    SectionKind, SymbolKind, elf,
};

type ObjectFile<'a> = ElfFile64<'a, LittleEndian>;

/// What is loaded into the scalar unit's code window: instructions, then constants.
#[derive(Default)]
pub struct Image {
    pub bytes: Vec<u8>,
    pub text_bytes: usize,
    pub functions: Vec<Function>,
    /// By their kernels' names.
    pub source_maps: BTreeMap<String, SourceMap>,
}

pub struct Function {
    pub name: String,
    pub offset: u64,
    pub bytes: u64,
}

/// Where each section of one object starts in the image.
type Offsets = HashMap<SectionIndex, u64>;

/// The image will lie at `base`.
pub fn lay_out(objects: &[&[u8]], base: u64) -> Result<Image> {
    let files: Vec<_> = objects.iter().map(|&bytes| ObjectFile::parse(bytes)).collect::<Result<_, _>>()?;
    let mut offsets = vec![Offsets::new(); files.len()];
    let mut image = Image::default();
    image.append(&files, &mut offsets, SectionKind::Text)?;
    image.text_bytes = image.bytes.len();
    image.append(&files, &mut offsets, SectionKind::ReadOnlyData)?;

    for (file, offsets) in files.iter().zip(&offsets) {
        for symbol in file.symbols().filter(|symbol| symbol.is_global() && !symbol.is_undefined()) {
            let offset = symbol_offset(&symbol, offsets)?;
            if symbol.kind() == SymbolKind::Text {
                let name = symbol.name()?.to_owned();
                image.source_maps.extend(source_map_of(file, offsets, base)?.map(|map| (name.clone(), map)));
                image.functions.push(Function { name, offset, bytes: symbol.size() });
            }
        }
    }
    let entries = image.functions.iter().map(|function| (function.name.clone(), function.offset)).collect();
    for (file, offsets) in files.iter().zip(&offsets) {
        image.relocate(file, offsets, &entries)?;
    }
    Ok(image)
}

/// An object's source map, with the addresses of its labels.
fn source_map_of(file: &ObjectFile, offsets: &Offsets, base: u64) -> Result<Option<SourceMap>> {
    let Some(section) = file.section_by_name(source_map::SECTION) else { return Ok(None) };
    let mut map: SourceMap = serde_json::from_slice(section.data()?).context("a source map is damaged")?;
    for symbol in file.symbols() {
        if let Some(site) = source_map::labelled_site(symbol.name()?).filter(|_| symbol.is_local()) {
            map.instructions.push((base + symbol_offset(&symbol, offsets)?, site));
        }
    }
    map.instructions.sort_unstable();
    Ok(Some(map))
}

impl Image {
    fn append(&mut self, files: &[ObjectFile], offsets: &mut [Offsets], kind: SectionKind) -> Result<()> {
        for (file, offsets) in files.iter().zip(offsets) {
            let loaded = file.sections().filter(|section| section.name() != Ok(source_map::SECTION));
            for section in loaded.filter(|section| section.kind() == kind) {
                let start = (self.bytes.len() as u64).next_multiple_of(section.align().max(1));
                self.bytes.resize(start as usize, 0);
                self.bytes.extend_from_slice(section.data()?);
                offsets.insert(section.index(), start);
            }
        }
        Ok(())
    }

    /// A super kernel calls other objects, at their `entries`.
    fn relocate(
        &mut self,
        file: &ObjectFile,
        offsets: &Offsets,
        entries: &HashMap<String, u64>,
    ) -> Result<()> {
        let mut relocations = Vec::new();
        for section in file.sections() {
            let Some(start) = offsets.get(&section.index()) else { continue };
            for (offset, relocation) in section.relocations() {
                let (RelocationFlags::Elf { r_type }, RelocationTarget::Symbol(symbol)) =
                    (relocation.flags(), relocation.target())
                else {
                    bail!("a relocation has no symbol");
                };
                let symbol = file.symbol_by_index(symbol)?;
                let symbol = match entries.get(symbol.name()?) {
                    Some(&entry) if symbol.is_undefined() => entry,
                    _ => symbol_offset(&symbol, offsets)?,
                };
                relocations.push((start + offset, r_type, symbol.wrapping_add_signed(relocation.addend())));
            }
        }

        // The low half of an address names the `auipc` that holds the high half, not the target.
        let high_halves: HashMap<u64, u64> = relocations
            .iter()
            .filter(|(_, kind, _)| *kind == elf::R_RISCV_PCREL_HI20)
            .map(|&(place, _, target)| (place, target.wrapping_sub(place)))
            .collect();
        for (place, kind, target) in relocations {
            let distance = target.wrapping_sub(place) as u32;
            let paired =
                || high_halves.get(&target).map(|&d| d as u32).context("a relocation has no high half");
            match kind {
                elf::R_RISCV_PCREL_HI20 => self.patch(place, upper_immediate(distance)),
                elf::R_RISCV_PCREL_LO12_I => self.patch(place, load_immediate(paired()?)),
                elf::R_RISCV_CALL_PLT => {
                    self.patch(place, upper_immediate(distance));
                    self.patch(place + 4, load_immediate(distance));
                }
                _ => bail!("RISC-V relocation {kind} is not supported"),
            }
        }
        Ok(())
    }

    /// Fills in an instruction's immediate, which the assembler left zero.
    fn patch(&mut self, place: u64, immediate: u32) {
        for (byte, bits) in self.bytes[place as usize..].iter_mut().zip(immediate.to_le_bytes()) {
            *byte |= bits;
        }
    }
}

/// Rounded, because the low twelve bits are added with their sign.
fn upper_immediate(distance: u32) -> u32 {
    distance.wrapping_add(0x800) & 0xffff_f000
}

fn load_immediate(distance: u32) -> u32 {
    distance << 20
}

fn symbol_offset<'a>(symbol: &impl ObjectSymbol<'a>, offsets: &Offsets) -> Result<u64> {
    match symbol.section_index().and_then(|section| offsets.get(&section)) {
        Some(start) => Ok(start + symbol.address()),
        None => bail!(
            "a kernel needs `{}`, but the NPU has no library and no writable globals\n  \
             help: spell the operation out with arithmetic that RV64IMFD has",
            symbol.name()?
        ),
    }
}
