//! What one PostgreSQL ledger takes in all, as servers are added.

use std::time::Instant;

use futures::future::join_all;

use crate::rig::{Rig, Setup, chain_of, noop_step, post_step};
use crate::{Options, header, median, rounded};

pub async fn table(options: &Options) {
    header(&["Servers", "Empty steps/s", "POSTs/s"]);
    for count in [1, 10] {
        let first = Rig::warm(options, Setup { postgres: true, ..Setup::default() }).await;
        let steps = [noop_step(), post_step(&first.home.shop.url, "never")];
        let mut rigs = Vec::from_iter((1..count).map(|_| first.twin()));
        rigs.push(first);
        let mut cells = Vec::new();
        for plan in steps.map(|step| chain_of(10, &step)) {
            join_all(rigs.iter().map(|rig| rig.complete(&plan))).await;
            let mut rates = Vec::new();
            for _ in 0..options.repeats {
                let began = Instant::now();
                join_all(rigs.iter().cycle().take(200).map(|rig| rig.complete(&plan))).await;
                rates.push(2000.0 / began.elapsed().as_secs_f64());
            }
            cells.push(rounded(median(rates)));
        }
        assert_eq!(rigs[0].home.shop.requests(), 10 * (count + 200 * options.repeats));
        println!("| {count} | {} |", cells.join(" | "));
    }
}
