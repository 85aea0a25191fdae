//! The view against a real directory, over random operations.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};

use cap_std::fs::Dir;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};

use super::*;

/// The numbers pick among the descriptors opened so far.
#[derive(Debug, Clone)]
enum Op {
    Open(usize, String, Open),
    Close(usize),
    Read(usize, u64),
    Write(usize, Option<u64>, String),
    SetSize(usize, u64),
    Inspect(usize),
    Stat(String, bool),
    ReadLink(String),
    CreateDir(String),
    RemoveDir(String),
    Unlink(String),
    Rename(String, String),
    HardLink(String, String),
    Symlink(&'static str, String),
}

const START: &[(&str, &str)] = &[
    ("a/a/a", "deep"),
    ("a/a/b", "-> ../c"),
    ("a/b", "/"),
    ("a/c", "one"),
    ("b/a", "two"),
    ("b/c", "/"),
    ("c", "three"),
    ("d", "-> a"),
];

fn path() -> impl Strategy<Value = String> {
    let name = || select(&["a", "a", "a", "b", "b", "c", "d"]);
    let odd = prop_oneof![4 => name(), 1 => select(&[".", "..", ""])];
    let parts = prop_oneof![
        4 => prop::collection::vec(name(), 1),
        4 => prop::collection::vec(name(), 2),
        1 => prop::collection::vec(name(), 3),
        1 => prop::collection::vec(odd, 1..5),
    ];
    parts.prop_map(|parts| parts.join("/"))
}

fn op() -> impl Strategy<Value = Op> {
    let fd = || 0..6usize;
    let flag = prop::bool::weighted;
    let how = [0.8, 0.5, 0.4, 0.1, 0.15, 0.1, 0.8].map(flag).prop_map(
        |[read, write, create, exclusive, truncate, directory, follow]| Open {
            read,
            write,
            create,
            exclusive,
            truncate,
            directory,
            follow,
        },
    );
    let target = select(&["a", "b", "c", "a/b", ".", "..", "../a", "/"]);
    prop_oneof![
        8 => (prop_oneof![4 => Just(0), 1 => fd()], path(), how).prop_map(|(fd, path, how)| Op::Open(fd, path, how)),
        1 => fd().prop_map(Op::Close),
        2 => (fd(), 0..6u64).prop_map(|(fd, offset)| Op::Read(fd, offset)),
        5 => (fd(), prop::option::of(0..9u64), "[x-z]{0,4}").prop_map(|(fd, at, text)| Op::Write(fd, at, text)),
        1 => (fd(), 0..9u64).prop_map(|(fd, size)| Op::SetSize(fd, size)),
        2 => fd().prop_map(Op::Inspect),
        2 => (path(), flag(0.5)).prop_map(|(path, follow)| Op::Stat(path, follow)),
        1 => path().prop_map(Op::ReadLink),
        3 => path().prop_map(Op::CreateDir),
        3 => path().prop_map(Op::RemoveDir),
        3 => path().prop_map(Op::Unlink),
        8 => (path(), path()).prop_map(|(from, to)| Op::Rename(from, to)),
        3 => (path(), path()).prop_map(|(from, to)| Op::HardLink(from, to)),
        2 => (target, path()).prop_map(|(target, path)| Op::Symlink(target, path)),
    ]
}

/// The same descriptors in the view and in the kernel. The first is the root.
struct Twins {
    open: Vec<(Descriptor, File)>,
    dir: Dir,
}

impl Twins {
    fn step(&mut self, op: &Op) {
        let (root, dir) = (&self.open[0].0, &self.dir);
        let pick = |fd: &usize| &self.open[fd % self.open.len()];
        let file = |fd: &usize| Some(pick(fd)).filter(|(ours, _)| ours.kind == Kind::File);
        match op {
            Op::Open(fd, path, how) => {
                let (ours, theirs) = (pick(fd).0.open(path, *how), open(&pick(fd).1, path, *how));
                match (ours, theirs) {
                    (Ok(ours), Ok(theirs)) => self.open.push((ours, theirs)),
                    (ours, theirs) => same(ours.map(drop), theirs.map(drop)),
                }
            }
            Op::Close(fd) if (1..self.open.len()).contains(fd) => drop(self.open.remove(*fd)),
            Op::Read(fd, offset) if let Some((ours, theirs)) = file(fd) => {
                let mut bytes = [0; 8];
                let theirs = theirs.read_at(&mut bytes, *offset).map(|count| bytes[..count].to_vec());
                same(ours.read(*offset, 8), theirs);
            }
            Op::Write(fd, at, text) if let Some((ours, theirs)) = file(fd) => {
                let theirs = theirs.write_at(text.as_bytes(), at.unwrap_or(theirs.metadata().unwrap().len()));
                same(ours.write(at.map_or(Position::End, Position::At), text.as_bytes()), theirs.map(drop));
            }
            Op::SetSize(fd, size) if let Some((ours, theirs)) = file(fd) => {
                same(ours.set_size(*size), theirs.set_len(*size));
            }
            Op::Inspect(fd) => inspect(pick(fd)),
            Op::Stat(path, follow) => {
                let flags = if *follow { OFlags::PATH } else { OFlags::PATH | OFlags::NOFOLLOW };
                let theirs = beneath(&self.open[0].1, path, flags).map(|file| facts(&file));
                same(root.stat_at(path, *follow).map(our_facts), theirs);
            }
            Op::ReadLink(path) => same(root.read_link(path).map(PathBuf::from), dir.read_link(path)),
            Op::CreateDir(path) => same(root.create_dir(path), dir.create_dir(path)),
            Op::RemoveDir(path) => same(root.remove_dir(path), dir.remove_dir(path)),
            Op::Unlink(path) => same(root.unlink(path), dir.remove_file(path)),
            // cap-std leaves a trailing slash to no check of its own; `semantics` covers it.
            Op::Rename(from, to) if !from.ends_with('/') && !to.ends_with('/') => {
                same(root.rename(from, root, to), dir.rename(from, dir, to));
            }
            Op::HardLink(from, to) => same(root.hard_link(from, root, to), dir.hard_link(from, dir, to)),
            Op::Symlink(target, path) => match root.symlink(target, path) {
                // The view alone refuses a link that climbs out.
                Err(Fault::Errno(Errno::PERM)) if target.starts_with("..") => {}
                ours => same(ours, dir.symlink(target, path)),
            },
            _ => {}
        }
    }
}

#[track_caller]
fn same<T: PartialEq + Debug>(ours: Result<T, Fault>, theirs: io::Result<T>) {
    // cap-std's refusal of an escape has no number.
    let theirs = theirs.map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::PERM));
    assert_eq!(ours.map_err(|fault| errno::<()>(Err(fault))), theirs);
}

