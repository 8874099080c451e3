//! Any text is either refused or gives a target that prints and parses back, and costs each instruction.
#![no_main]

use ge_isa::{Instr, Opcode};
use ge_target::Target;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(target) = Target::from_toml(text) {
        assert_eq!(Target::from_toml(&target.to_toml()).unwrap(), target);
        for instr in (0..=0x7ff).filter_map(|code| Instr::from_opcode(Opcode(code))) {
            if target.runs(&instr) {
                target.cost(&instr.map(|&address, _, _| address, |_| 255));
            }
        }
    }
});
