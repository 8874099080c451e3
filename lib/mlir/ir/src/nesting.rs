//! Refuses text that nests too deep. MLIR's parser recurses with no limit, and would overflow the stack.

use anyhow::{Result, ensure};

const MOST_LEVELS: usize = 1000;

pub(crate) fn check(source: &[u8], name: &str) -> Result<()> {
    let mut depth = 0_usize;
    for (line, mut rest) in (1..).zip(source.split(|&byte| byte == b'\n')) {
        while let [first, tail @ ..] = rest {
            rest = tail;
            match (first, tail) {
                (b'/', [b'/', ..]) => break,
                (b'"', _) => rest = after_string(tail),
                (b'-', [b'>', tail @ ..]) | (b'<' | b'>', [b'=', tail @ ..]) => rest = tail,
                (b'(' | b'[' | b'{' | b'<', _) => depth += 1,
                (b')' | b']' | b'}' | b'>', _) => depth = depth.saturating_sub(1),
                _ => {}
            }
            ensure!(
                depth <= MOST_LEVELS,
                "{name}:{line}: brackets nest more than {MOST_LEVELS} deep\n  help: look for some that are never closed"
            );
        }
    }
    Ok(())
}

fn after_string(mut text: &[u8]) -> &[u8] {
    loop {
        text = match text {
            [b'"', rest @ ..] => return rest,
            [b'\\', _, rest @ ..] | [_, rest @ ..] => rest,
            [] => return text,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_open_brackets_count() {
        let refusal =
            |piece: &str| check(piece.repeat(1200).as_bytes(), "a.mlir").err().map(|error| error.to_string());
        for shallow in ["(tensor<2xf32>) -> () {}", r#""[\"[" "#, "// (\n", "affine_set<(d0) : (d0 <= 1)>"] {
            assert_eq!(refusal(shallow), None, "{shallow}");
        }
        for deep in ["[\n", "tuple<\n", "(() -> \n"] {
            assert!(refusal(deep).is_some_and(|error| error.contains("nest more than 1000 deep")), "{deep}");
        }
        assert!(refusal("{\n").is_some_and(|error| error.starts_with("a.mlir:1001: ")));
    }
}
