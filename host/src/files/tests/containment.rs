use rustix::fs::{CWD, FileType, Mode, mknodat};

use super::*;

#[test]
fn no_path_leads_out() {
    let site =
        Site::new(&[("../secret", "secret"), ("dir", "/"), ("up", "-> .."), ("chain", "-> up/secret")]);
    site.put("absolute", &format!("-> {}", site.outside.join("secret").display()));
    let (view, root) = site.view();
    for path in ["../secret", "dir/../../secret", "up/secret", "chain", "absolute", "/secret"] {
        assert_eq!([READ, WRITE].map(|how| errno(root.open(path, how))), [Errno::PERM; 2], "{path}");
        assert!(!view.exists(&format!("/data/{path}")).unwrap());
    }
    assert_eq!(errno(root.rename("up/secret", &root, "mine")), Errno::PERM);
    assert_eq!(errno(root.hard_link("../secret", &root, "mine")), Errno::PERM);
    assert_eq!(errno(root.read_link("absolute")), Errno::PERM);
    assert_eq!(errno(root.open("dir", READ).unwrap().open("..", READ)), Errno::PERM);
    for target in ["/", "../..", "../../secret", "later/../x"] {
        assert_eq!(errno(root.symlink(target, "dir/link")), Errno::PERM, "{target}");
    }
}

#[test]
fn no_published_link_leads_out() {
    let cases: [Step; 7] = [
        |root| root.symlink("out/secret", "link"),
        |root| root.symlink("out", "one").and(root.symlink("one", "two")),
        |root| root.symlink("../x", "a/link").and(root.rename("a/link", root, "link")),
        |root| root.rename("a/b/deep/link", root, "link"),
        |root| root.hard_link("a/b/deep/link", root, "link"),
        |root| root.rename("a/b", root, "b"),
        |root| root.rename("out", root, "moved"),
    ];
    for (index, step) in cases.into_iter().enumerate() {
        let site = Site::new(&[("out", "-> .."), ("a/b/deep/link", "-> ../../../x")]);
        let (before, (view, root)) = (site.snapshot(), site.view());
        step(&root).unwrap();
        assert!(matches!(view.stage(Uuid::nil()), Err(Error::LinkEscapes { .. })), "case {index}");
        assert_eq!(site.snapshot(), before);
    }
}

#[test]
fn a_write_never_goes_through_a_hard_link() {
    let site = Site::new(&[("../secret", "secret")]);
    fs::hard_link(site.outside.join("secret"), site.real.join("alias")).unwrap();
    let (view, root) = site.view();
    append(&root, "alias", "+");
    publish(&view);
    assert_eq!(site.snapshot(), tree(&[("alias", "secret+")]));
    assert_eq!(fs::read_to_string(site.outside.join("secret")).unwrap(), "secret");
}

#[test]
fn a_fifo_is_never_opened() {
    let site = Site::new(&[]);
    mknodat(CWD, site.real.join("pipe"), FileType::Fifo, Mode::RWXU, 0).unwrap();
    let (view, root) = site.view();
    assert_eq!(root.list().unwrap().collect::<Vec<_>>(), [("pipe".into(), Kind::Special)]);
    assert_eq!([READ, WRITE].map(|how| errno(root.open("pipe", how))), [Errno::PERM; 2]);
    root.unlink("pipe").unwrap();
    publish(&view);
    assert_eq!(site.snapshot(), tree(&[]));
}

#[test]
fn the_home_is_out_of_reach_but_its_workspace_works() {
    let site = Site::new(&[("user/home/key", "key"), ("user/home/work", "/"), ("via", "-> user"), ("x", "")]);
    let mounts =
        vec![mount(&site.real, "/data", true), mount(&site.real.join("user/home/work"), "/work", true)];
    let view =
        View::new(mounts, Options { hidden: vec![site.real.join("via/home")], ..site.options() }).unwrap();
    let [(root, _), (work, _)] = &view.preopens()[..] else { panic!("two mounts") };
    assert_eq!(names(&root.open("user", READ).unwrap()), [""; 0]);
    for path in ["user/home", "user/home/key", "via/home/key"] {
        assert_eq!([READ, WRITE].map(|how| errno(root.open(path, how))), [Errno::NOENT; 2]);
    }
    assert_eq!(errno(root.rename("x", root, "user/home")), Errno::NOENT);
    assert_eq!(errno(root.remove_dir("user")), Errno::NOTEMPTY);
    assert_eq!(errno(root.rename("user", root, "other")), Errno::PERM);
    assert_eq!(errno(root.rename("x", root, "via")), Errno::PERM);
    assert_eq!(errno(root.unlink("via")), Errno::PERM);
    assert_eq!(errno(work.open("../key", READ)), Errno::PERM);
    assert_eq!(errno(root.rename("x", work, "x")), Errno::XDEV);
    write(work, "result", "done");
    write(root, "user/note", "note");
    publish(&view);
    let published = site.snapshot();
    assert_eq!([&published["user/home/work/result"], &published["user/note"]], ["done", "note"]);
}

#[test]
fn the_home_cannot_be_granted_or_linked_to() {
    let site = Site::new(&[("home/key", "key")]);
    let options = || Options { hidden: vec![site.real.join("home")], ..site.options() };
    let granted = View::new(vec![mount(&site.real.join("home"), "/home", false)], options());
    assert!(matches!(granted, Err(Error::Mount { .. })));
    let (view, root) = site.view_with(options());
    root.symlink("home/key", "link").unwrap();
    assert!(matches!(view.stage(Uuid::nil()), Err(Error::LinkEscapes { .. })));
}

#[test]
fn staging_is_invisible() {
    let site = Site::new(&[]);
    let (view, root) = site.view();
    write(&root, "file", "");
    let staging = stage::staging_name(commit(&view).attempt);
    let (_, other) = site.view();
    assert_eq!(names(&other), [""; 0]);
    assert_eq!(errno(other.open(&staging, READ)), Errno::NOENT);
    assert_eq!(errno(other.create_dir(&stage::staging_name(Uuid::nil()))), Errno::NOENT);
}

#[test]
fn only_read_only_mounts_may_overlap() {
    let site = Site::new(&[("inner/file", "old")]);
    let view = |outer, inner| {
        let mounts = vec![mount(&site.real, "/a", outer), mount(&site.real.join("inner"), "/b", inner)];
        View::new(mounts, site.options())
    };
    assert!(matches!(
        [view(true, false), view(false, true)],
        [Err(Error::Overlap(..)), Err(Error::Overlap(..))]
    ));
    let root = view(false, false).unwrap().preopens().remove(1).0;
    let times = Times { modified: Some(Default::default()), accessed: None };
    let refusals = [
        errno(root.open("file", WRITE)),
        errno(root.open("file", Open { truncate: true, ..READ })),
        errno(root.open("file", READ).unwrap().set_times(times)),
        errno(root.create_dir("dir")),
        errno(root.symlink("file", "link")),
        errno(root.rename("file", &root, "other")),
        errno(root.unlink("file")),
    ];
    assert_eq!(refusals, [Errno::PERM; 7]);
    assert_eq!(read(&root, "file"), "old");
}
