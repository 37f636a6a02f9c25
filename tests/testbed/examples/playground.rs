//! Keeps a control plane and a stand-in node for each of a few namespaces up, for `scripts/playground`.
//!
//! Takes a folder and the namespaces. It fills the folder, writes `up` there, and ends when that is removed.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::time::Duration;

use testbed::node::Node;
use testbed::{ControlPlane, Namespace, keystrap_path};

fn main() {
    let mut arguments = std::env::args().skip(1);
    let folder = PathBuf::from(arguments.next().expect("name a folder"));
    let plane = ControlPlane::start();
    let namespaces = Vec::from_iter(arguments.map(|name| Namespace::new(plane.clone(), name)));
    let nodes = Vec::from_iter(namespaces.iter().map(Node::start));

    fs::create_dir(folder.join("bin")).unwrap();
    symlink(keystrap_path(), folder.join("bin/keystrap")).unwrap();
    for (namespace, node) in namespaces.iter().zip(&nodes) {
        let own = folder.join("namespaces").join(&namespace.name);
        fs::create_dir_all(&own).unwrap();
        symlink(namespace.path("kubeconfig"), own.join("kubeconfig")).unwrap();
        for name in ["hosts", "nsswitch.conf", "logs"] {
            symlink(node.folder().join(name), own.join(name)).unwrap();
        }
        for other in &nodes {
            if other.folder() != node.folder() {
                node.announce_to(other);
            }
        }
    }

    let up = folder.join("up");
    fs::write(&up, &namespaces[0].name).unwrap();
    while up.exists() {
        std::thread::sleep(Duration::from_millis(200));
    }
}
