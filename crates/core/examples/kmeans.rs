//! `kmeans [POINTS]` finds the centres of three made-up clouds of points.

mod made_up;

use fatwood_core::prelude::*;
use made_up::scramble;

type Point = [f64; 2];

const CLOUDS: [Point; 3] = [[0.0, 0.0], [10.0, 0.0], [5.0, 8.0]];

fn distance(a: &Point, b: &Point) -> f64 {
    (a[0] - b[0]).hypot(a[1] - b[1])
}

/// The index of the centre that is nearest to `point`.
fn nearest(centres: &[Point], point: &Point) -> usize {
    (0..centres.len())
        .min_by(|&a, &b| distance(&centres[a], point).total_cmp(&distance(&centres[b], point)))
        .unwrap_or(0)
}

fn main() -> Result<()> {
    let size = made_up::size("kmeans [POINTS]", Some(30_000));
    let cx = Context::local()?;
    let point = |index: i64| {
        let noise = |axis| scramble(2 * index as u64 + axis) as f64 / u64::MAX as f64 * 4.0 - 2.0;
        let [x, y] = CLOUDS[index as usize % CLOUDS.len()];
        [x + noise(0), y + noise(1)]
    };
    // Each round is an action, and all but the first read the cache.
    let points = cx
        .range(0..size, 4 * cx.default_parallelism())
        .map(point)
        .cache();

    let mut centres = points.take(CLOUDS.len())?;
    for _ in 0..100 {
        let sums = points
            .map_with(cx.broadcast(centres.clone()), |centres, point| {
                (nearest(centres, &point), (point, 1.0))
            })
            .reduce_by_key(|([ax, ay], m), ([bx, by], n)| ([ax + bx, ay + by], m + n));
        let mut moved = 0.0;
        for (index, ([x, y], count)) in sums.collect()? {
            let mean = [x / count, y / count];
            moved += distance(&centres[index], &mean);
            centres[index] = mean;
        }
        if moved < 1e-9 {
            break;
        }
    }
    for [x, y] in &centres {
        println!("{x:.2} {y:.2}");
    }
    Ok(())
}
