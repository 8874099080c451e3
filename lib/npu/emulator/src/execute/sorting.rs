//! Sorts and merges pairs of a score and an index.

use bytemuck::cast_slice_mut;
use ge_isa::{Instr, SORTED_PAIRS};
use itertools::izip;

use super::Units;

type Pair = [u32; 2];

impl Units<'_> {
    pub(super) fn sort(&mut self, instr: &Instr) {
        let words: &mut [u32] = cast_slice_mut(self.buffers.ub_mut());
        let word = |address: u64| address as usize / size_of::<u32>();
        let mut pairs: Vec<Pair> = Vec::new();
        match *instr {
            Instr::VSort { dst, scores, indices, repeats } => {
                let all = izip!(&words[word(scores)..], &words[word(indices)..]);
                pairs
                    .extend(all.take(repeats as usize * SORTED_PAIRS).map(|(&score, &index)| [score, index]));
                pairs.chunks_mut(SORTED_PAIRS).for_each(largest_first);
                write(&mut words[word(dst)..], &pairs);
            }
            Instr::VMerge {
                dst,
                src,
                repeats,
                lists,
                length,
                last_length,
                list_stride,
                dst_stride,
                src_stride,
            } => {
                for repeat in 0..repeats {
                    pairs.clear();
                    for list in 0..lists {
                        let count = if list + 1 == lists { last_length } else { length } as usize;
                        let start = word(src + repeat * src_stride + list * list_stride);
                        pairs.extend(
                            words.get(start..start + 2 * count).unwrap_or_default().as_chunks::<2>().0,
                        );
                    }
                    // A stable sort finds the sorted runs, and merges them.
                    largest_first(&mut pairs);
                    write(&mut words[word(dst + repeat * dst_stride)..], &pairs);
                }
            }
            _ => unreachable!("{} sorts nothing", instr.mnemonic()),
        }
    }
}

fn largest_first(pairs: &mut [Pair]) {
    pairs.sort_by(|a, b| f32::from_bits(b[0]).total_cmp(&f32::from_bits(a[0])));
}

fn write(words: &mut [u32], pairs: &[Pair]) {
    words[..2 * pairs.len()].copy_from_slice(pairs.as_flattened());
}
