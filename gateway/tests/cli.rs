//! The command line and the configuration file. Building this also builds the binary that the
//! tests in `conformance/` run.

#![cfg(test)]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

/// A folder to run the binary in, holding `lake.toml`.
struct Workplace(TempDir);

/// A server, which is killed on drop.
struct Running(Child);

impl Workplace {
    fn new(config: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("lake.toml"), config).unwrap();
        Self(folder)
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_lakegate"));
        command.args(arguments.split(' ')).current_dir(self.path());
        command.envs([("AWS_ACCESS_KEY_ID", "test"), ("AWS_SECRET_ACCESS_KEY", "test")]);
        command.env("AWS_ENDPOINT_URL", "http://127.0.0.1:1");
        command
    }

    /// All that a command prints as it fails.
    fn failure(&self, arguments: &str) -> String {
        let output = self.command(arguments).output().unwrap();
        assert!(!output.status.success(), "{arguments} succeeded");
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    }

    /// Starts a server, and gives what it prints up to the `psql` line.
    fn start(&self, arguments: &str) -> (Running, String) {
        let mut command = self.command(&format!("{arguments} --listen 127.0.0.1:0"));
        let mut server = Running(command.stdout(Stdio::piped()).spawn().unwrap());
        let (mut output, mut banner) =
            (BufReader::new(server.0.stdout.take().unwrap()), String::new());
        while !banner.contains("psql ") {
            assert_ne!(output.read_line(&mut banner).unwrap(), 0, "{arguments} ended");
        }
        (server, banner)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[track_caller]
fn assert_says(output: &str, expected: &str) {
    assert!(output.contains(expected), "expected {expected:?} in {output:?}");
}

#[test]
fn a_wrong_file_is_refused_by_line() {
    for (config, expected) in [
        ("\nlisen = ''", "lake.toml, line 2: unknown key `lisen`"),
        (
            "\u{feff}# saved on Windows\r\n[limits]\r\nmemroy = '1GiB'\r\n",
            "line 3: unknown key `memroy`",
        ),
        ("[catalogs.a]\ntype = 'files'\npath = '.'\npth = '.'", "line 4: unknown key `pth`"),
        ("\n[catalogs.a]\ntype = 'hive'", "line 2: missing key `uri`"),
        ("[catalogs.a]\ntype = 'delta'", "line 2: unknown variant `delta`"),
        ("[limits]\nmemory = 'lots'", "line 2: "),
        ("[limits]\nstatement_timeout = '1 moon'", "line 2: invalid value"),
        ("\n\ndata_dir = '${LAKEGATE_TEST_UNSET}'", "line 3: cannot expand ${LAKEGATE_TEST_UNSET}"),
        ("[users.ann]\npassword = ''", "line 2: "),
        ("[users.ann]\nread = ['*']", "missing key `password`"),
        ("[cluster]", "missing key `secret`"),
        ("[cluster]\nsecret = 's'\nworkers = ['w']", "line 3: the worker \"w\" is not host:port"),
        ("[resource_groups.a]", "resource group \"a\" names no user or application"),
        ("[resource_groups]\na.users = ['u']\nb.users = ['u']", "take the same queries"),
        ("[resource_groups.default]\nmax_running = 0", "line 2: "),
        ("[resource_groups.default]\nrun_timeout = 'soon'", "line 2: "),
        ("[storage.gcs]\nwrong = 'x'", "unknown key `wrong`"),
        ("[catalogs.a]\ntype = 'postgres'", "line 1: missing key `uri`"),
        ("listen = '0.0.0.0:5433'", "not a loopback address"),
    ] {
        assert_says(&Workplace::new(config).failure("check --config lake.toml"), expected);
    }
}

#[test]
fn an_error_does_not_quote_secrets() {
    let workplace = Workplace::new("[storage.s3]\nsecret_access_key = 'hunter2' oops");
    let output = workplace.failure("check --config lake.toml");
    assert!(output.contains("line 2") && !output.contains("hunter2"), "{output}");
}

#[test]
fn wrong_arguments_are_refused_by_name() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    for (arguments, expected) in [
        ("worker --config lake.toml", "a worker needs cluster.secret"),
        ("hash-password", "the password is empty"),
        ("serve --config none.toml", "could not read \"none.toml\""),
        ("serve nowhere", "could not open folder \"nowhere\""),
        ("serve --listen 5433", "Give an address and a port"),
        ("serve --listen 0.0.0.0:0", "not a loopback address"),
        (&format!("serve --listen {}", taken.local_addr().unwrap()), "with --listen"),
        ("demo --scale 0", "the scale must be"),
    ] {
        assert_says(&Workplace::new("").failure(arguments), expected);
    }
}

