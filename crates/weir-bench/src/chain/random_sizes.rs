//! A chain must hold at any size, so this draws sizes, times and loads at random.

use super::shape::Shape;
use super::simulation::run;

#[test]
fn chains_of_any_size_waste_little_and_serve_their_vips() {
    for seed in 0..4 {
        let mut random = fastrand::Rng::with_seed(seed);
        let narrow = random.usize(8..24);
        let sized = Shape::sized(narrow * random.usize(3..6), narrow, random.u64(10..120));
        let shape = Shape { instances: random.usize(1..3), fans_out: random.bool(), ..sized };
        let load = 2.0 + 5.0 * random.f64();
        let figures = run(&shape, load, 1, seed).unwrap();
        let is_met = figures.useful_work >= 0.85 && figures.goodput >= 0.9;
        let are_served = [figures.vips, figures.side_route, figures.recovered].iter().all(|&share| share >= 0.99);
        assert!(is_met && are_served, "seed {seed}: {shape:?} at {load} gave {figures:?}");
    }
}
