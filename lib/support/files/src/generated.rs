//! Keeps the repository's generated files in step with the code that they come from.

/// For a test: panics unless the file holds `text`. With `GE_UPDATE_DOCS` set, writes it first.
#[track_caller]
pub fn assert_generated(path: &str, text: &str) {
    if std::env::var_os("GE_UPDATE_DOCS").is_some() {
        std::fs::write(path, text).expect(path);
    }
    let is_current = std::fs::read_to_string(path).expect(path) == text;
    assert!(is_current, "{path} is stale: run this test with GE_UPDATE_DOCS=1");
}
