//! A place of its own for one file to run in: a new database, or a new schema on a given server.

use std::net::{Ipv4Addr, TcpListener};
use std::process;
use std::time::{SystemTime, UNIX_EPOCH};

use freshet_server::{Config, Database, Server};
use postgres::{Client, NoTls};
use tempfile::TempDir;

use crate::connection::Failure;
use crate::{Options, Result};

/// More than one, so that large commits take the parallel path.
const WORKERS: usize = 2;

pub enum Sandbox {
    Fresh { server: Server, database: Database, folder: TempDir },
    Schema { dsn: String, schema: String },
    InPlace { dsn: String },
}

impl Sandbox {
    pub fn new(options: &Options) -> Result<Self> {
        let Some(dsn) = &options.dsn else {
            let folder = tempfile::tempdir()?;
            let database = Database::open(Config { data: folder.path().into(), workers: WORKERS })?;
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            let server = Server::start(database.clone(), listener)?;
            return Ok(Self::Fresh { server, database, folder });
        };
        if options.in_place {
            return Ok(Self::InPlace { dsn: dsn.clone() });
        }
        let nanos = SystemTime::now().duration_since(UNIX_EPOCH)?.as_nanos();
        let schema = format!("slt_{}_{nanos}", process::id());
        execute(dsn, &format!("CREATE SCHEMA {schema}"))?;
        Ok(Self::Schema { dsn: dsn.to_owned(), schema })
    }

    pub fn connect(&self) -> std::result::Result<Client, Failure> {
        Ok(match self {
            Self::Fresh { server, .. } => Client::connect(&server.url(), NoTls)?,
            Self::InPlace { dsn } => Client::connect(dsn, NoTls)?,
            Self::Schema { dsn, schema } => execute(dsn, &format!("SET search_path TO {schema}"))?,
        })
    }

    pub fn remove(self) -> Result<()> {
        match self {
            Self::Fresh { server, database, folder } => {
                drop(server);
                database.shutdown()?;
                folder.close()?;
            }
            Self::InPlace { .. } => {}
            Self::Schema { dsn, schema } => {
                execute(&dsn, &format!("DROP SCHEMA {schema} CASCADE"))?;
            }
        }
        Ok(())
    }
}

fn execute(dsn: &str, sql: &str) -> std::result::Result<Client, Failure> {
    let mut client = Client::connect(dsn, NoTls)?;
    client.batch_execute(sql)?;
    Ok(client)
}
