//! Names that users type, and names that become files.

use std::path::Path;

/// Leaves room for a prefix and an extension under the usual limit of 255 bytes.
const LONGEST_STEM: usize = 120;

/// The candidate that `word` is most likely a misspelling of. Letter case is ignored.
pub fn closest<S: AsRef<str>>(word: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    let word = word.to_lowercase();
    let allowed = (word.chars().count() / 3).max(1);
    candidates
        .into_iter()
        .map(|candidate| (strsim::osa_distance(&word, &candidate.as_ref().to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// A `help:` line to append to a message, with its line break, or nothing if no candidate is close.
pub fn did_you_mean<S: AsRef<str>>(word: &str, candidates: impl IntoIterator<Item = S>) -> String {
    match closest(word, candidates) {
        Some(candidate) => format!("\n  help: did you mean \"{}\"?", candidate.as_ref()),
        None => String::new(),
    }
}

/// Whether `name` fits a glob, in which `*` stands for any text and `?` for one character.
pub fn matches_glob(glob: &str, name: &str) -> bool {
    wildmatch::WildMatch::new(glob).matches(name)
}

/// The extension in lower case, or an empty string.
pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Turns any text into one harmless path component. Different texts may give the same result.
pub fn safe_file_name(text: &str) -> String {
    let mut name = String::new();
    for character in text.chars() {
        if name.len() >= LONGEST_STEM {
            break;
        }
        let is_inner_mark = !name.is_empty() && matches!(character, '-' | '.');
        name.push(if character.is_alphanumeric() || is_inner_mark { character } else { '_' });
    }
    if name.is_empty() { "_".into() } else { name }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_only_what_is_near() {
        assert_eq!(closest("enabeld", ["version", "enabled"]), Some("enabled"));
        assert_eq!(closest("RELU", ["Elu", "Relu"]), Some("Relu"));
        assert_eq!(did_you_mean("colour", ["enabled"]), "");
    }

    #[test]
    fn a_file_name_stays_in_its_folder() {
        assert_eq!(safe_file_name("../a/b.0"), "_._a_b.0");
        assert_eq!(safe_file_name(""), "_");
        assert!(safe_file_name(&"图".repeat(500)).len() < 128);
    }
}
