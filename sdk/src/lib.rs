//! Write Stepwell steps in Rust.
//!
//! A step is a `cdylib` crate, built for `wasm32-wasip2`, that marks one function with [`step`]:
//!
//! ```no_run
//! use stepwell_sdk::{Error, http};
//!
//! /// Fetches a JSON document.
//! #[stepwell_sdk::step(grants = { http = [{ url = "https://api.shop.test/" }] })]
//! fn fetch(url: String) -> Result<serde_json::Value, Error> {
//!     http::get(url).send()?.success()?.json()
//! }
//! # fn main() {}
//! ```
//!
//! [`http`] needs only WASI, so a plain command can use it too.

mod context;
mod error;
#[doc(hidden)]
pub mod export;
pub mod http;
pub mod tools;

pub use context::{metric, previous_error, progress};
pub use error::Error;
pub use stepwell_sdk_macros::step;

#[doc(hidden)]
pub mod bindings {
    wit_bindgen::generate!({
        world: "step",
        pub_export_macro: true,
        export_macro_name: "__export_step",
    });
}
