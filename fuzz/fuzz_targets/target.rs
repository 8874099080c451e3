//! Any text is either refused or gives a target that prints and parses back.
#![no_main]

use ge_target::Target;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(target) = Target::from_toml(text) {
        assert_eq!(Target::from_toml(&target.to_toml()).unwrap(), target);
    }
});
