//! Backups, restores, stored formats, `doctor`, and several homes on one PostgreSQL.

mod backup;
mod doctor;
mod formats;
mod homes;
mod migration;
mod server;

use crate::support::*;

/// A home that has nothing but the database of `first`, and shares its server and its working directory.
fn second_home(first: &Scene) -> Scene {
    let mut other = Scene::empty();
    std::fs::create_dir(&other.home).unwrap();
    other.config(&format!("database = '{}'", first.database.as_ref().unwrap().url));
    other.dir.clone_from(&first.dir);
    other
}

fn shared() -> Scene {
    let mut s = Scene::on_sqlite(Server::start());
    s.migrate();
    s
}

fn in_workspace(id: &str, ops: impl IntoIterator<Item = Value>) -> Value {
    module(id, "probe", Value::from_iter(ops)).with("stdout", "json").with("grants.workspace", true)
}

fn wait_for(name: &str) -> Value {
    json!({"id": name, "wait_for": name})
}

/// A new home that holds the file `backup` of `s`, in SQLite or in PostgreSQL.
fn restored(s: &Scene, database: Option<Database>) -> Scene {
    let mut new = Scene::empty();
    std::fs::create_dir(&new.home).unwrap();
    (new.database, new.dir) = (database, s.dir.clone());
    new.config("");
    new.exits(0, "restore backup");
    new
}
