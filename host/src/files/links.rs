//! Keeping published links inside their mount, for the sake of programs that follow them unguarded.

use std::path::{Component, Path};

use rustix::io::Errno;

use super::error::{Error, Fault};
use super::stamp::Kind;
use super::tree::{Name, NodeId, Tree};

/// Whether a link that lies `depth` directories down may have this target.
///
/// `..` is allowed only at the start. After a name it would lead wherever a later step's link of
/// that name made it lead; without it, a chain of such links cannot leave either.
pub(super) fn stays_inside(target: &str, depth: usize) -> bool {
    let mut parts = Path::new(target).components().filter(|part| *part != Component::CurDir).peekable();
    let climb = std::iter::from_fn(|| parts.next_if_eq(&Component::ParentDir)).count();
    climb <= depth && parts.all(|part| matches!(part, Component::Normal(_)))
}

impl Tree {
    /// Checks every link that publication would make, move, or bring nearer to the mount's root.
    pub fn check_links(&mut self) -> Result<(), Error> {
        let placed: Vec<_> =
            self.edits().filter_map(|(name, entry)| Some((name.clone(), entry.now?))).collect();
        for (name, node) in placed {
            let depth = self.view_path(&name)?.iter().count();
            match self[node].stat.kind {
                Kind::Link => self.check_link(&name, node)?,
                Kind::Dir if depth < self.real_path(node).iter().count() => self.check_raised(node)?,
                _ => {}
            }
        }
        Ok(())
    }

    /// Follows the link too, since one that was already there may lead it out.
    fn check_link(&mut self, name: &Name, link: NodeId) -> Result<(), Error> {
        let mut trail: Vec<_> =
            [name].into_iter().chain(self.lineage(name.dir)).map(|name| name.dir).collect();
        trail.reverse();
        if !self.target(link).is_ok_and(|target| stays_inside(target, trail.len() - 1)) {
            return self.refuse(name, link);
        }
        match self.resume(trail, &name.leaf, true) {
            Ok(_) | Err(Fault::Errno(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::NAMETOOLONG)) => {
                Ok(())
            }
            Err(Fault::Fatal(error)) => Err(error),
            Err(_) => self.refuse(name, link),
        }
    }

    /// The one walk of what the guest did not touch: `..` in a link under a directory that has moved
    /// up may now climb too far.
    fn check_raised(&mut self, top: NodeId) -> Result<(), Error> {
        let mut dirs = vec![top];
        while let Some(dir) = dirs.pop() {
            for (leaf, node) in self.list(dir).map_err(|fault| fault.inspecting(&self.real_path(dir)))? {
                let climbs =
                    |target: &str| Path::new(target).components().any(|part| part == Component::ParentDir);
                if self[node].is_dir() {
                    dirs.push(node);
                } else if self.target(node).is_ok_and(climbs) {
                    self.check_link(&Name { dir, leaf }, node)?;
                }
            }
        }
        Ok(())
    }

    fn refuse(&self, name: &Name, link: NodeId) -> Result<(), Error> {
        let path = self.guest_path(link, &self.view_path(name)?);
        Err(Error::LinkEscapes { path, target: self[link].target.to_string_lossy().into() })
    }
}
