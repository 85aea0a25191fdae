//! An empty database on the server that `scripts/with-postgres` starts.

use std::sync::Mutex;

use tokio_postgres::{NoTls, SimpleQueryMessage};

/// Making one takes longer than emptying one.
static IDLE: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub struct Database {
    pub url: String,
}

impl Database {
    pub fn new() -> Self {
        let server =
            std::env::var("STEPWELL_TEST_DATABASE").expect("this test needs PostgreSQL; use scripts/test");
        let idle = IDLE.lock().unwrap().pop();
        let Some(url) = idle else {
            let name = format!("test_{}", rand::random::<u64>());
            query(&server, &format!("CREATE DATABASE {name}"));
            return Self { url: format!("{}/{name}", server.rsplit_once('/').unwrap().0) };
        };
        let database = Self { url };
        database.cut_connections();
        database.query("DROP SCHEMA IF EXISTS stepwell CASCADE");
        database
    }

    /// The first value of the answer.
    pub fn query(&self, sql: &str) -> String {
        query(&self.url, sql)
    }

    pub fn cut_connections(&self) {
        self.query("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()");
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        IDLE.lock().unwrap().push(self.url.clone());
    }
}

fn query(url: &str, sql: &str) -> String {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let (client, driver) = tokio_postgres::connect(url, NoTls).await.unwrap();
        tokio::spawn(driver);
        let first = |message: SimpleQueryMessage| match message {
            SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
            _ => None,
        };
        client.simple_query(sql).await.unwrap().into_iter().find_map(first).unwrap_or_default()
    })
}
