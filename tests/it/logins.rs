//! Passwords that real PostgreSQL, MySQL and MariaDB have stored, judged by their own clients.

use std::fs;

use testbed::database::{Database, Engine};
use testbed::node::Node;
use testbed::proxy::{Proxy, kill_at};
use testbed::tripwire::Tripwire;
use testbed::{Namespace, Output, eventually, sample};

use crate::fixtures::*;

const ENGINES: [Engine; 3] = [Engine::Postgres, Engine::Mysql, Engine::Mariadb];
const ROTATE: &str = "rotate --key db/password";
const ADMIN: &str = "admin: {user: root, password: $(root/password)},";
const ALTERNATE: &str = "alternate: 'app \"b''',";

/// Every kind of quote is among its characters.
const PLAN: &str = r#"- {name: certs, pki: {authority: {secretName: ca}, certificates: [{secretName: server, profile: server, ipAddresses: [127.0.0.1]}]}}
- name: passwords
  secrets:
    items:
      - secretName: db
        data:
          password:
            random: {characters: "abcdefghijk'\"\\;%$`"}
            previous: old
            generation: 0
            login: {SERVER: {host: 127.0.0.1, port: 1}, user: app, userKey: user, caSecret: server, overlap: 0s, MORE}
      - {secretName: root, data: {password: {random: {}}}}
    consumers: [{selector: app=shop}]"#;

struct Shop {
    database: Database,
    namespace: Namespace,
}

impl Shop {
    /// With an admin, and for PostgreSQL with two roles.
    fn start(engine: Engine) -> Self {
        Self::with(
            engine,
            &format!(
                "{ADMIN} {}",
                if engine == Engine::Postgres {
                    ALTERNATE
                } else {
                    ""
                }
            ),
        )
    }

    fn with(engine: Engine, more: &str) -> Self {
        let server = if engine == Engine::Postgres {
            "postgres"
        } else {
            "mysql"
        };
        let namespace = with_plan(&PLAN.replace("SERVER", server).replace("MORE", more));
        namespace.keystrap("deploy --hook pre").ok();
        let database = Database::create(engine, &namespace);
        edit(
            &namespace,
            "plan.yaml",
            "port: 1}",
            &format!("port: {}}}", database.port),
        );
        Self {
            database,
            namespace,
        }
    }

    fn published(&self) -> [String; 2] {
        let secret = self.namespace.secret("db");
        ["user", "password"].map(|key| secret[key].clone())
    }

    fn accepts(&self, [user, password]: &[String; 2]) -> bool {
        self.database.accepts(user, password)
    }

    fn query(&self, statement: &str) -> String {
        let [user, password] = self.published();
        self.database
            .run(&user, &password, statement)
            .exits(0)
            .stdout
    }

    /// An application that logs in on a new connection several times a second, and never reloads.
    fn run_application(&self, name: &str) {
        let from = |name: &str, key: &str| serde_json::json!({"name": name, "valueFrom": {"secretKeyRef": {"name": "db", "key": key}}});
        let script = format!(
            "while sleep 0.1; do if {} \"$ROLE\" {} 'SELECT 1' >/dev/null; then echo good; else echo \"BAD $(date +%s.%N)\"; fi; done",
            self.database.client(),
            self.database.statement_flag()
        );
        let container = serde_json::json!({"name": "main", "image": "client", "command": ["sh", "-c", script], "env": [from("ROLE", "user"), from("PGPASSWORD", "password"), from("MYSQL_PWD", "password")]});
        let plain = workload("Deployment", name, "", "")
            .replace("GracePeriodSeconds: 0", "GracePeriodSeconds: 1");
        self.namespace.apply(&plain.replace(
            "{name: main, image: busybox, args: [infinity]}",
            &container.to_string(),
        ));
        self.namespace
            .keystrap(&format!("wait deployment/{name}"))
            .ok();
    }

    #[track_caller]
    fn assert_not_shown(&self, runs: &[Output], passwords: &[String]) {
        let logs = runs.iter().map(ToString::to_string).collect::<String>() + &self.database.log();
        for password in passwords {
            let forms = [
                password.clone(),
                password.replace('\'', "''"),
                serde_json::json!(password).to_string(),
            ];
            assert!(forms.iter().all(|form| !logs.contains(form)));
        }
    }
}

fn application_logs(node: &Node) -> String {
    let files = fs::read_dir(node.folder().join("logs")).unwrap().flatten();
    files
        .map(|file| fs::read_to_string(file.path()).unwrap())
        .collect()
}

