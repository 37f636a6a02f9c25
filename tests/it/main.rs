//! keystrap as its users meet it: the binary, against a real control plane, Helm, etcd and OpenSSL.

mod adoption;
mod bundle;
mod bundle_handover;
mod certgen;
mod cfssl;
mod chart_rendering;
mod command_line;
mod etcd;
mod fault_matrix;
mod fixtures;
mod folder;
mod hooks;
mod issuing;
mod judges;
mod recovery;
mod release;
mod release_repair;
mod released;
mod restarts;
mod rotation;
mod surroundings;
mod version_hooks;
mod waiting;
mod webhook;