fn beneath(dir: &File, path: &str, flags: OFlags) -> io::Result<File> {
    let mode = Mode::from(if flags.contains(OFlags::CREATE) { 0o666 } else { 0 });
    if !dir.metadata()?.is_dir() {
        return Err(Errno::NOTDIR.into());
    }
    match openat2(dir, path, flags, mode, ResolveFlags::BENEATH) {
        // A rename anywhere on the machine can disturb the check of a `..`.
        Err(Errno::AGAIN) => beneath(dir, path, flags),
        Err(Errno::XDEV) => Err(Errno::PERM.into()),
        opened => Ok(opened?.into()),
    }
}

/// Opens as WASI does.
fn open(dir: &File, path: &str, how: Open) -> io::Result<File> {
    if dir.metadata()?.is_dir() && how.directory && (how.create || how.exclusive || how.truncate) {
        return Err(Errno::INVAL.into());
    }
    let mut flags = match (how.read || !how.write, how.writes()) {
        (true, true) => OFlags::RDWR,
        (false, _) => OFlags::WRONLY,
        (true, false) => OFlags::RDONLY,
    };
    flags.set(OFlags::CREATE, how.create);
    flags.set(OFlags::EXCL, how.create && how.exclusive);
    flags.set(OFlags::TRUNC, how.truncate);
    flags.set(OFlags::NOFOLLOW, !how.follow);
    let file = beneath(dir, path, flags)?;
    if how.directory && !file.metadata()?.is_dir() { Err(Errno::NOTDIR.into()) } else { Ok(file) }
}

/// Whether it is a link, and but for a directory, its size and number of names.
type Facts = (bool, Option<(u64, u64)>);

fn facts(file: &File) -> Facts {
    let metadata = file.metadata().unwrap();
    (metadata.is_symlink(), (!metadata.is_dir()).then(|| (metadata.len(), metadata.nlink())))
}

fn our_facts(stat: Stat) -> Facts {
    (stat.kind == Kind::Link, (stat.kind != Kind::Dir).then_some((stat.size, stat.links)))
}

fn inspect((ours, theirs): &(Descriptor, File)) {
    assert_eq!(our_facts(ours.stat()), facts(theirs));
    if ours.kind == Kind::Dir {
        let entries = rustix::fs::Dir::read_from(theirs).into_iter().flatten().flatten();
        let mut listed: Vec<_> =
            entries.map(|entry| entry.file_name().to_str().unwrap().to_owned()).collect();
        listed.retain(|name| !name.starts_with('.'));
        listed.sort();
        assert_eq!(names(ours), listed);
    }
}

fn has_escaping_link(site: &Site) -> bool {
    let root = File::open(&site.real).unwrap();
    let escapes = |path: &String| {
        beneath(&root, path, OFlags::PATH).is_err_and(|e| e.kind() == io::ErrorKind::PermissionDenied)
    };
    site.snapshot().keys().any(escapes)
}

fn check(ops: &[Op], stop_after: usize) {
    let (site, model) = (Site::new(START), Site::new(START));
    let (before, (view, root)) = (site.snapshot(), site.view());
    let dir = Dir::open_ambient_dir(&model.real, cap_std::ambient_authority()).unwrap();
    let mut twins = Twins { open: vec![(root, File::open(&model.real).unwrap())], dir };
    ops.iter().for_each(|op| twins.step(op));
    assert_eq!(site.snapshot(), before);

    let (after, touched) = (model.snapshot(), view.touched());
    for path in before.keys().chain(after.keys()).filter(|path| before.get(*path) != after.get(*path)) {
        assert!(touched.iter().any(|top| site.real.join(path).starts_with(top)), "{path} is not reserved");
    }
    let staged = view.stage(Uuid::new_v4());
    if let Err(Error::LinkEscapes { .. }) = staged {
        assert!(has_escaping_link(&model));
        return assert_eq!(site.snapshot(), before);
    }
    view.verify().unwrap();
    if let Some(publication) = staged.unwrap() {
        let left = Cell::new(stop_after);
        let crash = || left.get().checked_sub(1).map(|rest| left.set(rest)).ok_or(io::Error::other("killed"));
        assert_eq!(publication.apply_stepwise(&crash).or_else(|_| publication.apply()).unwrap(), []);
    }
    assert_eq!(site.snapshot(), after);
    assert!(!has_escaping_link(&site));
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_view_behaves_like_a_real_directory(ops in prop::collection::vec(op(), 1..100), stop_after in 0..30usize) {
        check(&ops, stop_after);
    }
}
