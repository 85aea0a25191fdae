use super::Outside;
use crate::error::{Code, Error, Result};
use crate::files::{Mount, Options, View};
use crate::ledger::Lease;
use crate::model::limits::Limits;

pub(super) fn open(outside: &Outside, lease: &Lease, _limits: &Limits) -> Result<View> {
    let mounts = lease.step().spec.grants.dirs.iter().map(|grant| Mount {
        host: grant.path.clone(),
        guest: grant.at.clone(),
        writable: false,
    });
    let options = Options {
        scratch: outside.home.path("scratch"),
        hidden: vec![outside.home.root.clone()],
        max_bytes: 0,
        max_files: 0,
        clock: Box::new(Default::default),
    };
    View::new(mounts.collect(), options).map_err(|cause| Error::new(Code::DirUnavailable, cause.to_string()))
}
