//! PostgreSQL, MySQL or MariaDB on loopback, which logs every statement, and its own client.
//!
//! It serves the Secret `server`. `root` has the password in the Secret `root`, and `app` that in `db`.

use std::fs;
use std::path::PathBuf;

use crate::{Cmd, Namespace, Output, Running, eventually, free_port, tool, tool_path};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Postgres,
    Mysql,
    Mariadb,
}

pub struct Database {
    pub engine: Engine,
    pub port: u16,
    /// Further flags for the next start.
    pub flags: String,
    folder: PathBuf,
    data: String,
    server: Option<Running>,
}

impl Database {
    pub fn create(engine: Engine, namespace: &Namespace) -> Self {
        for secret in ["server", "root"] {
            namespace.mount(secret);
        }
        namespace.write("passwd", "app:x:1000:1000::/:/bin/sh\n");
        let mut database = Self {
            engine,
            port: free_port(),
            flags: String::new(),
            folder: namespace.path(""),
            data: "data".to_owned(),
            server: None,
        };
        let root = &namespace.secret("root")["password"];
        let app = namespace.secret("db")["password"].replace('\'', "''");
        let data = namespace.path("data").display().to_string();
        if engine == Engine::Postgres {
            database.program("initdb", "--no-sync --locale C -E UTF8 -U root --auth scram-sha-256 --pwfile root/password -D data").ok();
            database.start();
            database.run("root", root, &format!("CREATE ROLE app LOGIN PASSWORD '{app}'; GRANT CREATE ON SCHEMA public TO app")).exits(0);
        } else {
            let app = app.replace('\\', "\\\\");
            let own_rights = if engine == Engine::Mysql {
                "GRANT APPLICATION_PASSWORD_ADMIN ON *.* TO app@'%';"
            } else {
                ""
            };
            namespace.write(
                "init.sql",
                format!(
                    "CREATE USER root@'%' IDENTIFIED BY '{root}';\nGRANT ALL ON *.* TO root@'%' WITH GRANT OPTION;\nDROP USER root@localhost;\n\
                     CREATE DATABASE shop;\nCREATE USER app@'%' IDENTIFIED BY '{app}';\nGRANT ALL ON shop.* TO app@'%';\n{own_rights}\n"
                ),
            );
            match engine {
                Engine::Mysql => database.program("mysqld", &format!("--no-defaults --datadir={data} --innodb-redo-log-capacity=8M --initialize-insecure")),
                _ => database.program("mariadb-install-db", &format!("--no-defaults --basedir={} --datadir={data} --innodb-log-file-size=4M --force --skip-name-resolve --skip-test-db", base_folder())),
            }
            .ok();
            database.flags = format!("--init-file={}", namespace.path("init.sql").display());
            database.start();
            database.flags.clear();
        }
        // What set it up is no statement of keystrap's.
        database.stop();
        let _ = fs::remove_file(namespace.path("data.log"));
        database.start();
        database
    }

    /// A PostgreSQL standby that applies each change two seconds late.
    pub fn late_replica(&mut self) -> Self {
        let root = fs::read_to_string(self.folder.join("root/password")).unwrap();
        self.stop();
        Cmd::new("/bin/cp")
            .line("-a data replica")
            .dir(&self.folder)
            .ok();
        self.start();
        fs::write(self.folder.join("replica/standby.signal"), "").unwrap();
        fs::write(
            self.folder.join("replica/postgresql.auto.conf"),
            format!(
                "primary_conninfo = 'host=127.0.0.1 port={} user=root password={root}'\n",
                self.port
            ),
        )
        .unwrap();
        let mut replica = Self {
            engine: self.engine,
            port: free_port(),
            flags: "-c recovery_min_apply_delay=2s".to_owned(),
            folder: self.folder.clone(),
            data: "replica".to_owned(),
            server: None,
        };
        replica.start();
        replica
    }