fn await_logins(node: &Node) {
    let count = || application_logs(node).matches("good").count();
    let before = count();
    eventually("the application logs in", || count() > before + 3);
}

#[test]
fn three_replacements_and_an_abort_fail_no_login_and_show_no_password() {
    side_by_side(some_of(ENGINES), |engine| {
        let mut shop = Shop::start(engine);
        let node = Node::start(&shop.namespace);
        shop.run_application("shop");
        shop.namespace.keystrap("deploy").ok();
        let mut runs = Vec::new();
        let mut passwords = vec![
            shop.namespace.secret("root")["password"].clone(),
            shop.published()[1].clone(),
        ];
        {
            let account = shop.namespace.least_account("job", "");
            for round in 0..3 {
                shop.query(&format!("CREATE TABLE t{round} (id int)"));
                await_logins(&node);
                let old = shop.published();
                assert!(
                    account
                        .keystrap(&format!("{ROTATE} --dry-run"))
                        .ok()
                        .says("PasswordDropped")
                        .code
                        == 0
                        && shop.published() == old
                );
                runs.push(
                    account
                        .keystrap(&format!("{ROTATE} -v"))
                        .ok()
                        .says("PasswordDropped"),
                );
                assert!(
                    !shop.accepts(&old) && shop.published()[1] != old[1],
                    "{engine:?}"
                );
                shop.query(&format!("SELECT * FROM t{round}; ALTER TABLE t{round} ADD name text; ALTER TABLE t0 ADD c{round} int"));
                passwords.push(shop.published()[1].clone());
            }
        }
        let old = shop.published();
        runs.push(
            shop.namespace
                .keystrap(&format!("{ROTATE} --overlap 1h"))
                .ok()
                .says("still logs in"),
        );
        let new = shop.published();
        runs.push(shop.namespace.keystrap(&format!("{ROTATE} --abort")).ok());
        assert!(
            shop.published() == old && shop.accepts(&old) && !shop.accepts(&new),
            "{engine:?}"
        );
        await_logins(&node);
        assert!(
            !application_logs(&node).contains("BAD"),
            "{engine:?}: {}",
            application_logs(&node)
        );
        assert!(shop.database.log().contains("ALTER"));
        shop.assert_not_shown(&runs, &passwords);

        drop(node);
        shop.namespace.delete("deployments/shop");
        shop.namespace.kubectl("delete pods --all --force").ok();
        shop.namespace
            .keystrap(&format!("{ROTATE} --overlap 1h"))
            .ok();
        shop.database.stop();
        shop.namespace
            .keystrap("deploy --hook post")
            .ok()
            .says("can't be reached");
        shop.database.start();
        assert!(shop.accepts(&old));
        shop.namespace.keystrap("deploy").ok();
        assert!(shop.accepts(&shop.published()) && !shop.accepts(&old));
    });
}

#[test]
fn slow_a_user_changes_its_own_password_and_with_one_role_the_gap_is_told() {
    side_by_side(some_of([Engine::Postgres, Engine::Mysql]), |engine| {
        let shop = Shop::with(engine, "");
        let node = Node::start(&shop.namespace);
        shop.run_application("shop");
        await_logins(&node);
        let old = shop.published();
        let run = shop.namespace.keystrap(ROTATE).ok();
        await_logins(&node);
        assert!(!shop.accepts(&old));
        assert_eq!(
            run.stderr.contains("new logins fail"),
            engine == Engine::Postgres
        );
        let logs = application_logs(&node);
        let failures: Vec<f64> = logs
            .lines()
            .filter_map(|line| line.strip_prefix("BAD ")?.parse().ok())
            .collect();
        println!("{engine:?}: logins failed at {failures:?}");
        if engine == Engine::Mysql {
            assert!(failures.is_empty());
            let kept = shop.published();
            shop.namespace
                .keystrap(&format!("{ROTATE} --overlap 1h"))
                .ok();
            let abandoned = shop.published();
            shop.namespace.keystrap(&format!("{ROTATE} --abort")).ok();
            assert!(shop.accepts(&kept) && !shop.accepts(&abandoned));
        }
    });
}

