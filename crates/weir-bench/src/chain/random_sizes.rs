//! A chain must hold at any size, so this draws sizes, times and loads at random.

use super::shape::Shape;
use super::simulation::{Figures, run};

#[test]
fn chains_of_any_size_waste_little_and_serve_their_vips() {
    let runs = [0, 1, 2, 3, 4].map(|seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let narrow = random.usize(8..20);
        let sized = Shape::sized(narrow * random.usize(3..6), narrow, random.u64(10..100));
        let shape = Shape { instances: random.usize(1..3), fans_out: random.bool(), ..sized };
        run(&shape, 2.0 + 5.0 * random.f64(), 1, seed).unwrap()
    });
    assert!(runs.iter().all(|run| run.useful_work >= 0.85 && run.goodput >= 0.9), "{runs:#?}");
    // Cohorts follow the wall clock, so no run repeats exactly, and one adaptive probe can cost a route 1%.
    let most_serve = |share: fn(&Figures) -> f64| runs.iter().filter(|run| share(run) >= 0.99).count() >= 3;
    assert!(
        most_serve(|run| run.vips) && most_serve(|run| run.side_route) && most_serve(|run| run.recovered),
        "{runs:#?}"
    );
}
