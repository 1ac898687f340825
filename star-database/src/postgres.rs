use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use postgres::config::SslMode;
use postgres::types::ToSql;
use postgres::{Client, Config, NoTls, Statement};
use rustls_platform_verifier::BuilderVerifierExt;

use crate::Error;
use crate::database::{Cell, Database, Param, Row};

/// A commit must be on disk when it returns, whatever the server's default. A collector that hangs
/// in a transaction must not hold its epoch's row for ever.
const SETTINGS: &str = "
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
    SET default_transaction_isolation = 'read committed';
    SET idle_in_transaction_session_timeout = '30s';
    SET lock_timeout = '40s'";
/// "star" in ASCII.
const SCHEMA_LOCK: i64 = 0x7374_6172;

struct Postgres {
    client: Client,
    statements: HashMap<String, Statement>,
}

pub(crate) fn connect(url: &str) -> Result<Box<dyn Database>, Error> {
    // The driver does not know this mode, which is what `require` means here.
    let mut config: Config = url.replace("sslmode=verify-full", "sslmode=require").parse()?;
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(Duration::from_secs(10));
    }
    if config.get_tcp_user_timeout().is_none() {
        config.tcp_user_timeout(Duration::from_secs(60)).keepalives_idle(Duration::from_secs(30));
    }
    // Unverified TLS protects little, so it is either verified or off.
    let mut client = if config.get_ssl_mode() == SslMode::Require {
        let builder = rustls::ClientConfig::builder_with_provider(Arc::new(
            rustls::crypto::aws_lc_rs::default_provider(),
        ));
        let tls = builder
            .with_safe_default_protocol_versions()
            .and_then(BuilderVerifierExt::with_platform_verifier);
        let tls = tls.map_err(|error| Error::Database(error.to_string()))?.with_no_client_auth();
        config.connect(tokio_postgres_rustls::MakeRustlsConnect::new(tls))?
    } else {
        config.connect(NoTls)?
    };
    client.batch_execute(SETTINGS)?;
    Ok(Box::new(Postgres { client, statements: HashMap::new() }))
}

impl Postgres {
    fn prepare(&mut self, sql: &str) -> Result<Statement, Error> {
        if let Some(statement) = self.statements.get(sql) {
            return Ok(statement.clone());
        }
        let statement = self.client.prepare(&sql.replace("/* FOR SHARE */", "FOR SHARE"))?;
        self.statements.insert(sql.into(), statement.clone());
        Ok(statement)
    }
}

fn bind<'a>(params: &'a [Param]) -> Vec<&'a (dyn ToSql + Sync)> {
    let bind = |param: &'a Param| match param {
        Param::Int(number) => number as &(dyn ToSql + Sync),
        Param::Bytes(bytes) => bytes,
    };
    params.iter().map(bind).collect()
}

impl Database for Postgres {
    fn execute(&mut self, sql: &str, params: &[Param]) -> Result<u64, Error> {
        let statement = self.prepare(sql)?;
        Ok(self.client.execute(&statement, &bind(params))?)
    }

    fn query(&mut self, sql: &str, params: &[Param]) -> Result<Vec<Row>, Error> {
        let statement = self.prepare(sql)?;
        let convert = |row: postgres::Row| {
            let cell =
                |i| row.try_get(i).map(Cell::Int).or_else(|_| row.try_get(i).map(Cell::Bytes));
            Row((0..row.len()).map(|i: usize| cell(i).unwrap_or(Cell::Other)).collect())
        };
        Ok(self.client.query(&statement, &bind(params))?.into_iter().map(convert).collect())
    }

    fn begin(&mut self) -> Result<(), Error> {
        self.execute("BEGIN", &[]).map(drop)
    }

    fn lock_schema(&mut self) -> Result<(), Error> {
        self.query("SELECT pg_advisory_xact_lock($1)", &[Param::Int(SCHEMA_LOCK)]).map(drop)
    }

    fn has_schema(&mut self) -> Result<bool, Error> {
        let sql = "SELECT 1 FROM pg_tables WHERE tablename = 'star_versions' AND schemaname = current_schema()";
        Ok(!self.query(sql, &[])?.is_empty())
    }

    fn is_lost(&self) -> bool {
        self.client.is_closed()
    }

    fn scrub(&mut self) -> Result<bool, Error> {
        // That is autovacuum's job.
        Ok(true)
    }

    fn copy_to(&mut self, _: &Path) -> Result<(), Error> {
        Err(Error::Database("back up PostgreSQL with pg_dump".into()))
    }
}

impl From<postgres::Error> for Error {
    fn from(error: postgres::Error) -> Self {
        // The server's detail can quote a row's key, which is a tag.
        Self::Database(match (error.as_db_error(), std::error::Error::source(&error)) {
            (Some(error), _) => error.message().into(),
            (None, Some(cause)) => format!("{error}: {cause}"),
            (None, None) => error.to_string(),
        })
    }
}
