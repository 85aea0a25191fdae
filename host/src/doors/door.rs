//! A home on this machine, or a server: the same operations on either.

use std::path::Path;

use stepwell::{AddOptions, Added, Entry, Name, Result, Stepwell};

use super::client::Client;
use super::ops::Operation;

#[derive(Clone)]
pub enum Door {
    Home(Stepwell),
    Server(Box<Client>),
}

impl Door {
    pub async fn call<O: Operation>(&self, operation: O) -> Result<O::Reply> {
        match self {
            Self::Home(stepwell) => operation.perform(stepwell).await,
            Self::Server(client) => client.call(operation).await,
        }
    }

    pub async fn add_module(&self, name: Name, wasm: Vec<u8>, options: AddOptions) -> Result<Added> {
        match self {
            Self::Home(stepwell) => stepwell.add_module(name, wasm, options).await,
            Self::Server(client) => client.add_module(name, wasm, options).await,
        }
    }

    pub async fn get(&self, run: &str, path: &Path) -> Result<Entry> {
        match self {
            Self::Home(stepwell) => stepwell.get(&stepwell.find(run).await?, path).await,
            Self::Server(client) => client.get(run, path).await,
        }
    }
}
