//! keystrap beside the tools that it replaces, against one API server. Prints Markdown tables.

mod consumers;
mod crowd;
mod growth;
mod issuing;
mod lifecycle;
mod measure;
mod network;
mod rotation;
mod values;

fn main() {
    let parts: [(&str, fn()); 14] = [
        ("issue", issuing::main_job),
        ("scale", issuing::at_scale),
        ("values", values::gitlab),
        ("wait", lifecycle::wait),
        ("release", lifecycle::release),
        ("size", lifecycle::size),
        ("breakdown", issuing::breakdown),
        ("network", network::round_trips),
        ("growth", growth::tenfold),
        ("largest", growth::largest),
        ("crowd", crowd::beside_many_pods),
        ("rotation", rotation::beside_replace_and_restart),
        ("reload", consumers::reload),
        ("probes", consumers::hundred_probes),
    ];
    let chosen: Vec<String> = std::env::args().skip(1).collect();
    assert!(
        chosen
            .iter()
            .all(|name| parts.iter().any(|(known, _)| known == name)),
        "unknown part among {chosen:?}"
    );
    println!("| Work | keystrap | Beside | That takes | Ratio |\n| --- | --- | --- | --- | --- |");
    for (_, part) in parts
        .iter()
        .filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|other| other == name))
    {
        part();
    }
}