/// A process that passes the check stops at a wrong folder, before it listens or connects.
#[track_caller]
fn assert_needs_tls(arguments: &str, config: &str, remedy: &str, needs: bool) {
    let arguments = format!("{arguments} --config lake.toml --data-dir lake.toml");
    let arguments = arguments.replacen("check", "check nowhere", 1);
    let failure = |top: &str| Workplace::new(&format!("{top}\n{config}")).failure(&arguments);
    let hint = "or set allow_plaintext = true";
    assert_eq!(failure("").contains(hint), needs, "{arguments}: {config}");
    for top in ["allow_plaintext = true", remedy] {
        let output = failure(top);
        assert!(output.contains("could not") || output.contains("for TLS"), "{top}: {output}");
    }
}

#[test]
fn a_network_address_needs_tls() {
    let (tls, cluster_tls) = ("tls = { certificate = 'c', key = 'k' }", "cluster.tls.ca = 'ca'");
    let (salt, key) = ("A".repeat(24), "A".repeat(43));
    let users = format!("users.ann.password = 'SCRAM-SHA-256$4096:{salt}${key}=:{key}='");
    for (address, needs) in [("0.0.0.0:0", true), ("[::]:0", true), ("localhost:0", false)] {
        for (command, config, remedy) in [
            ("serve", users.as_str(), tls),
            ("check", users.as_str(), tls),
            ("worker", "cluster.secret = 's'", cluster_tls),
        ] {
            assert_needs_tls(&format!("{command} --listen {address}"), config, remedy, needs);
            assert_needs_tls(command, &format!("listen = '{address}'\n{config}"), remedy, needs);
        }
    }
    assert_needs_tls("serve --http-listen 0.0.0.0:0", &users, tls, false);
    for (worker, needs) in [
        ("0.0.0.0:1", true),
        ("localhost.invalid:1", true),
        ("localhost:1", false),
        ("[::1]:1", false),
    ] {
        let config = format!("cluster.secret = 's'\ncluster.workers = ['127.0.0.1:1', '{worker}']");
        for command in ["serve", "check"] {
            assert_needs_tls(command, &config, cluster_tls, needs);
        }
    }
}

#[test]
fn variables_are_expanded_as_text() {
    let workplace = Workplace::new("catalogs.a = { type = 'files', path = './${FOLDER}' }");
    let folder = "it's \"${HOME}\"";
    std::fs::create_dir(workplace.path().join(folder)).unwrap();
    let mut check = workplace.command("check --config lake.toml");
    assert!(check.env("FOLDER", folder).output().unwrap().status.success());
}

#[test]
fn check_reports_each_catalog() {
    let config = "catalogs.up.type = 'embedded'\n\
                  catalogs.down = { type = 'iceberg-rest', uri = 'http://127.0.0.1:1' }";
    let output = Workplace::new(config).failure("check --config lake.toml");
    for expected in ["ok      up: ", "FAILED  down: ", "1 of 2 catalogs failed"] {
        assert_says(&output, expected);
    }
}

