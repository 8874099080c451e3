//! Writes an image as an executable ELF file.

use anyhow::Result;
use object::write::elf::{FileHeader, ProgramHeader, SectionHeader, Sym, Writer};
use object::{Endianness, elf};

use crate::image::Image;

const SEGMENT_ALIGNMENT: usize = 64;

/// One segment at `base`, with a symbol for each kernel. The source maps lie outside it.
pub fn write(image: &Image, base: u64) -> Result<Vec<u8>> {
    let mut file = Vec::new();
    let mut writer = Writer::new(Endianness::Little, true, &mut file);

    writer.reserve_file_header();
    writer.reserve_program_headers(1);
    let segment = writer.reserve(image.bytes.len(), SEGMENT_ALIGNMENT);
    let text_name = writer.add_section_name(b".text");
    let text = writer.reserve_section_index();
    let constants_name = writer.add_section_name(b".rodata");
    writer.reserve_section_index();
    let source_maps = serde_json::to_vec(&image.source_maps)?;
    let source_maps_offset = writer.reserve(source_maps.len(), 1);
    let source_maps_name = writer.add_section_name(ge_isa::source_map::SECTION.as_bytes());
    writer.reserve_section_index();
    let mut names = Vec::new();
    writer.reserve_null_symbol_index();
    for function in &image.functions {
        names.push(writer.add_string(function.name.as_bytes()));
        writer.reserve_symbol_index(Some(text));
    }
    writer.reserve_symtab_section_index();
    writer.reserve_symtab();
    writer.reserve_strtab_section_index();
    writer.reserve_strtab();
    writer.reserve_shstrtab_section_index();
    writer.reserve_shstrtab();
    writer.reserve_section_headers();

    writer.write_file_header(&FileHeader {
        os_abi: elf::ELFOSABI_NONE,
        abi_version: 0,
        e_type: elf::ET_EXEC,
        e_machine: elf::EM_RISCV,
        e_entry: base,
        e_flags: elf::EF_RISCV_FLOAT_ABI_DOUBLE,
    })?;
    writer.write_align_program_headers();
    writer.write_program_header(&ProgramHeader {
        p_type: elf::PT_LOAD,
        p_flags: elf::PF_R | elf::PF_X,
        p_offset: segment as u64,
        p_vaddr: base,
        p_paddr: base,
        p_filesz: image.bytes.len() as u64,
        p_memsz: image.bytes.len() as u64,
        p_align: SEGMENT_ALIGNMENT as u64,
    });
    writer.pad_until(segment);
    writer.write(&image.bytes);
    writer.write(&source_maps);

    writer.write_null_symbol();
    for (function, name) in image.functions.iter().zip(names) {
        writer.write_symbol(&Sym {
            name: Some(name),
            section: Some(text),
            st_info: (elf::STB_GLOBAL << 4) | elf::STT_FUNC,
            st_other: elf::STV_DEFAULT,
            st_shndx: 0,
            st_value: base + function.offset,
            st_size: function.bytes,
        });
    }
    writer.write_strtab();
    writer.write_shstrtab();

    let header = |name, flags: u32, start: usize, end: usize| SectionHeader {
        name: Some(name),
        sh_type: elf::SHT_PROGBITS,
        sh_flags: flags.into(),
        sh_addr: base + start as u64,
        sh_offset: (segment + start) as u64,
        sh_size: (end - start) as u64,
        sh_link: 0,
        sh_info: 0,
        sh_addralign: 4,
        sh_entsize: 0,
    };
    writer.write_null_section_header();
    writer.write_section_header(&header(text_name, elf::SHF_ALLOC | elf::SHF_EXECINSTR, 0, image.text_bytes));
    writer.write_section_header(&header(constants_name, elf::SHF_ALLOC, image.text_bytes, image.bytes.len()));
    writer.write_section_header(&SectionHeader {
        sh_addr: 0,
        sh_offset: source_maps_offset as u64,
        sh_addralign: 1,
        ..header(source_maps_name, 0, 0, source_maps.len())
    });
    writer.write_symtab_section_header(1);
    writer.write_strtab_section_header();
    writer.write_shstrtab_section_header();
    Ok(file)
}
