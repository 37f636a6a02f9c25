//! The plan's fields as they stand in the file. Their comments become the JSON Schema's descriptions.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::field::{Given, List, Text, TextOr, decimal};
use super::jwt_claims::Claims;
use super::untyped::{Untyped, UntypedObject};

pub(super) type Texts = Option<BTreeMap<String, Text>>;

pub(super) type Data = Option<BTreeMap<String, TextOr<Generator>>>;

macro_rules! sections {
    ($($(#[$about:meta])* struct $name:ident $(needs $required:tt)? { $($(#[$note:meta])* $field:ident: $kind:ty,)* })*) => {$(
        $(#[$about])*
        #[derive(Default, Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        $(#[cfg_attr(test, schemars(extend("required" = $required)))])?
        #[serde(default, deny_unknown_fields, rename_all = "camelCase")]
        pub(super) struct $name { $($(#[$note])* pub(super) $field: $kind,)* }
    )*};
}

sections! {
    /// A keystrap plan: components that are deployed in order.
    struct PlanFile needs ["apiVersion", "name", "components"] {
        /// Always `keystrap/v1`.
        api_version: Text,
        /// The owner of what this plan creates.
        name: Text,
        /// The namespace, unless `--namespace`, a component or an object names another.
        namespace: Text,
        /// A plan that doesn't fit the cluster fails the post hook and `status`.
        strict: Option<bool>,
        /// When `deploy` runs again, as a CronJob's schedule. Lifetimes are checked against it.
        schedule: Text,
        components: List<Component>,
    }

    /// A name and exactly one of pki, secrets, rollout, etcd, bundle, release and migration.
    struct Component needs ["name"] {
        name: Text,
        namespace: Text,
        /// Bounds each of this component's waits. Default: 5m, or 2m for a bundle.
        timeout: Text,
        /// `pre` also runs this component under `--hook pre`; `post` keeps it out of there.
        hook: Text,
        pki: Given<Pki>,
        secrets: Given<Secrets>,
        rollout: Given<Rollout>,
        etcd: Option<Etcd>,
        bundle: Option<Manifests>,
        release: Option<Release>,
        migration: Option<Migration>,
    }

    /// A CA and the certificates that it signs.
    struct Pki {
        /// The default for the authority and every certificate.
        private_key: Option<PrivateKey>,
        /// Default: cluster.local.
        cluster_domain: Text,
        authority: Option<Authority>,
        certificates: List<Certificate>,
        /// Other places that get the CA bundle.
        trust: List<Trust>,
        /// Workloads that must restart to see new material.
        consumers: List<Consumer>,
        /// `Retain` (default) or `Delete`: what `destroy` does with the Secrets.
        deletion_policy: Text,
    }

    /// What is left out is inherited from the stored key. A new key is ECDSA P-256 in PKCS8.
    struct PrivateKey {
        /// ECDSA, RSA or Ed25519.
        algorithm: Text,
        /// 256 or 384 for ECDSA; 2048, 3072 or 4096 for RSA.
        #[serde(deserialize_with = "decimal")]
        size: Option<u32>,
        /// PKCS8, or PKCS1 (which means SEC1 for ECDSA). Under `data` also OpenSSH.
        encoding: Text,
        /// For a certificate: `Never` keeps the key when it is reissued. Default: Always, or Never with isCA.
        rotation_policy: Text,
    }

    /// Passwords, keys, and text that is built from them.
    struct Secrets {
        items: List<Item>,
        /// Default: cluster.local.
        cluster_domain: Text,
        /// Workloads that must restart to see a replaced value.
        consumers: List<Consumer>,
        /// `Retain` (default) or `Delete`: what `destroy` does with the Secrets.
        deletion_policy: Text,
    }

    struct Item needs ["secretName"] {
        secret_name: Text,
        namespace: Text,
        /// The type of a new Secret. Default: Opaque.
        r#type: Text,
        secret_template: Option<SecretTemplate>,
        /// For each key, text with references such as `$(password | url)`, or a generator.
        data: Data,
        /// The Secret's earlier name, from which its originals are carried over. `none` says that they are new.
        formerly: Text,
        /// Someone else's Secret, which has no `data`. Text in its namespace may read its keys.
        external: Option<bool>,
    }

    /// Exactly one generator, a `value`, or both.
    struct Generator {
        random: Given<Random>,
        uuid: Given<Uuid>,
        private_key: Given<PrivateKey>,
        once: Given<Once>,
        bcrypt: Given<Bcrypt>,
        jwt: Given<Jwt>,
        key_store: Given<Store>,
        trust_store: Given<Store>,
        kubeconfig: Given<Kubeconfig>,
        /// Taken literally, and wins over random, uuid, privateKey or once unless it is empty. Alone, an empty one removes its key.
        value: Given<Text>,
        /// Beside random, uuid, privateKey or once: raising it asks `deploy` to replace the value once.
        #[serde(deserialize_with = "decimal")]
        generation: Option<u64>,
        /// Beside the same: the key under which a replaced value is kept.
        previous: Text,
        /// Beside the same: `KEY` or `SECRET/KEY`, where the value was before a rename. `none` says that it is new.
        formerly: Text,
        /// Beside the same: no stored data depends on it, so a restart of its readers is all that a new value needs.
        disposable: Option<bool>,
        /// Beside `generation`, the same number: you tell the server of this new value yourself.
        #[serde(deserialize_with = "decimal")]
        confirmed: Option<u64>,
        /// Beside `disposable` or `login`: `deploy` replaces the value once it is this old.
        max_age: Text,
        /// The database that has stored this password. keystrap changes it there too.
        login: Option<Login>,
    }

    /// Exactly one of postgres and mysql.
    struct Login needs ["user"] {
        postgres: Option<Database>,
        /// MariaDB too.
        mysql: Option<Database>,
        user: Text,
        /// The Secret whose ca.crt verifies the server.
        ca_secret: Text,
        /// In place of caSecret: the server is not verified.
        insecure: Option<bool>,
        /// Who changes the password. Default: the user itself.
        admin: Option<Admin>,
        /// For PostgreSQL: a second role, which takes turns with the user so that no login fails.
        alternate: Text,
        /// The key that holds the current role's name.
        user_key: Text,
        /// How long the old password goes on working after its readers have restarted. Default: 24h.
        overlap: Text,
    }

    struct Database needs ["host"] {
        /// The primary. `$(NAMESPACE)` and `$(CLUSTER_DOMAIN)` are filled in.
        host: Text,
        /// Default: 5432, or 3306.
        #[serde(deserialize_with = "decimal")]
        port: Option<u16>,
        /// For PostgreSQL. Default: postgres.
        database: Text,
        /// The hosts that must have a new password before any client gets it, each as `HOST` or `HOST:PORT`.
        replicas: List<Text>,
    }

    struct Admin needs ["user", "password"] {
        user: Text,
        /// Text with references, as in `$(db-root/password)`.
        password: Text,
    }

    /// Random characters, or random bytes.
    struct Random {
        /// How many characters. Default: 32.
        #[serde(deserialize_with = "decimal")]
        length: Option<u32>,
        /// alnum (default) or hex.
        alphabet: Text,
        /// In place of an alphabet: each character to choose from.
        characters: Text,
        /// What must occur at least once: upper, lower, digit, symbol.
        require: List<Text>,
        /// In place of characters: how many bytes.
        #[serde(deserialize_with = "decimal")]
        bytes: Option<u32>,
        /// base64, base64url, hex or raw. Default: base64 for bytes, and raw for characters.
        encoding: Text,
        /// Default: true for base64, and false for base64url.
        padding: Option<bool>,
    }

    /// A version 4 UUID.
    struct Uuid {}

    /// Text that is written once, and is the only home of its parts.
    struct Once needs ["text"] {
        text: Text,
        /// Generators, which the text names as `$(part)`.
        parts: Option<BTreeMap<String, Generator>>,
    }

    struct Bcrypt needs ["of"] {
        /// The password, as in `$(password)`.
        of: Text,
        /// From 4 to 16. Default: 10.
        #[serde(deserialize_with = "decimal")]
        cost: Option<u32>,
        /// Makes it a line of an htpasswd file.
        user: Text,
    }

    struct Jwt needs ["key"] {
        /// Text signs with HS256, and a private key by its type.
        key: Text,
        claims: Claims,
        /// Sets `exp`, and the token is renewed when a third is left. Default: it never expires.
        duration: Text,
    }

    /// A PKCS#12 file, of the certificate and its key or of the CA bundle.
    struct Store {
        /// Required for a key store. A trust store without one opens with none.
        password: Text,
        /// Default: tls in a key store, and ca in a trust store.
        alias: Text,
    }

    /// Logs in with the certificate, and trusts its CA bundle.
    struct Kubeconfig needs ["server"] {
        /// The API server's https URL.
        server: Text,
    }

    struct Authority needs ["secretName"] {
        secret_name: Text,
        namespace: Text,
        keys: Option<Keys>,
        common_name: Text,
        subject: Option<Subject>,
        /// In place of commonName and subject: an RFC 4514 string.
        literal_subject: Text,
        /// How many intermediates may stand below it.
        #[serde(deserialize_with = "decimal")]
        max_path_len: Option<u8>,
        private_key: Option<PrivateKey>,
        /// Default: 3650d.
        duration: Text,
        /// Default: a third of the lifetime.
        renew_before: Text,
        secret_template: Option<SecretTemplate>,
        cfssl: Option<Cfssl>,
        /// Someone else owns this CA: sign with it, and never write to it.
        external: Option<bool>,
        /// Raising it asks `deploy` for exactly one CA rotation.
        #[serde(deserialize_with = "decimal")]
        generation: Option<u64>,
        /// The least time between the phases of a rotation. Default: 24h.
        overlap: Text,
        /// `refuse` (default), or `rotate` to replace in phases a CA whose key keystrap never held.
        if_missing: Text,
        /// `deploy` starts a CA rotation once the key is this old.
        max_age: Text,
    }

    struct Certificate needs ["secretName"] {
        /// The name in reports. Default: the secretName.
        name: Text,
        secret_name: Text,
        namespace: Text,
        keys: Option<Keys>,
        /// server, client, or peer for both.
        profile: Text,
        /// In place of a profile: `digital signature`, `key encipherment`, `server auth`, `client auth` and so on.
        usages: List<Text>,
        common_name: Text,
        subject: Option<Subject>,
        /// In place of commonName and subject: an RFC 4514 string.
        literal_subject: Text,
        /// Makes it an intermediate CA, which needs no profile.
        #[serde(rename = "isCA")]
        is_ca: Option<bool>,
        /// With isCA: how many further intermediates may stand below it.
        #[serde(deserialize_with = "decimal")]
        max_path_len: Option<u8>,
        /// Further keys of the Secret, which change together with the certificate.
        data: Data,
        /// Every DNS form of every pod of a StatefulSet.
        members: Option<Members>,
        /// Every DNS form of each Service, given as `name` or `name.namespace`.
        services: List<Text>,
        /// `$(NAMESPACE)` and `$(CLUSTER_DOMAIN)` are filled in.
        dns_names: List<Text>,
        ip_addresses: List<Text>,
        uris: List<Text>,
        email_addresses: List<Text>,
        private_key: Option<PrivateKey>,
        /// Default: 365d.
        duration: Text,
        /// Default: a third of the lifetime.
        renew_before: Text,
        secret_template: Option<SecretTemplate>,
        cfssl: Option<Cfssl>,
    }

    /// The keys inside a Secret.
    struct Keys {
        /// Default: tls.crt.
        cert: Text,
        /// Default: tls.key.
        key: Text,
        /// Default: ca.crt. `""` leaves the bundle out.
        ca: Option<String>,
    }

    struct Subject {
        organizations: List<Text>,
        organizational_units: List<Text>,
        countries: List<Text>,
        provinces: List<Text>,
        localities: List<Text>,
        street_addresses: List<Text>,
        postal_codes: List<Text>,
        serial_number: Text,
    }

    struct Members needs ["statefulSet", "replicas"] {
        stateful_set: Text,
        /// The headless Service. Default: the StatefulSet's name.
        service: Text,
        #[serde(deserialize_with = "decimal")]
        replicas: Option<u32>,
        /// The StatefulSet's `ordinals.start`.
        #[serde(deserialize_with = "decimal")]
        start: Option<u32>,
        /// Gives each pod its own certificate, under the keys `<pod>.crt` and `<pod>.key`.
        per_member: Option<bool>,
    }

    struct SecretTemplate {
        labels: Texts,
        annotations: Texts,
    }

    /// cfssl's files, in place of the fields that they hold.
    struct Cfssl needs ["csr"] {
        csr: Text,
        config: Text,
        profile: Text,
    }

    struct Trust needs ["object"] {
        /// A ConfigMap, Secret, webhook configuration, CRD or APIService, named as in kubectl.
        object: Text,
        namespace: Text,
        /// For a ConfigMap or Secret. Default: ca.crt.
        key: Text,
        /// For the same: further keys, which change together with the bundle.
        data: Data,
    }

    /// A workload by its `object`, or several by a `selector`.
    struct Consumer {
        /// A StatefulSet, Deployment, DaemonSet or any other kind that owns pods, named as in kubectl.
        object: Text,
        /// A label selector: every workload whose pods match it and read the material, but for Jobs and StatefulSets.
        selector: Text,
        /// Default: the component's, or for a selector all that have material.
        namespace: Text,
        /// Its pods need no restart for new material, so no rotation waits for them. It implies `restartOn: never`.
        reloads: Option<bool>,
        /// Restarts a Deployment of several replicas or a DaemonSet by evictions, and leaves its template alone.
        evict: Option<bool>,
        /// `any` (default); `trust` for a server that rereads its own certificate; `stale` for one that rereads its CAs too; or `never`.
        restart_on: Text,
        /// The component that must be healthy before each pod goes.
        gate: Text,
        /// Handshakes with each pod, which show what it serves and whom it trusts.
        probes: List<Probe>,
        /// How long a pod may take to reload by itself. Default: 3m.
        reload_timeout: Text,
        /// Annotates each pod after a write, so that its volumes refresh at once. Needs `patch` on pods.
        refresh: Option<bool>,
    }

    struct Probe needs ["port"] {
        /// A number, or the name of a container's port.
        port: Text,
        /// What is said before TLS: tls (default, nothing), postgres, mysql or nats.
        protocol: Text,
        /// Sent as SNI, and checked against the leaf. `$(NAMESPACE)` and `$(CLUSTER_DOMAIN)` are filled in.
        server_name: Text,
    }

    /// Objects to wait for.
    struct Rollout {
        /// Named as in kubectl: statefulset/etcd.
        objects: List<Text>,
        /// A label selector over StatefulSets, Deployments and DaemonSets.
        selector: Text,
        /// Evicts the pods that run an old template, in those of the `objects` whose strategy is OnDelete.
        replace_outdated: Option<bool>,
        /// With replaceOutdated: the component that must be healthy before each pod goes.
        gate: Text,
    }

    /// An etcd cluster's health and authentication.
    struct Etcd needs ["clientSecret"] {
        members: Option<Members>,
        /// In place of members: one https URL for each member.
        endpoints: List<Text>,
        /// The members' client port. Default: 2379.
        #[serde(deserialize_with = "decimal")]
        port: Option<u16>,
        /// Default: that of the plan's pki component.
        cluster_domain: Text,
        /// Holds the client certificate of etcd's root user.
        client_secret: Text,
        /// Holds the CA bundle. Default: the clientSecret.
        ca_secret: Text,
        keys: Option<Keys>,
        auth: Option<Auth>,
        /// For the pods of charts/etcd: `members.replicas` grows and shrinks the cluster, and no member starts a second one.
        manage_members: Option<bool>,
        /// With manageMembers: raising it lets members that have all lost their volumes start an empty cluster, once.
        #[serde(deserialize_with = "decimal")]
        new_cluster: Option<u64>,
    }

    struct Auth {
        /// Switches authentication on. keystrap never switches it off.
        enabled: Option<bool>,
        users: List<User>,
        roles: List<Role>,
    }

    /// A user without a password, who logs in with a certificate of that common name.
    struct User needs ["name"] {
        name: Text,
        roles: List<Text>,
    }

    struct Role needs ["name"] {
        name: Text,
        permissions: List<Permission>,
    }

    struct Permission needs ["prefix", "access"] {
        prefix: Text,
        /// read, write or readwrite.
        access: Text,
    }

    /// Kubernetes objects, from files or inline.
    struct Manifests {
        /// YAML or JSON files, and folders of them.
        paths: List<Text>,
        objects: List<UntypedObject>,
        /// For a bundle: take over objects that exist already and have no other owner.
        adopt: Option<bool>,
    }

    /// A Helm release.
    struct Release needs ["chart"] {
        /// Default: the component's name.
        name: Text,
        /// A folder, an archive, an oci:// reference, or a name in `repo`.
        chart: Text,
        repo: Text,
        version: Text,
        values_files: List<Text>,
        /// An object whose spec is merged over the files.
        values_from: Text,
        values: Untyped,
        /// Strings, merged last, with the key syntax of `--set-string`.
        overrides: Texts,
        /// The object that owns everything rendered.
        owner: Text,
        atomic: Option<bool>,
        /// Upgrade even when up to date.
        force: Option<bool>,
        skip_dependencies: Option<bool>,
        /// Default: true.
        allow_downgrade: Option<bool>,
        /// When someone else's pending operation counts as dead. Default: 15m.
        pending_timeout: Text,
        purge_failed_install: Option<bool>,
        hooks: List<VersionHook>,
    }

    /// Version hooks, run from inside a chart's own upgrade.
    struct Migration needs ["release"] {
        release: Text,
        /// Where Helm's records lie, as with Flux's field of this name. Default: the component's namespace.
        storage_namespace: Text,
        hooks: List<VersionHook>,
    }

    /// Runs when an upgrade passes or reaches this version.
    struct VersionHook needs ["version"] {
        version: Text,
        /// The chart at this version, where no repository has it.
        chart: Text,
        before: List<Action>,
        after: List<Action>,
    }

    /// Exactly one of delete, apply, patch and wait.
    struct Action {
        delete: Option<Delete>,
        apply: Option<Manifests>,
        patch: Option<Patch>,
        wait: Option<Rollout>,
    }

    /// An `object`, or a `kind` with a `name` or a `selector`.
    struct Delete {
        object: Text,
        kind: Text,
        name: Text,
        selector: Text,
        namespace: Text,
        /// Leaves the dependents, such as a StatefulSet's pods.
        orphan: Option<bool>,
    }

    /// An `object`, or a `kind` with a `name` or a `selector`.
    struct Patch needs ["patch"] {
        object: Text,
        kind: Text,
        name: Text,
        selector: Text,
        namespace: Text,
        /// merge (default), strategic or json.
        r#type: Text,
        patch: Untyped,
    }
}

impl Component {
    /// Whether a template has left nothing in it.
    pub(super) fn is_empty(&self) -> bool {
        let stated = [
            self.pki.0.as_ref().map(|pki| {
                pki.authority.is_none() && pki.certificates.is_empty() && pki.trust.is_empty()
            }),
            self.secrets
                .0
                .as_ref()
                .map(|secrets| secrets.items.iter().all(|(_, item)| item.is_empty())),
            self.rollout.0.as_ref().map(|rollout| {
                rollout.objects.iter().all(|(_, name)| name.get().is_none())
                    && rollout.selector.0.is_empty()
            }),
            self.etcd.as_ref().map(|_| false),
            self.bundle.as_ref().map(|_| false),
            self.release.as_ref().map(|_| false),
            self.migration.as_ref().map(|_| false),
        ];
        Vec::from_iter(stated.into_iter().flatten()) == [true]
    }
}

impl Item {
    pub(super) fn is_empty(&self) -> bool {
        self.external != Some(true) && self.data.as_ref().is_none_or(BTreeMap::is_empty)
    }
}
