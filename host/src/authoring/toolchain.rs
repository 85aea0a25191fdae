//! Folders that a package manager fills once.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::{embedded, unusable};
use crate::error::Result;

/// The folder of the home that holds the tools which `pins` name. `install` runs in it, beside those files.
pub fn toolchain(
    home: &Path,
    name: &str,
    pins: &[(&str, &str)],
    install: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let version = embedded::version(pins);
    let folder = home.join(format!("toolchains/{name}-{version}"));
    fill(&folder, &version, || embedded::unpack(pins, &folder).and_then(|()| install(&folder)))?;
    Ok(folder)
}

/// Empties and fills `folder`, unless it was filled to the end for this `version`. Processes take turns.
pub fn fill(folder: &Path, version: &str, install: impl FnOnce() -> Result<()>) -> Result<()> {
    let (lock, stamp) = (folder.with_extension("lock"), folder.join(".installed"));
    let take_turn = || {
        fs::create_dir_all(folder.parent().unwrap_or(folder))?;
        let file = File::create(&lock)?;
        file.lock().map(|()| file)
    };
    let _turn = take_turn().map_err(unusable(&lock))?;
    if fs::read(&stamp).is_ok_and(|found| found == version.as_bytes()) {
        return Ok(());
    }
    if folder.exists() {
        fs::remove_dir_all(folder).map_err(unusable(folder))?;
    }
    fs::create_dir(folder).map_err(unusable(folder))?;
    install()?;
    embedded::write(&stamp, version)
}
