//! Resolving a guest's path, and listing. Links and `..` are followed here, never by the kernel.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustix::io::Errno;

use super::error::{Blame, Fault, Outcome, Quota};
use super::real::if_present;
use super::stamp::Kind;
use super::tree::{MAX_PATHS, Name, NodeId, Tree};

const MAX_NAME: usize = 255;
const MAX_PATH: usize = 4095;
/// Leaves the publisher room to lengthen the name of a version that it sets aside.
pub(super) const MAX_PATH_IN_MOUNT: usize = 4000;
const MAX_LINKS: usize = 40;

/// A directory's entries at one moment, sorted by name.
pub struct Listing {
    entries: std::vec::IntoIter<(Arc<str>, Kind)>,
    /// How many entries the view's listings hold between them.
    total: Arc<AtomicUsize>,
    size: usize,
}

impl Iterator for Listing {
    type Item = (Arc<str>, Kind);

    fn next(&mut self) -> Option<Self::Item> {
        self.entries.next()
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        self.total.fetch_sub(self.size, Relaxed);
    }
}

/// Where a path ends.
pub(super) struct Place {
    /// `None` if the path ends in `.`, `..` or `/`, and so names a directory but no entry.
    pub name: Option<Name>,
    pub node: Option<NodeId>,
}

impl Place {
    pub fn node(&self) -> Outcome<NodeId> {
        Ok(self.node.ok_or(Errno::NOENT)?)
    }

    pub fn vacant(self) -> Outcome<Name> {
        Ok(self.name.filter(|_| self.node.is_none()).ok_or(Errno::EXIST)?)
    }
}

impl Tree {
    /// Resolves `path` without ever rising above `base`. `follow` is about its last name.
    pub fn locate(&mut self, base: NodeId, path: &str, follow: bool) -> Outcome<Place> {
        if !self[base].is_dir() {
            return Err(Errno::NOTDIR.into());
        }
        self.resume(vec![base], path, follow)
    }

    /// Resolves `path` from the last of `trail`, without rising above the first.
    pub fn resume(&mut self, mut trail: Vec<NodeId>, path: &str, follow: bool) -> Outcome<Place> {
        let (mut ahead, mut links) = (components(path)?, 0);
        loop {
            let dir = *trail.last().ok_or(Errno::PERM)?;
            let Some(leaf) = ahead.pop() else { return Ok(Place { name: None, node: Some(dir) }) };
            match &*leaf {
                "." => continue,
                ".." => {
                    trail.pop();
                    continue;
                }
                long if long.len() > MAX_NAME => return Err(Errno::NAMETOOLONG.into()),
                _ => {}
            }
            let name = Name { dir, leaf };
            let node = self.lookup(&name)?;
            match node.map(|node| (node, self[node].stat.kind)) {
                Some((link, Kind::Link)) if follow || !ahead.is_empty() => {
                    links += 1;
                    if links > MAX_LINKS {
                        return Err(Errno::LOOP.into());
                    }
                    ahead.extend(components(self.target(link)?)?);
                }
                _ if ahead.is_empty() => return Ok(Place { name: Some(name), node }),
                Some((dir, Kind::Dir)) => trail.push(dir),
                Some(_) => return Err(Errno::NOTDIR.into()),
                None => return Err(Errno::NOENT.into()),
            }
        }
    }

    /// An absolute target is withheld, since it tells of the host.
    pub fn target(&self, link: NodeId) -> Outcome<&str> {
        if self[link].stat.kind != Kind::Link {
            return Err(Errno::INVAL.into());
        }
        let target = self[link].target.to_str().or(Err(Errno::ILSEQ))?;
        check_path(target)?;
        Ok(target)
    }

    /// In the order of their names. A name that is not UTF-8 cannot be told to a guest.
    pub fn list(&mut self, dir: NodeId) -> Outcome<Vec<(Arc<str>, NodeId)>> {
        if !self[dir].is_dir() {
            return Err(Errno::NOTDIR.into());
        }
        if !self[dir].listed {
            self.take_long()?;
            let path = self.real_path(dir);
            for leaf in if_present(self.real(dir).names(&path)).guest(&path)?.into_iter().flatten() {
                let Ok(leaf) = leaf.guest(&path)?.into_string() else { continue };
                match self.lookup(&Name { dir, leaf: leaf.into() }) {
                    Ok(_) | Err(Fault::Hidden) => {}
                    Err(fault) => return Err(fault),
                }
            }
            self[dir].listed = true;
        }
        Ok(self[dir].entries.iter().filter_map(|(leaf, entry)| Some((leaf.clone(), entry.now?))).collect())
    }

    /// Counted, or a guest could fill the host's memory by listing one directory many times.
    pub fn listing(&mut self, dir: NodeId) -> Outcome<Listing> {
        let entries = self.list(dir)?.into_iter().map(|(leaf, node)| (leaf, self[node].stat.kind));
        let entries = entries.collect::<Vec<_>>().into_iter();
        let listing = Listing { size: entries.len(), entries, total: self.in_listings.clone() };
        let total = listing.total.fetch_add(listing.size, Relaxed) + listing.size;
        if total > MAX_PATHS { Err(Quota::Paths(MAX_PATHS).into()) } else { Ok(listing) }
    }

    /// Whether the real directory holds anything, hidden or not, that the view has no node for.
    /// Stops at the first, so the cost follows what the guest has seen.
    pub fn has_unseen(&self, dir: NodeId) -> rustix::io::Result<bool> {
        if self[dir].origin.is_none() {
            return Ok(false);
        }
        for leaf in if_present(self.real(dir).names(&self.real_path(dir)))?.into_iter().flatten() {
            let entry = leaf?.to_str().ok().and_then(|leaf| self[dir].entries.get(leaf).copied());
            if entry.is_none_or(|entry| entry.was.is_none()) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

pub(super) fn check_path(path: &str) -> Result<(), Errno> {
    match path {
        "" => Err(Errno::NOENT),
        _ if path.contains('\0') => Err(Errno::INVAL),
        _ if path.len() > MAX_PATH => Err(Errno::NAMETOOLONG),
        _ if path.starts_with('/') => Err(Errno::PERM),
        _ => Ok(()),
    }
}

/// Last first. A trailing slash counts as a final `.`.
fn components(path: &str) -> Outcome<Vec<Arc<str>>> {
    check_path(path)?;
    let names = path.rsplit('/').filter(|name| !name.is_empty());
    Ok(path.ends_with('/').then_some(".").into_iter().chain(names).map(Arc::from).collect())
}

/// Without trailing slashes, unless that is all there is.
pub(super) fn trim_slashes(path: &str) -> &str {
    Some(path.trim_end_matches('/')).filter(|trimmed| !trimmed.is_empty()).unwrap_or(path)
}
