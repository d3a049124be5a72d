//! Draws one burst under each algorithm: `cargo run -p weir-tests --example burst > docs/burst.svg`.

use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};
use tower_weir::{ConfigError, Quota, RateLimiter};
use weir_tests::SECOND;

const LEFT: f64 = 130.0;
const PIXELS_A_SECOND: f64 = 150.0;
const TOP: usize = 66;
const ROW: usize = 34;

/// One request, and from 0.8 s on fifty a second for three seconds.
fn arrivals() -> Vec<Duration> {
    [0].into_iter().chain((800..3800).step_by(20)).map(Duration::from_millis).collect()
}

/// The arrivals that a limiter admits after a long rest.
async fn admitted(quota: Quota) -> Result<Vec<Duration>, ConfigError> {
    let limiter = RateLimiter::builder().quota(quota).build()?;
    sleep(60 * SECOND).await;
    let (start, mut admitted) = (Instant::now(), Vec::new());
    for arrival in arrivals() {
        sleep_until(start + arrival).await;
        admitted.extend(limiter.try_acquire((), 1).ok().map(|()| arrival));
    }
    Ok(admitted)
}

fn most_in_a_second(times: &[Duration]) -> usize {
    let from = |start: &Duration| times.iter().filter(|time| (*start..*start + SECOND).contains(time)).count();
    times.iter().map(from).max().unwrap_or(0)
}

fn x_of(time: Duration) -> f64 {
    (LEFT + time.as_secs_f64() * PIXELS_A_SECOND).round()
}

fn draw_row(row: usize, name: &str, times: &[Duration], colour: &str) {
    let (top, baseline) = (TOP + row * ROW, TOP + row * ROW + 15);
    let ticks: String = times.iter().map(|&time| format!("M{} {top}v20", x_of(time))).collect();
    println!(r#"<text x="20" y="{baseline}">{name}</text>"#);
    println!(r#"<path d="{ticks}" stroke="{colour}" stroke-width="2"/>"#);
    for (x, count) in [(765, times.len()), (860, most_in_a_second(times))] {
        println!(r#"<text x="{x}" y="{baseline}" text-anchor="end">{count}</text>"#);
    }
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> Result<(), ConfigError> {
    let quotas = [
        ("token_bucket", Quota::token_bucket(10, SECOND)),
        ("exact", Quota::exact(10, SECOND)),
        ("sliding_window", Quota::sliding_window(10, SECOND, 4)),
        ("fixed_window", Quota::fixed_window(10, SECOND)),
        ("smooth", Quota::smooth(10, SECOND).burst(0)),
        ("warming_up", Quota::warming_up(10, SECOND, 2 * SECOND)),
    ];
    let bottom = TOP + (quotas.len() + 1) * ROW;
    // It brings its own background, so that it reads on a light page and a dark one.
    println!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 880 {height}" font-family="system-ui, sans-serif" font-size="13" fill="#424a53">
<title>One burst under each algorithm</title>
<rect width="880" height="{height}" rx="8" fill="#fff"/>
<text x="20" y="30" font-size="15" font-weight="600" fill="#1f2328">Requests admitted by a quota of 10 a second</text>
<text x="765" y="52" text-anchor="end">in all</text>
<text x="860" y="52" text-anchor="end">most in 1 s</text>"##,
        height = bottom + 30
    );
    for second in 0..=4 {
        let x = x_of(second * SECOND);
        println!(r##"<path d="M{x} {}V{bottom}" stroke="#e4e8ec"/>"##, TOP - 8);
        println!(r#"<text x="{x}" y="{}" text-anchor="middle">{second} s</text>"#, bottom + 16);
    }
    draw_row(0, "arriving", &arrivals(), "#8c959f");
    for (row, (name, quota)) in (1..).zip(quotas) {
        draw_row(row, name, &admitted(quota).await?, "#0969da");
    }
    println!("</svg>");
    Ok(())
}
