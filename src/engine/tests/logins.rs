//! A password with a `login`, against a model of its server: under kills, a second run, aborts, edits and outages.

use std::collections::BTreeMap;

use super::cluster::Cluster;
use super::run::{Run, deploy, rotate_key};
use crate::clock::{DAY, HOUR, SECOND};
use crate::engine::{Account, Command, Reply, Rotate, RotateTarget, Statement, Verb};
use crate::error::Class;
use crate::plan::Dialect;
use crate::secret::SecretBytes;

/// Each role's passwords, the current one last.
#[derive(Clone, Default)]
pub(super) struct Database {
    passwords: BTreeMap<String, Vec<SecretBytes>>,
    is_down: bool,
}

impl Database {
    pub(super) fn reply(&self, account: &Account) -> Reply {
        match self.passwords.get(&account.role) {
            _ if self.is_down => Reply::Unreachable("down".to_owned()),
            Some(known) if known.contains(&account.password) => Reply::Accepted,
            _ => Reply::Refused("no".to_owned()),
        }
    }

    pub(super) fn carry_out(&mut self, statement: &Statement, dialect: Dialect) -> Option<Reply> {
        let Statement {
            verb, by, new, old, ..
        } = statement;
        if self.reply(by) != Reply::Accepted {
            return Some(self.reply(by));
        }
        let known = self.passwords.entry(new.role.clone()).or_default();
        match (verb, dialect) {
            (Verb::Add, Dialect::Mysql) if known.contains(&new.password) => {}
            (Verb::Add, Dialect::Mysql) => {
                *known = known
                    .pop()
                    .into_iter()
                    .chain([new.password.clone()])
                    .collect()
            }
            (Verb::Drop, Dialect::Postgres) => drop(self.passwords.remove(&old.role)),
            _ => *known = vec![new.password.clone()],
        }
        None
    }

    fn count(&self) -> usize {
        self.passwords.values().flatten().count() - 1
    }
}

const ADMIN: &str = "admin: {user: root, password: secret}";
const SERVERS: [&str; 3] = [
    "postgres: {host: db}, alternate: app_b, ADMIN",
    "mysql: {host: db}, ADMIN",
    "mysql: {host: db}",
];

fn plan(server: &str, more: &str) -> String {
    let login = format!(
        "{{{}, user: app, userKey: user, insecure: true, overlap: 1h}}",
        server.replace("ADMIN", ADMIN)
    );
    format!(
        "- {{name: s, secrets: {{consumers: [{{object: deploy/any}}], items: [{{secretName: db, data: {{password: {{random: {{}}, login: {login}, {more}}}}}}},
    {{secretName: dsn, data: {{uri: '$(db/user):$(db/password)'}}}}]}}}}"
    )
}

/// With the plan's overlap.
fn replace(what: RotateTarget) -> Command {
    let mut command = rotate_key("db", "password");
    command.rotate = command.rotate.map(|rotate| Rotate {
        what,
        overlap: None,
        ..rotate
    });
    command
}

fn abort() -> Command {
    replace(RotateTarget::AbortKeys)
}

impl Cluster {
    fn with_login(server: &str, more: &str) -> Self {
        let mut cluster = Self::new(&plan(server, more));
        cluster
            .run(&Command {
                is_pre_hook: true,
                ..deploy()
            })
            .unwrap();
        let first = cluster.value("db", "password").unwrap();
        cluster.database.passwords = [
            ("app".to_owned(), vec![first]),
            ("root".to_owned(), vec!["secret".into()]),
        ]
        .into();
        cluster.now = cluster.now + SECOND;
        cluster.start("any");
        cluster.converge();
        cluster
    }

    fn logs_in(&self, uri: Option<&SecretBytes>) -> bool {
        let (role, password) = str::from_utf8(uri.unwrap().expose())
            .unwrap()
            .split_once(':')
            .unwrap();
        self.database
            .passwords
            .get(role)
            .is_some_and(|known| known.contains(&password.into()))
    }

    fn all_log_in(&self) -> bool {
        self.logs_in(self.value("dsn", "uri").as_ref())
            && self
                .parties
                .iter()
                .all(|party| self.logs_in(party.uri.as_ref()))
    }

    fn finish_replacing(&mut self) {
        for _ in 0..4 {
            self.converge();
            self.now = self.now + HOUR;
        }
        assert!(self.all_log_in() && self.database.count() == 1);
    }
}

