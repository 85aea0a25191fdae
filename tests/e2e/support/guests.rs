//! Builds the guests, and registers them in a home that every test copies.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use sha2::{Digest, Sha256};

pub const BINARY: &str = env!("CARGO_BIN_EXE_stepwell");
const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");

const REGISTERED: [&str; 3] = ["probe", "typed", "noop"];

/// The workspace.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Runs `cargo build`, and gives the directory `outputs` under the target directory.
fn build(arguments: &str, outputs: &str) -> PathBuf {
    let target = Path::new(SCRATCH).parent().unwrap();
    let output = Command::new(env!("CARGO"))
        .current_dir(root())
        .args(["build", "--locked", "--target-dir"])
        .arg(target)
        .args(arguments.split(' '))
        .output()
        .unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "cannot build the guests; has scripts/setup run?\n{log}");
    target.join(outputs)
}

/// A test guest or an example, by its package's name.
pub fn component(name: &str) -> String {
    static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
        let packages = "-p probe -p typed -p noop -p orders -p payments -p receipt";
        build(&format!("--profile guest --target wasm32-wasip2 {packages}"), "wasm32-wasip2/guest")
    });
    format!("{}/{name}.wasm", BUILT.display())
}

pub fn preview1() -> String {
    static BUILT: LazyLock<PathBuf> =
        LazyLock::new(|| build("--profile guest --target wasm32-wasip1 -p legacy", "wasm32-wasip1/guest"));
    format!("{}/legacy.wasm", BUILT.display())
}

pub fn shop_service() -> PathBuf {
    build("-p shop-service", "debug/shop-service")
}

pub fn example(name: &str) -> PathBuf {
    // With the tests' profile and features, nothing is built twice.
    build(&format!("--profile test --example {name}"), &format!("debug/examples/{name}"))
}

/// Fills `home` with the registered guests.
pub fn install(home: &Path) {
    static TEMPLATE: LazyLock<PathBuf> = LazyLock::new(template);
    assert!(Command::new("cp").arg("-Rp").arg(&*TEMPLATE).arg(home).status().unwrap().success());
}

/// The template outlives the process, for runners that start one process a test. It is made anew
/// whenever the binary or a guest has changed.
fn template() -> PathBuf {
    let (home, stamp) = (Path::new(SCRATCH).join("template"), Path::new(SCRATCH).join("template.stamp"));
    let mut hash = Sha256::new();
    hash.update(format!("{:?}", fs::metadata(BINARY).unwrap().modified().unwrap()));
    for name in REGISTERED {
        hash.update(fs::read(component(name)).unwrap());
    }
    let wanted = hex::encode(hash.finalize());

    let lock = File::create(Path::new(SCRATCH).join("template.lock")).unwrap();
    lock.lock().unwrap();
    if fs::read_to_string(&stamp).is_ok_and(|found| found == wanted) {
        return home;
    }
    fs::write(&stamp, "").unwrap();
    if home.exists() {
        fs::remove_dir_all(&home).unwrap();
    }
    for name in REGISTERED {
        let mut add = Command::new(BINARY);
        add.env("STEPWELL_HOME", &home).args(["module", "add", &component(name), "--name", name]);
        super::Process::spawn(add).exits(0);
    }
    fs::write(&stamp, wanted).unwrap();
    home
}
