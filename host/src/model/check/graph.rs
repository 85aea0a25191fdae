//! Questions about the graph of `needs`, without recursion, at any size of plan.

/// The steps in an order where each comes after all that it needs, or else one cycle.
pub fn order(needs: &[Vec<usize>], dependents: &[Vec<usize>]) -> Result<Vec<usize>, Vec<usize>> {
    let mut unmet: Vec<usize> = needs.iter().map(Vec::len).collect();
    let mut ready: Vec<usize> = (0..needs.len()).rev().filter(|step| unmet[*step] == 0).collect();
    let mut order = Vec::with_capacity(needs.len());
    while let Some(step) = ready.pop() {
        order.push(step);
        for &next in &dependents[step] {
            unmet[next] -= 1;
            if unmet[next] == 0 {
                ready.push(next);
            }
        }
    }
    // Every step that is left needs another that is left, so following them comes round.
    let mut visited_at = vec![None; needs.len()];
    let mut walk = Vec::new();
    let mut next = unmet.iter().position(|count| *count > 0);
    while let Some(step) = next {
        if let Some(start) = visited_at[step].replace(walk.len()) {
            return Err(walk.split_off(start));
        }
        walk.push(step);
        next = needs[step].iter().copied().find(|need| unmet[*need] > 0);
    }
    Ok(order)
}

/// Of the pairs (reader, source), those where the source does not always finish before the reader starts.
pub fn unordered(
    needs: &[Vec<usize>],
    order: &[usize],
    mut pairs: Vec<(usize, usize)>,
) -> Vec<(usize, usize)> {
    let mut rank = vec![0; order.len()];
    for (position, step) in order.iter().enumerate() {
        rank[*step] = position;
    }
    pairs.sort_by_key(|(_, source)| rank[*source]);
    let by_source: Vec<_> = pairs.chunk_by(|a, b| a.1 == b.1).collect();
    let mut found = Vec::new();
    // One sweep answers for 128 sources, a bit each, and covers only the ranks between them and their readers.
    for batch in by_source.chunks(128) {
        let first = rank[batch[0][0].1];
        let last =
            batch.iter().copied().flatten().map(|(reader, source)| rank[*reader].max(rank[*source])).max();
        let mut reached = vec![0_u128; last.unwrap_or(first) - first + 1];
        for (bit, readers) in batch.iter().enumerate() {
            reached[rank[readers[0].1] - first] = 1 << bit;
        }
        let at =
            |reached: &[u128], step: usize| rank[step].checked_sub(first).map_or(0, |offset| reached[offset]);
        for offset in 0..reached.len() {
            reached[offset] |=
                needs[order[first + offset]].iter().fold(0, |bits, need| bits | at(&reached, *need));
        }
        for (bit, readers) in batch.iter().enumerate() {
            found.extend(
                readers
                    .iter()
                    .filter(|(reader, source)| reader == source || at(&reached, *reader) >> bit & 1 == 0),
            );
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn dependents(needs: &[Vec<usize>]) -> Vec<Vec<usize>> {
        (0..needs.len())
            .map(|step| (0..needs.len()).filter(|other| needs[*other].contains(&step)).collect())
            .collect()
    }

    #[test]
    fn a_cycle_is_named_without_the_steps_behind_it() {
        let needs = [vec![1], vec![2], vec![3], vec![1], vec![]];
        assert_eq!(order(&needs, &dependents(&needs)), Err(vec![1, 2, 3]));
    }

    #[test]
    fn ordering_agrees_with_the_transitive_closure() {
        for seed in 0..10 {
            let mut random = SmallRng::seed_from_u64(seed);
            let count = 300;
            let needs: Vec<Vec<usize>> =
                (0..count).map(|step| (0..step).filter(|_| random.random_ratio(1, 60)).collect()).collect();
            let mut before = vec![vec![false; count]; count];
            for step in 0..count {
                before[step] = (0..count)
                    .map(|other| needs[step].iter().any(|need| *need == other || before[*need][other]))
                    .collect();
            }
            let pairs: Vec<_> =
                (0..2000).map(|_| (random.random_range(0..count), random.random_range(0..count))).collect();
            let mut expected: Vec<_> =
                pairs.iter().copied().filter(|(reader, source)| !before[*reader][*source]).collect();
            let mut found = unordered(&needs, &order(&needs, &dependents(&needs)).unwrap(), pairs);
            expected.sort();
            found.sort();
            assert_eq!(found, expected, "seed {seed}");
        }
    }
}
