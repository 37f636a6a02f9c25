//! The few messages of etcd's gRPC API that keystrap uses, with the fields that 3.4 to 3.6 share.

macro_rules! messages {
    ($($(#[$about:meta])* struct $name:ident { $($(#[$wire:meta])* $field:ident: $kind:ty,)* })*) => {$(
        $(#[$about])*
        #[derive(Clone, PartialEq, prost::Message)]
        pub(super) struct $name { $($(#[$wire])* pub(super) $field: $kind,)* }
    )*};
}

messages! {
    struct Empty {}

    struct Header {
        #[prost(uint64, tag = "1")] cluster_id: u64,
        #[prost(uint64, tag = "2")] member_id: u64,
    }

    struct Status {
        #[prost(message, required, tag = "1")] header: Header,
        #[prost(string, tag = "2")] version: String,
        #[prost(uint64, tag = "4")] leader: u64,
        #[prost(uint64, tag = "7")] applied_index: u64,
        #[prost(string, repeated, tag = "8")] errors: Vec<String>,
        #[prost(bool, tag = "10")] is_learner: bool,
    }

    /// Linearizable, as `serializable` is left unset.
    struct Range {
        #[prost(bytes = "vec", tag = "1")] key: Vec<u8>,
        #[prost(bool, tag = "9")] count_only: bool,
    }

    struct MemberList {
        #[prost(message, repeated, tag = "2")] members: Vec<Member>,
    }

    struct Member {
        #[prost(uint64, tag = "1")] id: u64,
        #[prost(string, tag = "2")] name: String,
        #[prost(string, repeated, tag = "3")] peer_urls: Vec<String>,
        #[prost(string, repeated, tag = "4")] client_urls: Vec<String>,
        #[prost(bool, tag = "5")] is_learner: bool,
    }

    struct MemberAdd {
        #[prost(string, repeated, tag = "1")] peer_urls: Vec<String>,
        #[prost(bool, tag = "2")] is_learner: bool,
    }

    /// The request of MemberRemove and MemberPromote.
    struct MemberId {
        #[prost(uint64, tag = "1")] id: u64,
    }

    /// The answer to UserList and RoleList.
    struct Names {
        #[prost(string, repeated, tag = "2")] names: Vec<String>,
    }

    struct RoleRevokePermission {
        #[prost(string, tag = "1")] role: String,
        #[prost(bytes = "vec", tag = "2")] key: Vec<u8>,
        #[prost(bytes = "vec", tag = "3")] range_end: Vec<u8>,
    }

    struct MoveLeader {
        #[prost(uint64, tag = "1")] target: u64,
    }

    /// The request of UserGet, RoleGet, RoleAdd and Authenticate.
    struct Named {
        #[prost(string, tag = "1")] name: String,
    }

    struct UserAdd {
        #[prost(string, tag = "1")] name: String,
        #[prost(message, required, tag = "3")] options: UserOptions,
    }

    struct UserOptions {
        #[prost(bool, tag = "1")] no_password: bool,
    }

    struct User {
        #[prost(string, repeated, tag = "2")] roles: Vec<String>,
    }

    struct UserGrantRole {
        #[prost(string, tag = "1")] user: String,
        #[prost(string, tag = "2")] role: String,
    }

    struct Role {
        #[prost(message, repeated, tag = "2")] permissions: Vec<Permission>,
    }

    struct RoleGrantPermission {
        #[prost(string, tag = "1")] name: String,
        #[prost(message, required, tag = "2")] permission: Permission,
    }

    struct Permission {
        #[prost(int32, tag = "1")] access: i32,
        #[prost(bytes = "vec", tag = "2")] key: Vec<u8>,
        #[prost(bytes = "vec", tag = "3")] range_end: Vec<u8>,
    }

    struct AuthStatus {
        #[prost(bool, tag = "2")] enabled: bool,
    }
}