#[test]
fn at_every_moment_each_pod_and_the_published_password_log_in() {
    for seed in testbed::sample(0..60, 9) {
        let mut random = fastrand::Rng::with_seed(seed);
        let server = SERVERS[seed as usize % SERVERS.len()];
        let mut cluster = Cluster::with_login(server, "");
        let mut runs: Vec<Run> = (0..2).map(|_| cluster.begin(&deploy())).collect();
        let mut seen = vec![cluster.text("db", "password")];
        for moment in 0..1200 {
            cluster.now = cluster.now + SECOND;
            let index = random.usize(..2);
            let is_over = match random.u8(..100) {
                0..3 => true,
                3 => {
                    cluster.database.is_down = !cluster.database.is_down && random.bool();
                    false
                }
                4..7 => {
                    cluster.replace(0);
                    false
                }
                _ => runs[index].step(&mut cluster).is_some(),
            };
            if is_over {
                cluster.now = cluster.now + HOUR / 3;
                let pre_hook = Command {
                    is_pre_hook: true,
                    ..deploy()
                };
                let commands = [
                    deploy(),
                    deploy(),
                    deploy(),
                    pre_hook,
                    replace(RotateTarget::Keys),
                    replace(RotateTarget::Keys),
                    abort(),
                ];
                runs[index] = cluster.begin(&commands[random.usize(..commands.len())]);
            }
            assert!(
                cluster.all_log_in(),
                "seed {seed}, moment {moment}: {:?}",
                runs[index].trace
            );
            seen.push(cluster.text("db", "password"));
        }
        seen.dedup();
        assert!(seen.len() > 2, "seed {seed}");
        cluster.database.is_down = false;
        cluster.finish_replacing();
    }
}

#[test]
fn each_way_of_asking_ends_with_one_new_password_and_an_abort_with_the_old() {
    for server in SERVERS.into_iter().chain(["postgres: {host: db}"]) {
        for more in ["generation: 1", "maxAge: 1d", "value: given"] {
            let mut cluster = Cluster::with_login(server, "");
            let old = cluster.text("db", "password");
            cluster.now = cluster.now + DAY;
            cluster.set_plan(&plan(server, more));
            cluster
                .run(&Command {
                    is_pre_hook: true,
                    ..deploy()
                })
                .unwrap();
            assert_eq!(cluster.text("db", "password"), old);
            cluster.finish_replacing();
            assert_ne!(cluster.text("db", "password"), old);
            assert_eq!(
                cluster.text("keystrap.p", "before_db_password"),
                old,
                "{server} {more}"
            );
        }
    }
    for server in SERVERS {
        let mut cluster = Cluster::with_login(server, "");
        let old = cluster.text("dsn", "uri");
        cluster.run(&replace(RotateTarget::Keys)).unwrap();
        for _ in 0..2 {
            cluster.run(&abort()).unwrap();
        }
        cluster.finish_replacing();
        assert_eq!(cluster.text("dsn", "uri"), old);
        cluster.run(&replace(RotateTarget::Keys)).unwrap();
        cluster.finish_replacing();
        assert_eq!(cluster.refusal(&abort()).unwrap().class, Class::Refused);
    }
}

#[test]
fn an_edit_is_adopted_only_if_it_logs_in() {
    let mut cluster = Cluster::with_login(SERVERS[1], "");
    let good = cluster.text("db", "password");
    cluster.put("db", "password", "typo");
    cluster.database.is_down = true;
    cluster
        .run(&Command {
            is_post_hook: true,
            ..deploy()
        })
        .unwrap();
    cluster.database.is_down = false;
    cluster.converge();
    assert!(
        cluster.text("db", "password") == good && cluster.restarts == 0 && cluster.all_log_in()
    );

    cluster.put("db", "password", "told");
    cluster
        .database
        .passwords
        .insert("app".to_owned(), vec!["told".into()]);
    cluster.converge();
    assert!(cluster.text("db", "password") == "told" && cluster.all_log_in());
}

#[test]
fn an_unlisted_reader_holds_the_drop_and_a_lost_record_is_refused() {
    let mut cluster = Cluster::with_login(SERVERS[0], "");
    cluster.start("outside");
    cluster.run(&replace(RotateTarget::Keys)).unwrap();
    cluster.now = cluster.now + HOUR;
    assert!(
        cluster
            .refusal(&deploy())
            .unwrap()
            .to_string()
            .contains("{object: deployment/outside}")
    );
    cluster
        .run(&Command {
            is_post_hook: true,
            ..deploy()
        })
        .unwrap();
    assert!(cluster.all_log_in());

    let mut bereft = cluster.clone();
    bereft.store.remove(&super::cluster::secret("keystrap.p"));
    assert!(
        bereft
            .refusal(&deploy())
            .unwrap()
            .to_string()
            .contains("has lost the other value")
    );
    cluster.replace(1);
    cluster.finish_replacing();
}

#[test]
fn a_ca_and_a_disposable_value_are_replaced_once_at_their_max_age() {
    let mut cluster = Cluster::deployed(
        "- {name: a, pki: {authority: {secretName: ca, maxAge: 30d, overlap: 0s}}}
- {name: b, secrets: {items: [{secretName: db, data: {key: {uuid: {}, disposable: true, maxAge: 30d}}}]}}",
    );
    for (days, changes) in [(29, false), (1, true), (29, false), (1, true)] {
        let before = [cluster.text("ca", "tls.key"), cluster.text("db", "key")];
        cluster.now = cluster.now + days * DAY;
        cluster.converge();
        assert_eq!(
            [
                cluster.text("ca", "tls.key") != before[0],
                cluster.text("db", "key") != before[1]
            ],
            [changes; 2]
        );
    }
}
