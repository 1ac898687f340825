//! Timing, and printing rows of a Markdown table.

use std::hint::black_box;
use std::time::Instant;

use vss::Kernel;

pub fn seconds<T>(run: impl FnOnce() -> T) -> f64 {
    let start = Instant::now();
    black_box(run());
    start.elapsed().as_secs_f64()
}

/// The median seconds of each contender. They take turns, so that drift in the machine hits all.
pub fn race<const N: usize>(rounds: usize, mut contenders: [&mut dyn FnMut(); N]) -> [f64; N] {
    let mut times = [const { Vec::new() }; N];
    for _ in 0..rounds {
        for (times, contender) in times.iter_mut().zip(&mut contenders) {
            times.push(seconds(contender));
        }
    }
    times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[rounds / 2]
    })
}

/// Runs `compare` on each field kernel that this CPU has.
pub fn on_each_kernel(mut compare: impl FnMut(&str)) {
    compare(Kernel::in_use().name());
    if Kernel::in_use() != Kernel::Portable {
        Kernel::force_portable(true);
        compare(Kernel::in_use().name());
        Kernel::force_portable(false);
    }
}

pub fn show(seconds: f64) -> String {
    let (value, unit) = match seconds {
        1.0.. => (seconds, "s"),
        1e-3.. => (seconds * 1e3, "ms"),
        _ => (seconds * 1e6, "µs"),
    };
    format!("{value:.*} {unit}", usize::from(value < 100.0) + usize::from(value < 10.0))
}

pub fn header() {
    println!("| Work | star | Against | Ratio |\n|---|---|---|---|");
}

pub fn row(work: &str, ours: f64, peer: &str, theirs: f64) {
    let (ratio, direction) =
        if ours <= theirs { (theirs / ours, "faster") } else { (ours / theirs, "slower") };
    let digits = usize::from(ratio < 100.0) + usize::from(ratio < 10.0);
    println!(
        "| {work} | {} | {peer}: {} | {ratio:.digits$}x {direction} |",
        show(ours),
        show(theirs)
    );
}
