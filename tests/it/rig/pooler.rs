//! PgBouncer in transaction mode, in front of a test's database.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use super::services::free_port;
use super::{Process, Rig};

/// Also gives the URL that leads through it. It has so many connections to Postgres, and takes them in turn.
pub async fn start(rig: &Rig, pool_size: usize) -> (Process, String) {
    let (direct, port) = (reqwest::Url::parse(&rig.db.url).unwrap(), free_port());
    let settings = format!(
        "[databases]\n* = host=127.0.0.1 port={} user=postgres password={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
        unix_socket_dir =\nauth_type = any\npool_mode = transaction\nmax_prepared_statements = 200\n\
        default_pool_size = {pool_size}\nserver_round_robin = 1\n",
        direct.port().unwrap(),
        direct.password().unwrap()
    );
    rig.write("pgbouncer.ini", settings);
    let (mut pgbouncer, is_root) = (Command::new("pgbouncer"), rig.dir.path().metadata().unwrap().uid() == 0);
    pgbouncer.args(if is_root { &["-u", "nobody"][..] } else { &[] }).arg(rig.dir.path().join("pgbouncer.ini"));
    let pgbouncer = Process::start(pgbouncer);
    pgbouncer.logs("process up").await;
    (pgbouncer, format!("postgres://postgres@127.0.0.1:{port}/{}", rig.db.name))
}
