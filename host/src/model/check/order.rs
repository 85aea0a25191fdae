//! Who waits for whom, and whether a step reads only steps that finish before it.

use super::graph;
use crate::model::plan::Step;
use crate::model::problem::{Place, Problem, Problems};

pub(super) fn link(steps: &mut [Step], problems: &mut Problems) {
    let needs: Vec<_> = steps.iter().map(|step| step.needs.clone()).collect();
    let mut dependents = vec![Vec::new(); steps.len()];
    let mut indirect = Vec::new();
    for index in 0..steps.len() {
        needs[index].iter().for_each(|need| dependents[*need].push(index));
        let of_undo = steps[index]
            .undo
            .iter()
            .flat_map(|undo| &undo.reads)
            .filter(|source| **source != index || steps[index].spec.for_each.is_some());
        for source in steps[index].reads.iter().chain(of_undo).copied().collect::<Vec<_>>() {
            steps[source].is_read = true;
            indirect.extend(needs[index].binary_search(&source).is_err().then_some((index, source)));
        }
    }
    match graph::order(&needs, &dependents) {
        Ok(order) => {
            let early = graph::unordered(&needs, &order, indirect).into_iter().take(Problems::MAX);
            early.for_each(|(reader, source)| {
                problems.push(reads_too_early(&steps[reader], &steps[source]).within(Place::step(reader)))
            });
        }
        Err(cycle) => problems.push(in_cycle(steps, &cycle)),
    }
    steps.iter_mut().zip(dependents).for_each(|(step, dependents)| step.dependents = dependents);
}

fn reads_too_early(reader: &Step, source: &Step) -> Problem {
    let (spec, source) = (serde_json::json!(reader.spec), &source.spec.id);
    let mentions = |text: String| text.contains("steps") && text.contains(&**source);
    let field = spec
        .as_object()
        .into_iter()
        .flatten()
        .find(|(_, value)| mentions(value.to_string()))
        .map_or("id", |(name, _)| name);
    let hint = match reader.spec.id == *source {
        true => "a step reads its own result as `output`, in `repeat.until`, `metrics` and `undo`".to_owned(),
        false => format!("add \"{source}\" to its `needs`"),
    };
    Problem::new(
        super::field(field),
        format!("`{}` reads `{source}`, but does not wait for it", reader.spec.id),
    )
    .hint(hint)
}

fn in_cycle(steps: &[Step], cycle: &[usize]) -> Problem {
    let names: Vec<&str> =
        cycle.iter().chain(&cycle[..1]).take(20).map(|step| &*steps[*step].spec.id).collect();
    let spelt = cycle.iter().copied().find(|step| steps[*step].spec.needs.is_some()).unwrap_or(cycle[0]);
    Problem::new(
        Place::step(spelt).field("needs"),
        format!("these steps wait for each other in a cycle: {}", names.join(" → ")),
    )
    .hint("a step without `needs` waits for the one above it; `needs = []` starts it at once".to_owned())
}
