//! Any text is either refused or gives settings.
#![no_main]

use ge_aipp::{Picture, Settings};

libfuzzer_sys::fuzz_target!(|text: &str| {
    for block in ge_aipp::parse(text).unwrap_or_default() {
        for (channels, size) in [(3, Some([32, 32])), (1, Some([7, 4096])), (3, None)] {
            if let Ok(resolved) = block.resolve(Picture { channels, size }) {
                assert_eq!(resolved.settings.to_words().len(), Settings::WORDS);
            }
        }
    }
});
