//! What the comparison with a real directory leaves out.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::time::Duration;

use super::*;

#[test]
fn modes_and_chosen_times_are_published() {
    let site = Site::new(&[("script", "old"), ("dated", "same")]);
    fs::set_permissions(site.real.join("script"), fs::Permissions::from_mode(0o4750)).unwrap();
    let (view, root) = site.view();
    let modified = Some(Duration::new(1_000_000, 5));
    for path in ["script", "dated"] {
        root.set_times_at(path, true, Times { modified, accessed: None }).unwrap();
        assert_eq!(Some(root.stat_at(path, true).unwrap().modified), modified);
    }
    write(&root, "script", "new");
    publish(&view);
    let [script, dated] = ["script", "dated"].map(|path| site.real.join(path).metadata().unwrap());
    assert_eq!((script.mode() & 0o7777, dated.mtime(), dated.mtime_nsec()), (0o750, 1_000_000, 5));
    assert!(script.mtime() > 1_000_000);
    assert_eq!(site.snapshot(), tree(&[("script", "new"), ("dated", "same")]));
}

#[test]
fn a_retry_sees_the_same_metadata() {
    let site = Site::new(&[("b", "b"), ("dir/a", "a")]);
    let attempt = || {
        let (_, root) =
            site.view_with(Options { clock: Box::new(|| Duration::from_secs(9)), ..site.options() });
        let id = root.stat_at("b", true).unwrap().id;
        read(&root, "dir/a");
        append(&root, "b", "+");
        root.rename("b", &root, "z").unwrap();
        write(&root, "c", "c");
        assert_eq!(root.stat_at("z", true).unwrap().id, id);
        assert_eq!(names(&root), ["c", "dir", "z"]);
        ["c", "dir", "dir/a", "z"].map(|path| root.stat_at(path, true).unwrap())
    };
    let first = attempt();
    assert_eq!(first, attempt());
    assert_eq!(std::collections::BTreeSet::from(first.map(|stat| stat.id)).len(), 4);
}

#[test]
fn changes_and_outputs_go_by_guest_path() {
    let site = Site::new(&[("edit", "1"), ("gone", "123"), ("old/file", "")]);
    let (view, root) = site.view();
    append(&root, "edit", "2");
    root.unlink("gone").unwrap();
    root.rename("old", &root, "moved").unwrap();
    write(&root, "moved/new", "x");
    let changes: Vec<_> = view.changes().unwrap().into_iter().map(|c| (c.path, c.kind, c.size)).collect();
    let expected = [
        ("/data/edit".into(), ChangeKind::Modified, Some(2)),
        ("/data/gone".into(), ChangeKind::Deleted, Some(3)),
        ("/data/moved".into(), ChangeKind::Renamed { from: "/data/old".into() }, None),
        ("/data/moved/new".into(), ChangeKind::Created, Some(1)),
    ];
    assert_eq!(changes, expected);
    assert_eq!(view.touched(), ["edit", "gone", "moved", "old"].map(|path| site.real.join(path)));
    let outputs = ["/data", "/data/moved/file", "/data/gone", "/data/old/file", "/database"];
    assert_eq!(outputs.map(|path| view.exists(path).unwrap()), [true, true, false, false, false]);
}

#[test]
fn a_trailing_slash_renames_only_a_directory() {
    let site = Site::new(&[("dir", "/"), ("file", ""), ("link", "-> dir")]);
    let (_, root) = site.view();
    for (from, to) in [("file/", "x"), ("file", "x/"), ("link/", "x")] {
        assert_eq!(errno(root.rename(from, &root, to)), Errno::NOTDIR);
    }
    root.rename("dir/", &root, "x//").unwrap();
    assert_eq!(names(&root), ["file", "link", "x"]);
}

#[test]
fn what_takes_long_is_refused_in_a_hurry() {
    let site = Site::new(&[("large", &"x".repeat(MAX_TRANSFER + 1))]);
    let (_, root) = site.view();
    assert!(matches!(root.hurried().open("large", WRITE), Err(Fault::Slow)));
    assert!(matches!(root.hurried().list(), Err(Fault::Slow)));
    let file = root.open("large", WRITE).unwrap();
    assert_eq!(file.hurried().read(0, usize::MAX).unwrap().len(), MAX_TRANSFER);
}

#[test]
fn many_files_stay_open_and_are_published() {
    let site = Site::new(&[]);
    let (view, root) = site.view();
    let files: Vec<_> = (0..100).map(|index| root.open(&index.to_string(), WRITE).unwrap()).collect();
    for (index, file) in files.iter().enumerate() {
        file.write(Position::End, index.to_string().as_bytes()).unwrap();
    }
    publish(&view);
    assert_eq!(site.snapshot(), (0..100).map(|index| (index.to_string(), index.to_string())).collect());
}

#[test]
fn a_path_too_long_to_publish_fails_before_the_commit() {
    let site = Site::new(&[]);
    let (view, mut dir) = site.view();
    let name = "n".repeat(255);
    for _ in 0..17 {
        dir.create_dir(&name).unwrap();
        dir = dir.open(&name, READ).unwrap();
    }
    assert!(matches!(view.stage(Uuid::nil()), Err(Error::PathTooLong)));
    assert_eq!(site.snapshot(), tree(&[]));
}

#[test]
fn permissions_bind_the_guest_as_they_bind_the_host() {
    let site = Site::new(&[("frozen", ""), ("locked", "/")]);
    for path in ["frozen", "locked"] {
        fs::set_permissions(site.real.join(path), fs::Permissions::from_mode(0o555)).unwrap();
    }
    let (_, root) = site.view();
    for path in ["frozen", "locked/new"] {
        assert_eq!(root.open(path, WRITE).is_ok(), fs::write(site.real.join(path), "").is_ok(), "{path}");
    }
}
