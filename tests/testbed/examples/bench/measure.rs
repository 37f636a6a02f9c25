//! Timing whole processes, and printing a pair.

use std::process::Stdio;
use std::time::Instant;

use testbed::{Cmd, Namespace, tool};

/// Milliseconds from the start of the process to its end.
pub(crate) fn run(namespace: &Namespace, command: &Cmd) -> f64 {
    let mut command = command.command(&namespace.path(""));
    command.stdin(Stdio::null()).stdout(Stdio::null());
    time(|| {
        let output = command.output().unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
    })
}

pub(crate) fn time(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64() * 1000.0
}

/// Peak resident memory in MiB.
pub(crate) fn memory(namespace: &Namespace, command: Cmd) -> f64 {
    command.under(tool("time").line("-f %M -o peak")).ok();
    namespace.read("peak").trim().parse::<f64>().unwrap() / 1024.0
}

/// The median of each contestant. They take turns, after one round to warm up.
pub(crate) fn medians<const N: usize>(
    rounds: usize,
    contestants: [&dyn Fn() -> f64; N],
) -> [f64; N] {
    let results: Vec<[f64; N]> = (0..=rounds)
        .map(|_| contestants.map(|measure| measure()))
        .collect();
    std::array::from_fn(|index| {
        let mut own: Vec<f64> = results[1..].iter().map(|round| round[index]).collect();
        own.sort_by(f64::total_cmp);
        own[rounds / 2]
    })
}

pub(crate) fn row(work: &str, beside: &str, [ours, theirs]: [f64; 2], unit: &str) {
    let ratio = if ours < theirs {
        format!("{:.1} times less", theirs / ours)
    } else {
        format!("{:.2} times as much", ours / theirs)
    };
    println!("| {work} | {ours:.1} {unit} | {beside} | {theirs:.1} {unit} | {ratio} |");
}
