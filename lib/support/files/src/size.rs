//! Sizes as people read them.

/// `512 B`, `1.5 KiB`, `24.0 GiB`.
pub fn format_bytes(bytes: u64) -> String {
    const UNITS: [&str; 6] = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    match bytes.checked_ilog(1024) {
        None | Some(0) => format!("{bytes} B"),
        Some(power) => {
            format!("{:.1} {}", bytes as f64 / 1024u64.pow(power) as f64, UNITS[power as usize - 1])
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_unit_fits_the_size() {
        let sizes = [0, 1023, 1536, 24 << 30, u64::MAX].map(format_bytes);
        assert_eq!(sizes, ["0 B", "1023 B", "1.5 KiB", "24.0 GiB", "16.0 EiB"]);
    }
}
