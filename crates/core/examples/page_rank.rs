//! `page_rank [PAGES]` ranks a made-up web in ten rounds, and prints its five best pages.

mod made_up;

use fatwood_core::prelude::*;
use made_up::scramble;

const LINKS_PER_PAGE: u64 = 10;

fn main() -> Result<()> {
    let pages = made_up::size("page_rank [PAGES]", Some(10_000));
    let cx = Context::local()?;

    // Low-numbered pages are the popular ones.
    let edges = cx.range(
        0..pages * LINKS_PER_PAGE as i64,
        8 * cx.default_parallelism(),
    );
    let edges = edges.map_with(pages as u64, |pages, edge| {
        let chance = scramble(edge as u64) % pages;
        (edge as u64 % pages, chance * chance / pages)
    });

    // `links` and `ranks` are partitioned alike, so the join shuffles neither: each round has one
    // shuffle.
    let links = edges.group_by_key().cache();
    let mut ranks = links.map_values(|_| 1.0);
    for _ in 0..10 {
        let shares = links
            .join(&ranks)
            .values()
            .flat_map(|(targets, rank): (Vec<u64>, f64)| {
                let share = rank / targets.len() as f64;
                targets.into_iter().map(move |target| (target, share))
            });
        ranks = shares
            .reduce_by_key(|a, b| a + b)
            .map_values(|sum| 0.15 + 0.85 * sum);
    }

    for (page, rank) in ranks.top_by_key(5, |(_, rank)| *rank)? {
        println!("{page} {rank:.6}");
    }
    Ok(())
}
