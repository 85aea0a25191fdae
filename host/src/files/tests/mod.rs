mod conflicts;
mod containment;
mod model;
mod publication;
mod quotas;
mod semantics;

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use rustix::io::Errno;
use tempfile::TempDir;
use uuid::Uuid;

use super::*;

const READ: Open = Open {
    read: true,
    write: false,
    create: false,
    exclusive: false,
    truncate: false,
    directory: false,
    follow: true,
};
const WRITE: Open = Open { write: true, create: true, ..READ };

/// Every path under a directory: `/` for a directory, `-> TARGET` for a link, else the content.
type Snapshot = BTreeMap<String, String>;

type Step = fn(&Descriptor) -> Result<(), Fault>;

/// A directory to grant, with room beside it.
struct Site {
    _temp: TempDir,
    outside: PathBuf,
    real: PathBuf,
    home: PathBuf,
}

impl Site {
    fn new(entries: &[(&str, &str)]) -> Self {
        let temp = TempDir::new().unwrap();
        let outside = temp.path().canonicalize().unwrap();
        let site = Self { real: outside.join("real"), home: outside.join("home"), outside, _temp: temp };
        fs::create_dir(&site.real).unwrap();
        fs::create_dir(&site.home).unwrap();
        entries.iter().for_each(|(path, content)| site.put(path, content));
        site
    }

    /// Changes the real directory, as a person would.
    fn put(&self, path: &str, content: &str) {
        let path = self.real.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        match content.strip_prefix("-> ") {
            Some(target) => std::os::unix::fs::symlink(target, path).unwrap(),
            None if content == "/" => fs::create_dir_all(path).unwrap(),
            None => fs::write(path, content).unwrap(),
        }
    }

    fn options(&self) -> Options {
        Options {
            scratch: self.home.join("scratch").join(Uuid::new_v4().to_string()),
            hidden: vec![self.home.clone()],
            max_bytes: 1 << 30,
            max_files: 10_000,
            clock: Box::new(|| UNIX_EPOCH.elapsed().unwrap()),
        }
    }

    fn view(&self) -> (View, Descriptor) {
        self.view_with(self.options())
    }

    fn view_with(&self, options: Options) -> (View, Descriptor) {
        let view = View::new(vec![mount(&self.real, "/data", true)], options).unwrap();
        let root = view.preopens().remove(0).0;
        (view, root)
    }

    fn snapshot(&self) -> Snapshot {
        snapshot(&self.real)
    }
}

fn mount(host: &Path, guest: &str, writable: bool) -> Mount {
    Mount { host: host.into(), guest: guest.into(), writable }
}

fn snapshot(root: &Path) -> Snapshot {
    let (mut found, mut dirs) = (Snapshot::new(), vec![root.to_owned()]);
    while let Some(dir) = dirs.pop() {
        for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
            let content = match fs::read_link(&path) {
                Ok(target) => format!("-> {}", target.display()),
                Err(_) if path.is_dir() => "/".into(),
                Err(_) => fs::read_to_string(&path).unwrap(),
            };
            dirs.extend((content == "/").then(|| path.clone()));
            found.insert(path.strip_prefix(root).unwrap().display().to_string(), content);
        }
    }
    found
}

fn tree(entries: &[(&str, &str)]) -> Snapshot {
    entries.iter().map(|&(path, content)| (path.into(), content.into())).collect()
}

fn read(dir: &Descriptor, path: &str) -> String {
    String::from_utf8(dir.open(path, READ).unwrap().read(0, MAX_TRANSFER).unwrap()).unwrap()
}

fn write(dir: &Descriptor, path: &str, content: &str) {
    append_to(dir.open(path, Open { truncate: true, ..WRITE }), content);
}

fn append(dir: &Descriptor, path: &str, content: &str) {
    append_to(dir.open(path, WRITE), content);
}

fn append_to(file: Result<Descriptor, Fault>, content: &str) {
    file.unwrap().write(Position::End, content.as_bytes()).unwrap();
}

fn names(dir: &Descriptor) -> Vec<String> {
    dir.list().unwrap().map(|(name, _)| name.to_string()).collect()
}

/// What the guest is told.
#[track_caller]
fn errno<T>(result: Result<T, Fault>) -> Errno {
    match result.err().expect("the operation succeeded") {
        Fault::Errno(errno) => errno,
        Fault::Hidden => Errno::NOENT,
        other => panic!("{other}"),
    }
}

#[track_caller]
fn conflict<T: Debug>(result: Result<T, Error>) -> Conflict {
    match result {
        Err(Error::Conflict(conflict)) => conflict,
        other => panic!("no conflict: {other:?}"),
    }
}

/// Passes the publication through its stored form, as the ledger does.
fn commit(view: &View) -> Publication {
    let publication = view.stage(Uuid::new_v4()).unwrap().expect("nothing changed");
    view.verify().unwrap();
    serde_json::from_str(&serde_json::to_string(&publication).unwrap()).unwrap()
}

fn publish(view: &View) {
    assert_eq!(commit(view).apply().unwrap(), []);
}