/// A workplace whose catalog `f` is the folder `data`, which holds the table `good`.
fn with_files(more: &str) -> Workplace {
    let workplace = Workplace::new(&format!("[catalogs.f]\ntype = 'files'\npath = 'data'\n{more}"));
    std::fs::create_dir(workplace.path().join("data")).unwrap();
    std::fs::write(workplace.path().join("data/good.csv"), "n\nseven\n").unwrap();
    workplace
}

#[test]
fn check_finds_unreadable_tables_and_stray_options() {
    let workplace = with_files("tables.good.types.n = 'int'\ntables.'public.god'.header = true");
    std::fs::write(workplace.path().join("data/cut.parquet"), "PAR1 and no more").unwrap();
    let output = workplace.failure("check --config lake.toml");
    for expected in [
        "FAILED  f.public.cut: ",
        "FAILED  f.public.good: ",
        "FAILED  options in f: there is no table \"public.god\"",
        "2 of the tables and 1 of the options failed",
    ] {
        assert_says(&output, expected);
    }
    assert!(!workplace.path().join("lakegate-data").exists());
}

#[test]
fn check_finds_grants_on_nothing() {
    let (salt, key) = ("A".repeat(24), "A".repeat(43));
    let user = format!("[users.ann]\npassword = 'SCRAM-SHA-256$4096:{salt}${key}=:{key}='");
    for (grants, passes, expected) in [
        ("read = ['*', 'f.*', 'f.public.g??d']", true, "ok      f: "),
        ("write = ['g.*']", false, "FAILED  user ann: write = \"g.*\" matches no catalog"),
        ("read = ['f.publik.*']", false, "matches no schema"),
        ("read = ['*.*.god']", false, "matches no table"),
        ("read = ['f.new.t']\nwrite = ['f.*']", true, "warning user ann: read = \"f.new.t\""),
    ] {
        let workplace = with_files(&format!("{user}\n{grants}"));
        let output = workplace.command("check --config lake.toml").output().unwrap();
        assert_says(&String::from_utf8(output.stdout).unwrap(), expected);
        assert_eq!(output.status.success(), passes, "{grants}");
    }
}

#[test]
fn a_file_that_is_not_read_is_pointed_out() {
    for file in ["lakegate.toml", "data/lakegate.toml"] {
        let workplace = with_files("");
        std::fs::write(workplace.path().join(file), "").unwrap();
        for command in ["check", "serve"] {
            let failure = |flag| workplace.failure(&format!("{command} data --listen none{flag}"));
            assert_says(&failure(""), &format!("warning: ignoring {file}; "));
            assert!(!failure(" --config lake.toml").contains("ignoring"));
        }
    }
}

#[test]
fn health_checks_answer() {
    let workplace = Workplace::new("");
    let (_server, banner) = workplace.start("serve --http-listen 127.0.0.1:0");
    let address = banner.split("http://").nth(1).unwrap().split('/').next().unwrap();
    for (path, status) in [("/healthz", 200), ("/readyz?verbose", 200), ("/", 404)] {
        let mut socket = TcpStream::connect(address).unwrap();
        write!(socket, "GET {path} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\r\n")
            .unwrap();
        let mut reply = String::new();
        socket.read_to_string(&mut reply).unwrap();
        assert_says(&reply, &format!("HTTP/1.1 {status} "));
    }
}

#[test]
fn the_demo_keeps_its_scale() {
    let workplace = Workplace::new("");
    assert_says(&workplace.start("demo --scale 0.001").1, "/lake");
    assert_says(&workplace.failure("demo --scale 1"), "holds TPC-H at scale 0.001, not 1");
    assert_says(&workplace.start("demo").1, "/lake");
}

#[test]
fn it_describes_itself() {
    for (arguments, expected) in [
        ("--version", env!("CARGO_PKG_VERSION")),
        ("--help", "Examples:"),
        ("completions bash", "hash-password"),
    ] {
        let output = Workplace::new("").command(arguments).output().unwrap();
        assert_says(&String::from_utf8(output.stdout).unwrap(), expected);
    }
}