#[test]
fn slow_a_kill_or_an_outage_at_any_request_or_message_and_a_second_run_end_with_one_new_password() {
    side_by_side(some_of(ENGINES), |engine| {
        let shop = Shop::start(engine);
        let namespace = &shop.namespace;
        let wire = Tripwire::start(([127, 0, 0, 1], shop.database.port).into());
        edit(
            namespace,
            "plan.yaml",
            &format!("port: {}}}", shop.database.port),
            &format!("port: {}}}", wire.port),
        );
        let mut generation = 0;
        let mut replace = |suffer: &mut dyn FnMut()| {
            let old = shop.published();
            edit(
                namespace,
                "plan.yaml",
                &format!("generation: {generation}\n"),
                &format!("generation: {}\n", generation + 1),
            );
            generation += 1;
            suffer();
            assert!(shop.accepts(&shop.published()), "{engine:?}");
            namespace.keystrap("deploy").ok();
            assert!(
                shop.accepts(&shop.published())
                    && !shop.accepts(&old)
                    && namespace.secret("db")["old"] == old[1],
                "{engine:?}"
            );
        };
        let mut messages = 0;
        let mut requests = 0;
        replace(&mut || messages = wire.count(namespace.keystrap("deploy")));
        replace(&mut || {
            let proxy = Proxy::start(namespace, |_| None);
            proxy.run(namespace.keystrap("deploy")).exits(0);
            requests = proxy.seen().len();
        });
        assert!(messages > 20 && requests > 10);
        for count in sample(1..=messages, 3) {
            for kills in [true, false] {
                replace(&mut || {
                    assert!(
                        [0, 1, 137]
                            .contains(&wire.run(namespace.keystrap("deploy"), count, kills).code)
                    )
                });
            }
        }
        for index in sample(0..requests, 3) {
            let mut count = 0..;
            let proxy = Proxy::start(namespace, kill_at(move |_| count.next() == Some(index)));
            replace(&mut || {
                assert!([0, 137].contains(&proxy.run(namespace.keystrap("deploy")).code))
            });
        }
        for _ in sample(0..10, 2) {
            replace(&mut || side_by_side(0..2, |_| drop(namespace.keystrap("deploy").ok())));
        }
    });
}

#[test]
fn what_keeps_a_login_from_working_is_named_and_nothing_changes() {
    side_by_side(some_of(ENGINES), |engine| {
        let mut shop = Shop::start(engine);
        shop.namespace.keystrap("deploy").ok();
        let plan = shop.namespace.read("plan.yaml");
        shop.namespace.put_secret(
            "other",
            &[("ca.crt", &deployed(&pki("")).secret("ca")["tls.crt"])],
        );
        let before = shop.namespace.secrets();
        let mut runs = Vec::new();
        for (from, to, words) in [
            (
                "$(root/password)",
                "wrong",
                "tried with the admin password of root",
            ),
            (
                "caSecret: server",
                "caSecret: other",
                "must verify its certificate",
            ),
        ] {
            shop.namespace.write("plan.yaml", plan.replace(from, to));
            runs.push(shop.namespace.keystrap(ROTATE).run().exits(1).says(words));
            assert!(shop.namespace.secrets() == before);
        }

        // The user may not change the admin's password, so the statement fails.
        let as_admin = plan
            .replace(ADMIN, "admin: {user: app, password: $(password)},")
            .replace(ALTERNATE, "");
        shop.namespace.write(
            "plan.yaml",
            as_admin.replace("user: app, userKey", "user: root, userKey"),
        );
        if engine == Engine::Mariadb {
            shop.namespace.write("plan.yaml", plan.replace(ADMIN, ""));
        }
        runs.push(
            shop.namespace
                .keystrap(ROTATE)
                .run()
                .exits(1)
                .says("asked to add the new value"),
        );
        let pending = shop.namespace.secret("keystrap.test")["pending_db_password"].clone();
        shop.assert_not_shown(&runs, &[pending, before["db"]["password"].clone()]);
        shop.namespace.write("plan.yaml", &plan);
        shop.namespace.keystrap("deploy").ok();

        shop.database.stop();
        shop.database.flags = match engine {
            Engine::Postgres => "-c ssl=off",
            Engine::Mysql => "--tls-version=",
            Engine::Mariadb => "--skip-ssl",
        }
        .to_owned();
        shop.database.start();
        let before = shop.namespace.secrets();
        shop.namespace
            .keystrap(ROTATE)
            .run()
            .exits(1)
            .says("offers no TLS");
        assert!(shop.namespace.secrets() == before);
        shop.namespace.write(
            "plan.yaml",
            plan.replace("caSecret: server", "insecure: true"),
        );
        shop.namespace
            .keystrap(ROTATE)
            .run()
            .exits(i32::from(engine == Engine::Mysql));
        assert!(engine == Engine::Mysql || shop.accepts(&shop.published()));
    });
}

