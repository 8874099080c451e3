//! Puts a source graph's nodes in an order in which they can run.

/// The nodes that `roots` need, each after those that it reads from.
///
/// Nodes that are already in order stay so. A cycle is returned as the nodes on it.
pub fn dependencies_first(
    reads_from: &[Vec<usize>],
    roots: impl IntoIterator<Item = usize>,
) -> Result<Vec<usize>, Vec<usize>> {
    let mut needed = vec![false; reads_from.len()];
    let mut pending: Vec<usize> = roots.into_iter().collect();
    while let Some(node) = pending.pop() {
        if !std::mem::replace(&mut needed[node], true) {
            pending.extend(&reads_from[node]);
        }
    }

    #[derive(Clone, Copy, PartialEq)]
    enum State {
        New,
        OnPath,
        Placed,
    }
    let mut states = vec![State::New; reads_from.len()];
    let mut order = Vec::new();
    for start in (0..reads_from.len()).filter(|&node| needed[node]) {
        if states[start] == State::Placed {
            continue;
        }
        states[start] = State::OnPath;
        let mut path = vec![(start, reads_from[start].iter())];
        while let Some((node, producers)) = path.last_mut() {
            let Some(&producer) = producers.next() else {
                states[*node] = State::Placed;
                order.push(*node);
                path.pop();
                continue;
            };
            match states[producer] {
                State::Placed => {}
                State::OnPath => {
                    let nodes = path.iter().map(|(node, _)| *node);
                    return Err(nodes.skip_while(|&node| node != producer).collect());
                }
                State::New => {
                    states[producer] = State::OnPath;
                    path.push((producer, reads_from[producer].iter()));
                }
            }
        }
    }
    Ok(order)
}

/// The message for a cycle through the nodes with these names.
pub fn cycle_error<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> anyhow::Error {
    const SHOWN: usize = 8;
    let more = if names.len() > SHOWN { ", ..." } else { "" };
    let names: Vec<_> = names.take(SHOWN).map(|name| format!("{name:?}")).collect();
    anyhow::anyhow!(
        "the graph has a cycle through nodes {}{more}\n  help: a node cannot depend on its own result",
        names.join(", ")
    )
}

#[cfg(test)]
mod tests {
    use super::dependencies_first;

    #[test]
    fn producers_come_first_and_unneeded_nodes_are_dropped() {
        let reads_from = [vec![2], vec![0], vec![], vec![0, 2]];
        assert_eq!(dependencies_first(&reads_from, [3]), Ok(vec![2, 0, 3]));
    }

    #[test]
    fn a_cycle_names_only_the_nodes_on_it() {
        let reads_from = [vec![1], vec![2], vec![1]];
        assert_eq!(dependencies_first(&reads_from, [0]), Err(vec![1, 2]));
    }
}