    pub fn start(&mut self) {
        let port = self.port;
        let folder = self.folder.display();
        let data = self.folder.join(&self.data).display().to_string();
        let common = format!(
            "--no-defaults --datadir={data} --tmpdir={folder} --socket={data}.sock --bind-address=127.0.0.1 --port={port} --skip-name-resolve --general-log --general-log-file={data}.log \
             --ssl-cert={folder}/server/tls.crt --ssl-key={folder}/server/tls.key --skip-log-bin --performance-schema=0 --innodb-buffer-pool-size=16M"
        );
        let command = match self.engine {
            Engine::Postgres => self.program(
                "postgres",
                &format!("-D {data} -F -h 127.0.0.1 -p {port} -c unix_socket_directories= -c dynamic_shared_memory_type=mmap -c log_statement=all -c ssl=on -c ssl_cert_file={folder}/server/tls.crt -c ssl_key_file={folder}/server/tls.key"),
            ),
            Engine::Mysql => self.program("mysqld", &format!("{common} --mysqlx=0 --innodb-redo-log-capacity=8M")),
            Engine::Mariadb => self.program("mariadbd", &format!("{common} --basedir={} --innodb-log-file-size=4M --innodb-use-native-aio=0", base_folder())),
        };
        let mut server = command.line(&self.flags).spawn();
        server.wait_for_log(if self.engine == Engine::Postgres {
            "ready to accept"
        } else {
            "ready for connections"
        });
        self.server = Some(server);
    }

    pub fn stop(&mut self) {
        if let Some(mut server) = self.server.take() {
            server.terminate_wrapped();
            eventually("the database has stopped", || server.code().is_some());
        }
    }

    /// The client's command line, up to the user's name. It takes the password from `PGPASSWORD` or `MYSQL_PWD`, and the statement last.
    pub fn client(&self) -> String {
        let port = self.port;
        match self.engine {
            Engine::Postgres => format!("psql -wAt -h 127.0.0.1 -p {port} -d postgres -U"),
            Engine::Mysql => format!("mysql --no-defaults -N -h 127.0.0.1 -P {port} -D shop -u"),
            Engine::Mariadb => {
                format!("mariadb --no-defaults -N -h 127.0.0.1 -P {port} -D shop -u")
            }
        }
    }

    pub fn statement_flag(&self) -> &'static str {
        if self.engine == Engine::Postgres {
            "-c"
        } else {
            "-e"
        }
    }

    pub fn run(&self, user: &str, password: &str, statement: &str) -> Output {
        let client = self.client();
        let (program, line) = client.split_once(' ').unwrap();
        let command = tool(program)
            .line(line)
            .arg(user)
            .arg(self.statement_flag())
            .arg(statement);
        command
            .env("PGPASSWORD", password)
            .env("MYSQL_PWD", password)
            .run()
    }

    /// Panics unless the server either lets it in or turns the password down.
    #[track_caller]
    pub fn accepts(&self, user: &str, password: &str) -> bool {
        let login = self.run(user, password, "SELECT 1");
        assert!(
            login.code == 0
                || ["authentication failed", "Access denied"]
                    .iter()
                    .any(|words| login.stderr.contains(words)),
            "{login}"
        );
        login.code == 0
    }

    pub fn log(&self) -> String {
        let statements =
            fs::read(self.folder.join(format!("{}.log", self.data))).unwrap_or_default();
        self.server.as_ref().unwrap().log() + &String::from_utf8_lossy(&statements)
    }

    /// None of them runs as root.
    fn program(&self, name: &str, line: &str) -> Cmd {
        let sandbox = format!(
            "--unshare-user --uid 1000 --ro-bind {} /etc/passwd",
            self.folder.join("passwd").display()
        );
        tool(name).line(line).dir(&self.folder).sandboxed(&sandbox)
    }
}

fn base_folder() -> String {
    tool_path("mariadbd")
        .ancestors()
        .nth(2)
        .unwrap()
        .display()
        .to_string()
}
