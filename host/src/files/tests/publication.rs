use std::cell::{Cell, RefCell};
use std::io;
use std::os::unix::fs::MetadataExt;

use super::*;

const BEFORE: &[(&str, &str)] = &[
    ("log", "1"),
    ("gone/file", "gone"),
    ("old/inner", "inner"),
    ("left", "L"),
    ("right", "R"),
    ("source", "S"),
    ("victim", "V"),
];

const AFTER: &[(&str, &str)] = &[
    ("log", "12"),
    ("old", "now a file"),
    ("new", "/"),
    ("new/link", "-> ../log"),
    ("new/moved", "/"),
    ("new/moved/inner", "inner+"),
    ("left", "R"),
    ("right", "L"),
    ("victim", "S"),
];

/// A committed publication with every kind of item.
fn committed() -> (Site, Publication) {
    let site = Site::new(BEFORE);
    let (view, root) = site.view();
    append(&root, "log", "2");
    root.unlink("gone/file").unwrap();
    root.remove_dir("gone").unwrap();
    root.create_dir("new").unwrap();
    root.symlink("../log", "new/link").unwrap();
    for (from, to) in
        [("old", "new/moved"), ("left", "x"), ("right", "left"), ("x", "right"), ("source", "victim")]
    {
        root.rename(from, &root, to).unwrap();
    }
    append(&root, "new/moved/inner", "+");
    write(&root, "old", "now a file");
    let publication = commit(&view);
    (site, publication)
}

fn count_operations() -> usize {
    let (count, (_site, publication)) = (Cell::new(0), committed());
    apply_with(&publication, usize::MAX, || Ok(()), &count).unwrap();
    assert!(count.get() > 20);
    count.get()
}

/// Applies, with `event` happening after `stop` operations.
fn apply_with(
    publication: &Publication,
    stop: usize,
    event: impl Fn() -> io::Result<()>,
    count: &Cell<usize>,
) -> Result<Vec<Kept>, Error> {
    publication.apply_stepwise(&|| if count.replace(count.get() + 1) == stop { event() } else { Ok(()) })
}

fn kill_after(publication: &Publication, stop: usize) {
    apply_with(publication, stop, || Err(io::Error::other("killed")), &Cell::new(0)).unwrap_err();
}

#[test]
fn recovery_finishes_a_publication_stopped_anywhere() {
    for stop in 0..count_operations() {
        let (site, publication) = committed();
        kill_after(&publication, stop);
        assert!(["1", "12"].contains(&&*site.snapshot()["log"]), "a replaced file is never absent");
        assert_eq!(publication.apply().unwrap(), []);
        assert_eq!(site.snapshot(), tree(AFTER), "stopped after {stop}");
    }
}

#[test]
fn a_publisher_that_thaws_late_changes_nothing() {
    for stop in 0..count_operations() {
        let ((site, publication), later) = (committed(), RefCell::default());
        let meanwhile = || {
            publication.apply().unwrap();
            assert_eq!(site.snapshot(), tree(AFTER));
            fs::remove_file(site.real.join("old"))?;
            fs::remove_file(site.real.join("new/link"))?;
            BEFORE.iter().for_each(|(path, _)| site.put(path, "later"));
            later.replace(site.snapshot());
            Ok(())
        };
        assert_eq!(apply_with(&publication, stop, meanwhile, &Cell::new(0)).unwrap(), []);
        assert_eq!(publication.apply().unwrap(), []);
        assert_eq!(site.snapshot(), later.take(), "frozen after {stop}");
    }
}

#[test]
fn a_publisher_that_thaws_during_recovery_undoes_nothing() {
    let operations = count_operations();
    for (stop, progress) in (0..operations).flat_map(|stop| [1, 2, 3, 9].map(|progress| (stop, progress))) {
        let (site, publication) = committed();
        let recover_a_little = || {
            let _ = apply_with(&publication, progress, || Err(io::Error::other("killed")), &Cell::new(0));
            Ok(())
        };
        assert_eq!(apply_with(&publication, stop, recover_a_little, &Cell::new(0)).unwrap(), []);
        assert_eq!(site.snapshot(), tree(AFTER), "frozen after {stop}, overtaken by {progress}");
    }
}

#[test]
fn publishers_can_run_at_once() {
    for _ in 0..20 {
        let (site, publication) = committed();
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    assert_eq!(publication.apply().unwrap(), []);
                    assert_eq!(site.snapshot(), tree(AFTER));
                });
            }
        });
    }
}