#[test]
fn a_refused_password_is_unhealthy_until_the_admin_mends_it_and_an_open_server_is_named() {
    let mut shop = Shop::start(Engine::Postgres);
    let root = shop.namespace.secret("root")["password"].clone();
    shop.database
        .run("root", &root, "ALTER ROLE app PASSWORD 'of an old volume'")
        .exits(0);
    for line in ["status", "deploy --hook post"] {
        shop.namespace
            .keystrap(line)
            .run()
            .exits(1)
            .says("keystrap rotate --key");
    }
    shop.namespace.keystrap("deploy --hook pre").ok();
    shop.namespace.keystrap(ROTATE).ok();
    shop.namespace.keystrap("status").ok();
    assert!(shop.accepts(&shop.published()) && !shop.database.accepts("app", "of an old volume"));

    shop.database.stop();
    shop.namespace
        .write("data/pg_hba.conf", "host all all all trust");
    shop.database.start();
    shop.namespace
        .keystrap("status")
        .ok()
        .says("lets any password in");
    let before = shop.published();
    shop.namespace
        .keystrap(ROTATE)
        .run()
        .exits(1)
        .says("lets any password in");
    assert!(shop.published() == before);
}

#[test]
fn clients_move_only_once_a_late_replica_has_the_password_and_an_unlisted_one_holds_the_drop() {
    let mut shop = Shop::start(Engine::Postgres);
    let replica = shop.database.late_replica();
    edit(
        &shop.namespace,
        "plan.yaml",
        "host: 127.0.0.1,",
        &format!("host: 127.0.0.1, replicas: ['127.0.0.1:{}'],", replica.port),
    );
    let node = Node::start(&shop.namespace);
    shop.run_application("report");
    let old = shop.published();
    shop.namespace
        .keystrap(ROTATE)
        .run()
        .exits(3)
        .says("{object: deployment/report}");
    let [user, password] = shop.published();
    assert!(replica.accepts(&user, &password) && password != old[1]);
    edit(
        &shop.namespace,
        "plan.yaml",
        "{selector: app=shop}",
        "{object: deployment/report}",
    );
    shop.namespace.keystrap("deploy").ok();
    assert!(!replica.accepts(&old[0], &old[1]));
    await_logins(&node);
    assert!(!application_logs(&node).contains("BAD"));
}

#[test]
fn a_charts_own_hook_tells_the_server_with_previous_and_confirmed() {
    let shop = Shop::with(Engine::Postgres, "");
    let namespace = &shop.namespace;
    let _node = Node::start(namespace);
    let first = shop.published();
    let components = "- {name: passwords, secrets: {items: [{secretName: db, data: {password: {random: {}, previous: old, generation: 1, confirmed: 1}}}]}}";
    let hook = fs::read_to_string(testbed::repo("examples/tell-the-server.yaml")).unwrap();
    let hook = hook
        .replace("value: db-0.db", "value: 127.0.0.1")
        .replace("\"5432\"", &format!("\"{}\"", shop.database.port));
    chart_on_keystrap(namespace, &format!("{}---\n{hook}", including(components)));
    for _ in 0..2 {
        namespace.tool("helm", "upgrade --install test app").ok();
        assert!(shop.accepts(&shop.published()) && !shop.accepts(&first));
    }
}

#[test]
fn redis_takes_turns_between_two_passwords_in_its_acl_file() {
    let namespace = Namespace::create();
    use_example(&namespace, "redis-passwords");
    let port = testbed::free_port();
    let accepts = |password: &str| {
        namespace
            .tool(
                "redis-cli",
                &format!("-p {port} --user app --pass {password} ping"),
            )
            .run()
            .stdout
            .trim()
            == "PONG"
    };
    let serve = || {
        namespace.mount("redis-acl");
        let mut server = namespace.tool("redis-server", &format!("--bind 127.0.0.1 --port {port} --aclfile redis-acl/users.acl --logfile /dev/stderr")).spawn();
        eventually("Redis answers", || {
            server.code().is_none() && accepts(&namespace.secret("redis-login")["password"])
        });
        server
    };
    namespace.keystrap("deploy").ok();
    let old = namespace.secret("redis-login")["password"].clone();
    namespace
        .keystrap("rotate --key redis-passwords/green")
        .ok();
    let server = serve();
    edit(
        &namespace,
        "plan.yaml",
        "password: $(redis-passwords/blue)",
        "password: $(redis-passwords/green)",
    );
    namespace.keystrap("deploy").ok();
    let new = namespace.secret("redis-login")["password"].clone();
    assert!(accepts(&old) && accepts(&new) && old != new);
    namespace.keystrap("rotate --key redis-passwords/blue").ok();
    drop(server);
    let _server = serve();
    assert!(!accepts(&old) && accepts(&new));
}

