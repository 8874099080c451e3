//! Any text is either refused or gives shapes that print as they parse.
#![no_main]

use ge_import::InputShapes;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(shapes) = text.parse::<InputShapes>() {
        assert_eq!(shapes.to_string().parse::<InputShapes>().unwrap(), shapes);
    }
});