#[test]
fn a_persons_change_at_any_moment_survives() {
    let in_place = |site: &Site, path: &str| fs::write(site.real.join(path), "!");
    let by_rename = |site: &Site, path: &str| {
        fs::write(site.outside.join("draft"), "!")?;
        fs::rename(site.outside.join("draft"), site.real.join(path))
    };
    let (paths, edits) = (["log", "gone/file", "gone/added", "victim", "new"], [in_place, by_rename]);
    for stop in 0..count_operations() {
        for (path, edit) in paths.into_iter().flat_map(|path| edits.map(|edit| (path, edit))) {
            let ((site, publication), edited) = (committed(), Cell::new(false));
            let person = || {
                edited.set(edit(&site, path).is_ok());
                Ok(())
            };
            let kept = apply_with(&publication, stop, person, &Cell::new(0)).unwrap();
            let holders: Vec<_> = site.snapshot().into_iter().filter(|(_, content)| content == "!").collect();
            assert_eq!(holders.len(), usize::from(edited.get()), "{path} after {stop}");
            for (holder, _) in holders.iter().filter(|(holder, _)| holder != path) {
                assert!(kept.iter().any(|kept| site.real.join(holder).starts_with(&kept.kept_as)));
            }
            assert_eq!(publication.apply().unwrap(), kept);
        }
    }
}

#[test]
fn a_persons_version_is_kept_beside_the_steps() {
    let site = Site::new(&[("dir/notes", "old")]);
    let (view, root) = site.view();
    write(&root, "dir/notes", "step");
    let publication = commit(&view);
    site.put("dir/notes", "own");
    let kept_as = format!("dir/notes.conflict-{}-0", &publication.attempt.to_string()[..8]);
    let kept =
        Kept { path: site.real.join("dir/notes"), kept_as: site.real.join(&kept_as), whose: Whose::Theirs };
    assert_eq!(publication.apply().unwrap(), [kept]);
    assert_eq!(site.snapshot(), tree(&[("dir", "/"), ("dir/notes", "step"), (&kept_as, "own")]));
}

#[test]
fn the_publisher_follows_no_link_put_in_its_way() {
    let site = Site::new(&[("dir/a", "a"), ("../elsewhere/a", "safe")]);
    let (view, root) = site.view();
    root.unlink("dir/a").unwrap();
    write(&root, "dir/b", "step");
    let publication = commit(&view);
    fs::remove_dir_all(site.real.join("dir")).unwrap();
    site.put("dir", "-> ../elsewhere");
    let [kept] = &publication.apply().unwrap()[..] else { panic!("one version is set aside") };
    assert_eq!((kept.whose, kept.kept_as.parent()), (Whose::Step, Some(&*site.real)));
    assert_eq!(fs::read_to_string(&kept.kept_as).unwrap(), "step");
    assert_eq!(snapshot(&site.outside.join("elsewhere")), tree(&[("a", "safe")]));
}

#[test]
fn an_attempt_that_does_not_commit_leaves_nothing() {
    let site = Site::new(&[("file", "old")]);
    let ((view, root), attempt) = (site.view(), Uuid::new_v4());
    write(&root, "file", "new");
    let dirs = view.stage_dirs(attempt);
    view.stage(attempt).unwrap().unwrap();
    assert!(dirs[0].is_dir());
    discard(&dirs).unwrap();
    discard(&dirs).unwrap();
    discard(std::slice::from_ref(&site.real)).unwrap_err();
    drop((view, root));
    assert_eq!(site.snapshot(), tree(&[("file", "old")]));
    assert_eq!(snapshot(&site.home), tree(&[("scratch", "/")]));
}

#[test]
fn nothing_is_published_when_nothing_differs() {
    let site = Site::new(&[("file", "old")]);
    let (view, root) = site.view();
    assert_eq!((read(&root, "file"), snapshot(&site.home)), ("old".into(), tree(&[])));
    root.open("file", WRITE).unwrap();
    write(&root, "lock", "");
    root.unlink("lock").unwrap();
    root.rename("file", &root, "other").unwrap();
    root.rename("other", &root, "file").unwrap();
    assert_eq!((view.touched(), view.stage_dirs(Uuid::nil())), (vec![], vec![]));
    assert!(view.stage(Uuid::nil()).unwrap().is_none());
}

#[test]
fn content_reaches_another_file_system() {
    let (site, memory) = (Site::new(&[]), TempDir::new_in("/dev/shm").unwrap());
    let (view, root) = site.view_with(Options { scratch: memory.path().join("scratch"), ..site.options() });
    write(&root, "file", "content");
    root.hard_link("file", &root, "twin").unwrap();
    publish(&view);
    assert_eq!(site.snapshot(), tree(&[("file", "content"), ("twin", "content")]));
    assert_eq!(site.real.join("twin").metadata().unwrap().nlink(), 2);
}
