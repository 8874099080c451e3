use ge_plan::{Buffer, Packing, Slot, Usage, check, pack, pack_within, peak};
use proptest::collection::vec;
use proptest::prelude::*;

fn buffers() -> impl Strategy<Value = Vec<Buffer>> {
    let buffer = (0u64..200, 0usize..20, 0usize..8);
    vec(buffer.prop_map(|(bytes, first, length)| Buffer { bytes, first, last: first + length }), 0..25)
}

fn overlaps(buffers: &[Buffer], offsets: &[u64]) -> bool {
    let clash = |i: usize, j: usize| {
        let (a, b) = (buffers[i], buffers[j]);
        a.first <= b.last
            && b.first <= a.last
            && offsets[i].max(offsets[j]) < (offsets[i] + a.bytes).min(offsets[j] + b.bytes)
    };
    (0..buffers.len()).any(|i| (0..i).any(|j| clash(i, j)))
}

fn checker_accepts(buffers: &[Buffer], offsets: &[u64]) -> bool {
    let steps = buffers.iter().map(|buffer| buffer.last + 1).max().unwrap_or(0);
    let usage = |buffer: &Buffer| Usage { bytes: buffer.bytes, tasks: vec![buffer.first, buffer.last] };
    check::packing(&vec![Slot::default(); steps], &buffers.iter().map(usage).collect::<Vec<_>>(), offsets)
        .is_ok()
}

/// Cuts a rectangle into pieces, which therefore fit into its height with nothing to spare.
fn cut_rectangle(cuts: &[(usize, bool, u64)]) -> Vec<Buffer> {
    let mut pieces = vec![Buffer { bytes: 1024, first: 0, last: 63 }];
    for &(which, in_time, at) in cuts {
        let index = which % pieces.len();
        let piece = pieces[index];
        if in_time && piece.first < piece.last {
            pieces[index].last = piece.first + at as usize % (piece.last - piece.first);
            pieces.push(Buffer { first: pieces[index].last + 1, ..piece });
        } else {
            pieces[index].bytes = at % (piece.bytes + 1);
            pieces.push(Buffer { bytes: piece.bytes - pieces[index].bytes, ..piece });
        }
    }
    pieces
}

proptest! {
    #![proptest_config(crate::seeded(100))]

    #[test]
    fn packings_are_valid_aligned_and_repeatable(buffers in buffers()) {
        let packing = pack(&buffers, 8);
        prop_assert!(!overlaps(&buffers, &packing.offsets) && checker_accepts(&buffers, &packing.offsets));
        prop_assert!(packing.offsets.iter().all(|offset| offset % 8 == 0));
        prop_assert!(packing.bytes >= peak(&buffers).bytes);
        prop_assert_eq!(pack(&buffers, 8), packing);
    }

    #[test]
    fn the_checker_agrees_with_brute_force(buffers in buffers(), moved: usize, offset in 0u64..900) {
        let mut offsets = pack_within(&buffers, 1, u64::MAX).offsets;
        if !offsets.is_empty() {
            offsets[moved % buffers.len()] = offset;
        }
        prop_assert_eq!(checker_accepts(&buffers, &offsets), !overlaps(&buffers, &offsets));
    }

    #[test]
    fn perfect_packings_are_found(cuts in vec(any::<(usize, bool, u64)>(), 0..40)) {
        prop_assert_eq!(pack(&cut_rectangle(&cuts), 1).bytes, 1024);
    }
}

#[test]
fn the_search_goes_on_where_greed_misses_the_bound() {
    let chain =
        [(5, 0), (3, 1), (3, 2), (5, 3)].map(|(bytes, first)| Buffer { bytes, first, last: first + 1 });
    assert_eq!(pack_within(&chain, 1, u64::MAX).bytes, 11);
    assert_eq!(pack(&chain, 1).bytes, 8);
}

#[test]
fn thousands_of_buffers_may_be_live_at_once() {
    let buffers: Vec<_> = (0..20_000).map(|first| Buffer { bytes: 64, first, last: first + 4999 }).collect();
    let Packing { offsets, bytes } = pack(&buffers, 1);
    assert!(checker_accepts(&buffers, &offsets));
    assert_eq!(bytes, 5000 * 64);
}
