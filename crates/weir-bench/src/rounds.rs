//! Interleaved rounds, so that a busy moment on the machine falls on every contender alike.

use std::time::Instant;

/// Runs one round and returns its figure.
pub(crate) type Contender<'a> = &'a mut dyn FnMut() -> f64;

/// Each contender's median over `rounds` rounds, after one round of warm-up. They take turns to go first.
pub(crate) fn interleave<const N: usize>(rounds: usize, mut contenders: [Contender<'_>; N]) -> [f64; N] {
    for contender in &mut contenders {
        contender();
    }
    let mut figures = [const { Vec::new() }; N];
    for round in 0..rounds {
        for turn in 0..N {
            let who = (round + turn) % N;
            figures[who].push(contenders[who]());
        }
    }
    figures.map(median)
}

/// The wall time of `work` in nanoseconds, shared among its `calls`.
pub(crate) fn nanos_each(calls: usize, work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_nanos() as f64 / calls as f64
}

pub(crate) fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures.get(figures.len() / 2).copied().unwrap_or(f64::NAN)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warm_up_and_outliers_do_not_count() {
        let mut noisy = [900.0, 2.0, 800.0, 1.0].into_iter();
        assert_eq!(interleave(3, [&mut || noisy.next().unwrap(), &mut || 5.0]), [2.0, 5.0]);
    }
}
