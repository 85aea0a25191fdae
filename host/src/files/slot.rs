//! An item's place in the staging directory, whose name tells how far its publication has got.

use std::io;
use std::path::Path;

use uuid::Uuid;

use super::publication::Item;
use super::real::RealDir;
use super::stamp::Stamp;

/// Named `INDEX`, or once claimed, `INDEX.INODE.TOKEN`.
pub(super) struct Slot<'a> {
    pub dir: &'a RealDir,
    pub name: String,
    pub index: usize,
    pub item: &'a Item,
    /// Of a claimed slot, the inode that is to be published.
    pub incoming: Option<u64>,
}

impl<'a> Slot<'a> {
    /// In the order of the items.
    pub fn list(dir: &'a RealDir, items: &'a [Item]) -> io::Result<Vec<Self>> {
        let names = dir.names(Path::new(""))?.collect::<Result<Vec<_>, _>>()?;
        let mut slots: Vec<_> =
            names.into_iter().filter_map(|name| Self::parse(dir, name.into_string().ok()?, items)).collect();
        slots.sort_by_key(|slot| slot.index);
        Ok(slots)
    }

    fn parse(dir: &'a RealDir, name: String, items: &'a [Item]) -> Option<Self> {
        let mut parts = name.split('.');
        let index: usize = parts.next()?.parse().ok()?;
        let incoming = parts.next().map(str::parse).transpose().ok()?;
        Some(Self { dir, index, item: items.get(index)?, incoming, name })
    }

    pub fn held(&self) -> io::Result<Stamp> {
        Ok(self.dir.find(&self.name)?.stamp)
    }

    /// Whether it holds what came out of the real directory for good. If so, it always will.
    pub fn is_spent(&self) -> io::Result<bool> {
        Ok(self.item.put.is_none() || self.incoming.is_some() && self.incoming != Some(self.held()?.inode))
    }

    /// The name to give this slot before an exchange.
    ///
    /// A second exchange would undo the first. So a publisher exchanges only under a name that it
    /// has just made up, and only if the incoming inode is still there. Whoever takes over renames
    /// the slot again, which leaves a frozen publisher nothing to exchange.
    pub fn claim(&self) -> io::Result<Self> {
        let inode = self.incoming.map_or_else(|| self.held().map(|held| held.inode), Ok)?;
        let name = format!("{}.{inode}.{}", self.index, Uuid::new_v4().simple());
        Ok(Self { name, incoming: Some(inode), ..*self })
    }
}