#[test]
fn what_a_user_does_in_the_middle_of_an_overlap_leaves_no_old_password_unnoticed() {
    let shop = Shop::start(Engine::Postgres);
    let namespace = &shop.namespace;
    let plan = namespace.read("plan.yaml");
    let without = |fields: &[&str]| {
        namespace.write(
            "plan.yaml",
            fields
                .iter()
                .fold(plan.clone(), |plan, field| plan.replace(field, "")),
        )
    };
    let first = shop.published();
    namespace.keystrap(&format!("{ROTATE} --overlap 1h")).ok();
    without(&[plan.lines().find(|line| line.contains("login:")).unwrap()]);
    namespace
        .keystrap("status")
        .run()
        .says("still logs in, and its `login` has left the plan");
    without(&[]);
    namespace.delete("secrets/db");
    namespace.keystrap("deploy").ok().says("PasswordDropped");
    assert!(!shop.accepts(&first));

    without(&[ALTERNATE, "userKey: user,"]);
    namespace
        .keystrap(ROTATE)
        .run()
        .exits(1)
        .says("would go on naming the role");
    assert!(shop.accepts(&shop.published()));

    // One run ends a replacement and carries out the next, beside one of the admin's own password.
    without(&[]);
    namespace.keystrap(&format!("{ROTATE} --overlap 1h")).ok();
    let second = shop.published();
    let own = format!(
        "{{random: {{}}, generation: 1, login: {{postgres: {{host: 127.0.0.1, port: {}}}, user: root, caSecret: server}}}}",
        shop.database.port
    );
    namespace.write(
        "plan.yaml",
        plan.replace("generation: 0", "generation: 1")
            .replace("password: {random: {}}", &format!("password: {own}")),
    );
    namespace.keystrap("deploy").ok();
    assert!(!shop.accepts(&second) && shop.accepts(&shop.published()));
}

#[test]
fn after_a_restore_no_client_restarts_onto_a_refused_password() {
    let shop = Shop::start(Engine::Postgres);
    let namespace = &shop.namespace;
    let _node = Node::start(namespace);
    shop.run_application("shop");
    namespace.keystrap("deploy").ok();
    let backup =
        ["db", "keystrap.test"].map(|name| namespace.get(&format!("secrets/{name}")).unwrap());
    namespace.keystrap(ROTATE).ok();
    let revision = || namespace.get("deployments/shop").unwrap()["metadata"]["generation"].take();
    let before = revision();
    for mut secret in backup {
        namespace.delete(&format!(
            "secrets/{}",
            testbed::text(&secret["metadata"]["name"])
        ));
        secret["metadata"]["resourceVersion"].take();
        namespace.post("secrets", secret);
    }
    namespace
        .keystrap("deploy")
        .run()
        .exits(1)
        .says("doesn't log in");
    assert_eq!(revision(), before);
    namespace.keystrap(ROTATE).ok();
    assert!(revision() != before && shop.accepts(&shop.published()));
}

#[test]
fn a_user_with_several_accounts_has_them_all_changed_or_none() {
    side_by_side(some_of([Engine::Mysql, Engine::Mariadb]), |engine| {
        let shop = Shop::with(engine, "");
        let namespace = &shop.namespace;
        let root = &namespace.secret("root")["password"];
        shop.database
            .run(
                "root",
                root,
                "GRANT SELECT, CREATE USER ON *.* TO app@'%'; CREATE USER app@'10.%' IDENTIFIED BY 'another'",
            )
            .exits(0);
        let hash = || {
            shop.query("SELECT hex(authentication_string) FROM mysql.user WHERE User = 'app' AND Host = '10.%'")
        };
        let before = hash();
        namespace
            .keystrap(ROTATE)
            .run()
            .exits(1)
            .says("Name an `admin`");
        edit(
            namespace,
            "plan.yaml",
            "user: app,",
            "user: app, admin: {user: app, password: $(password)},",
        );
        namespace.keystrap("deploy").ok().says("PasswordDropped");
        assert_ne!(hash(), before);
    });
}
