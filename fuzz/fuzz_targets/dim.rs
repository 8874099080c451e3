//! Any text is either refused or gives a symbolic size that prints and parses back.
#![no_main]

use ge_tensor::Dim;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(size) = text.parse::<Dim>() {
        format!("{size:#}").parse::<Dim>().unwrap();
    }
});
