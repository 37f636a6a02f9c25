//! `--dir`, with no cluster.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use testbed::{Cmd, keystrap, repo, tls};

use crate::fixtures::NONE;

fn run(folder: &Path, line: &str) -> Cmd {
    // Reading this kubeconfig would fail the run.
    keystrap()
        .line(line)
        .arg("-f")
        .arg(repo("examples/etcd.yaml"))
        .arg("--dir")
        .arg(folder)
        .line("-o json")
        .env("KUBECONFIG", "/no/such/file")
}

#[track_caller]
fn assert_whole(folder: &Path) {
    let read = |path: &str| fs::read_to_string(folder.join("default").join(path)).unwrap();
    let [server, client] = ["etcd-server", "etcd-root"]
        .map(|name| ["tls.crt", "tls.key"].map(|key| read(&format!("{name}/{key}"))));
    tls::handshake(
        &read("etcd-ca/tls.crt"),
        (&server[0], &server[1]),
        "localhost",
        (&client[0], &client[1]),
    )
    .unwrap();
}

#[test]
fn a_folder_takes_the_place_of_the_cluster() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(
        run(folder.path(), "deploy --dry-run").ok().changes().len(),
        4
    );
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    let first = run(folder.path(), "deploy").ok();
    assert_eq!(
        [first.condition(0, "Healthy"), first.condition(1, "Healthy")],
        ["True Valid", "Unknown Skipped"]
    );
    for secret in ["etcd-ca", "etcd-root"] {
        assert_eq!(
            fs::metadata(folder.path().join(format!("default/{secret}/tls.key")))
                .unwrap()
                .permissions()
                .mode()
                & 0o777,
            0o600
        );
    }
    assert_eq!(run(folder.path(), "deploy").ok().changes(), NONE);
    fs::write(folder.path().join("default/etcd-root/notes"), "mine").unwrap();
    run(folder.path(), "rotate --authority --overlap 0s")
        .ok()
        .says("Rotated");
    assert_whole(folder.path());
    assert_eq!(
        fs::read(folder.path().join("default/etcd-root/notes")).unwrap(),
        b"mine"
    );
}

#[test]
fn eight_runs_at_once_agree_on_one_ca() {
    let folder = tempfile::tempdir().unwrap();
    let runs: Vec<_> = (0..8)
        .map(|_| run(folder.path(), "deploy").spawn())
        .collect();
    assert_eq!(
        runs.into_iter()
            .flat_map(|run| run.wait().exits(0).changes())
            .count(),
        4
    );
    assert_whole(folder.path());
}

#[test]
fn a_kill_at_any_moment_leaves_every_secret_whole() {
    let folder = tempfile::tempdir().unwrap();
    let mut random = fastrand::Rng::with_seed(2);
    run(folder.path(), "deploy").ok();
    for _ in 0..40 {
        let mut running = run(folder.path(), "rotate --authority --overlap 0s").spawn();
        std::thread::sleep(std::time::Duration::from_micros(random.u64(5_000..120_000)));
        running.kill();
        assert_whole(folder.path());
    }
    run(folder.path(), "rotate --authority --overlap 0s").ok();
    assert_eq!(run(folder.path(), "deploy").ok().changes(), NONE);
    assert_whole(folder.path());
}

#[test]
fn a_full_or_read_only_disk_is_named_and_nothing_is_lost() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().display();
    run(folder.path(), "deploy")
        .sandboxed(&format!("--size 8192 --tmpfs {path}"))
        .run()
        .exits(1)
        .says("No space left on device");
    run(folder.path(), "deploy").ok();
    run(folder.path(), "rotate")
        .sandboxed(&format!("--ro-bind {path} {path}"))
        .run()
        .exits(1)
        .says("Read-only file system");
    run(folder.path(), "status")
        .sandboxed(&format!("--ro-bind {path} {path}"))
        .ok();
    assert_whole(folder.path());
}
