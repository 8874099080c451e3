//! Which of the chip's cores are free.

use ge_target::{Takes, Target, VECTOR_CORES_A_GROUP};
use itertools::Itertools;

/// Cores have the numbers of [`Target::all_cores`].
pub struct Cores {
    is_free: Vec<bool>,
    /// 0 on a coupled chip, where any core serves any task.
    cube_cores: usize,
}

impl Cores {
    pub fn new(target: &Target) -> Self {
        Self {
            is_free: vec![true; target.all_cores()],
            cube_cores: if target.is_split() { target.cores } else { 0 },
        }
    }

    /// Whether two tasks want cores of the same kind.
    pub fn compete(&self, a: Takes, b: Takes) -> bool {
        self.cube_cores == 0 || a == b || a == Takes::Groups || b == Takes::Groups
    }

    /// The lowest free ones, in the order of the task's own numbers.
    pub fn take(&mut self, takes: Takes, count: usize) -> Option<Vec<usize>> {
        let (cubes, is_free) = (self.cube_cores, |core: &usize| self.is_free[*core]);
        let vectors_of =
            |group| (0..VECTOR_CORES_A_GROUP).map(move |half| cubes + VECTOR_CORES_A_GROUP * group + half);
        let takes = if cubes == 0 { Takes::Vector } else { takes };
        let candidates = if takes == Takes::Vector { cubes..self.is_free.len() } else { 0..cubes };
        let is_whole =
            |&group: &usize| takes != Takes::Groups || vectors_of(group).all(|core| is_free(&core));
        let mut cores = candidates.filter(is_free).filter(is_whole).take(count).collect_vec();
        if cores.len() < count {
            return None;
        }
        if takes == Takes::Groups {
            cores.extend(cores.clone().into_iter().flat_map(vectors_of));
        }
        cores.iter().for_each(|&core| self.is_free[core] = false);
        Some(cores)
    }

    pub fn release(&mut self, cores: &[usize]) {
        cores.iter().for_each(|&core| self.is_free[core] = true);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_needs_all_three_of_its_cores() {
        let mut cores = Cores::new(&Target::from_toml("base = 'ascend910b4'\ncores = 4").unwrap());
        assert_eq!(cores.take(Takes::Vector, 3), Some(vec![4, 5, 6]));
        assert_eq!(cores.take(Takes::Groups, 3), None);
        assert_eq!(cores.take(Takes::Groups, 2), Some(vec![2, 3, 8, 9, 10, 11]));
        assert_eq!(cores.take(Takes::Cube, 2), Some(vec![0, 1]));
        assert_eq!(cores.take(Takes::Vector, 2), None);
    }
}
