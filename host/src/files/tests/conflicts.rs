use super::stamp::{SMALL, Stamp};
use super::*;

#[test]
fn the_second_of_two_appends_loses_and_restarts() {
    let site = Site::new(&[("log", "0")]);
    let ((first, one), (second, other)) = (site.view(), site.view());
    append(&one, "log", "1");
    append(&other, "log", "2");
    assert_eq!(first.touched(), second.touched());
    publish(&first);
    assert_eq!(conflict(second.verify()), Conflict { path: site.real.join("log"), was_read: false });
    let (again, root) = site.view();
    append(&root, "log", "2");
    publish(&again);
    assert_eq!(site.snapshot(), tree(&[("log", "012")]));
}

#[test]
fn different_files_of_one_directory_do_not_conflict() {
    let site = Site::new(&[("out", "/")]);
    let ((first, one), (second, other)) = (site.view(), site.view());
    write(&one, "out/a", "a");
    write(&other, "out/b", "b");
    assert_eq!(second.touched(), [site.real.join("out/b")]);
    publish(&first);
    publish(&second);
    assert_eq!(site.snapshot(), tree(&[("out", "/"), ("out/a", "a"), ("out/b", "b")]));
}

#[test]
fn two_steps_that_make_one_directory_conflict_on_it() {
    let site = Site::new(&[]);
    let views = ["out/a", "out/b"].map(|path| {
        let (view, root) = site.view();
        root.create_dir("out").unwrap();
        write(&root, path, "");
        assert_eq!(view.touched(), [site.real.join("out")]);
        view
    });
    publish(&views[0]);
    assert_eq!(conflict(views[1].verify()), Conflict { path: site.real.join("out"), was_read: false });
}

#[test]
fn each_kind_of_change_meanwhile_is_a_conflict() {
    type Case = (&'static str, fn(&Descriptor), fn(&Site));
    let cases: [Case; 5] = [
        ("new", |root| write(root, "new", "step"), |site| site.put("new", "own")),
        ("dir/file", |root| root.unlink("dir/file").unwrap(), |site| site.put("dir/file", "own")),
        (
            "dir/file",
            |root| append(root, "dir/file", "+"),
            |site| fs::remove_file(site.real.join("dir/file")).unwrap(),
        ),
        ("empty", |root| root.remove_dir("empty").unwrap(), |site| site.put("empty/added", "")),
        (
            "empty/new",
            |root| write(root, "empty/new", ""),
            |site| fs::remove_dir(site.real.join("empty")).unwrap(),
        ),
    ];
    for (path, step, person) in cases {
        let site = Site::new(&[("dir/file", "old"), ("empty", "/")]);
        let (view, root) = site.view();
        step(&root);
        view.verify().unwrap();
        person(&site);
        assert_eq!(
            conflict(std::thread::spawn(move || view.verify()).join().unwrap()).path,
            site.real.join(path)
        );
    }
}

#[test]
fn what_was_read_is_told_apart() {
    let site = Site::new(&[("blind", "old"), ("count", "1"), ("input", "in")]);
    let (view, root) = site.view();
    write(&root, "blind", "new");
    assert_eq!([read(&root, "blind"), read(&root, "count"), read(&root, "input")], ["new", "1", "in"]);
    write(&root, "count", "2");
    site.put("blind", "own");
    site.put("count", "7");
    assert_eq!(conflict(view.verify()), Conflict { path: site.real.join("count"), was_read: true });
    let stored: Vec<Seen> =
        serde_json::from_str(&serde_json::to_string(&view.read_paths()).unwrap()).unwrap();
    let current: Vec<_> = stored.into_iter().map(|seen| (seen.is_current().unwrap(), seen.path)).collect();
    assert_eq!(current, [(false, site.real.join("count")), (true, site.real.join("input"))]);
}

#[test]
fn an_edit_that_leaves_the_times_alone_is_seen() {
    let site = Site::new(&[("file", "aaa")]);
    let (dir, file) = (real::RealDir::open(&site.real).unwrap(), Path::new("file"));
    let digest = dir.find(file).unwrap().stamp.hash(&dir, file).ok();
    let within_one_tick = || Stamp { digest, ..dir.find(file).unwrap().stamp };
    assert!(within_one_tick().matches(&dir, file).unwrap());
    site.put("file", "bbb");
    assert!(!within_one_tick().matches(&dir, file).unwrap());
}

#[test]
fn a_fresh_file_is_hashed_or_waited_for() {
    for size in [1, SMALL + 1] {
        let site = Site::new(&[("file", &"x".repeat(size as usize))]);
        let (view, root) = site.view();
        read(&root, "file");
        let stamp = view.read_paths()[0].stamp;
        assert!(stamp.digest.is_some() || stamp.fresh_for().is_none());
    }
}
