use super::*;

fn limited(site: &Site) -> Descriptor {
    site.view_with(Options { max_bytes: 10, max_files: 2, ..site.options() }).1
}

#[track_caller]
fn quota(result: Result<(), Fault>) -> Quota {
    match result {
        Err(Fault::Fatal(Error::Quota(quota))) => quota,
        other => panic!("no quota was hit: {other:?}"),
    }
}

#[test]
fn every_way_to_use_space_is_metered() {
    let site = Site::new(&[("large", "eleven long")]);
    let steps: [Step; 7] = [
        |root| root.open("new", WRITE)?.write(Position::End, &[0; 11]),
        |root| root.open("new", WRITE)?.write(Position::At(10), b"x"),
        |root| root.open("new", WRITE)?.write(Position::At(u64::MAX), b"x"),
        |root| root.open("new", WRITE)?.set_size(11),
        |root| root.open("large", WRITE).map(drop),
        |root| root.hard_link("large", root, "twin"),
        |root| root.symlink("eleven-long", "link"),
    ];
    assert_eq!(steps.map(|step| quota(step(&limited(&site)))), [Quota::Bytes(10); 7]);
}

#[test]
fn every_kind_of_name_is_counted() {
    let site = Site::new(&[("real", "")]);
    let steps: [Step; 5] = [
        |root| root.open("new", WRITE).map(drop),
        |root| root.open("real", WRITE).map(drop),
        |root| root.create_dir("new"),
        |root| root.symlink("one", "new"),
        |root| root.hard_link("one", root, "new"),
    ];
    for step in steps {
        let root = limited(&site);
        write(&root, "one", "");
        root.create_dir("two").unwrap();
        assert_eq!(quota(step(&root)), Quota::Files(2));
    }
}

#[test]
fn space_comes_back_when_the_last_holder_lets_go() {
    let site = Site::new(&[("large", "eleven long")]);
    let root = limited(&site);
    for _ in 0..5 {
        write(&root, "temp", "0123456789");
        write(&root, "temp", "0123456789");
        root.unlink("temp").unwrap();
    }
    write(&root, "large", "0123456789");
    let held = root.open("large", READ).unwrap();
    root.unlink("large").unwrap();
    let next = root.open("next", WRITE).unwrap();
    assert_eq!(quota(next.set_size(1)), Quota::Bytes(10));
    drop(held);
    next.set_size(10).unwrap();
}

#[test]
fn listings_held_open_are_bounded() {
    let site = Site::new(&[]);
    let (_, root) = site.view();
    (0..1024).for_each(|index| root.create_dir(&index.to_string()).unwrap());
    let mut held: Vec<_> = (0..1024).map(|_| root.list().unwrap()).collect();
    assert_eq!(quota(root.list().map(drop)), Quota::Paths(1 << 20));
    held.pop();
    assert_eq!(root.list().unwrap().count(), 1024);
}
