//! Between the types of WASI and those of the view.

use std::io;
use std::time::Duration;

use wasmtime_wasi::p2::bindings::clocks::wall_clock::Datetime;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    DescriptorFlags, DescriptorStat, DescriptorType, ErrorCode, MetadataHashValue, NewTimestamp, OpenFlags,
    PathFlags,
};
use wasmtime_wasi::p2::{FsError, StreamError};

use crate::files::{Descriptor, Fault, Kind, Open, Stat, Times};

/// The error that the guest is told, or the trap.
fn code(fault: Fault) -> wasmtime::Result<ErrorCode> {
    match fault {
        Fault::Errno(errno) => Ok(match io::Error::from(errno) {
            error if error.kind() == io::ErrorKind::CrossesDevices => ErrorCode::CrossDevice,
            error if error.kind() == io::ErrorKind::ReadOnlyFilesystem => ErrorCode::ReadOnly,
            error => error.into(),
        }),
        Fault::Hidden => Ok(ErrorCode::NoEntry),
        Fault::Fatal(error) => Err(error.into()),
        Fault::Slow => Err(fault.into()),
    }
}

pub fn fs_error(fault: Fault) -> FsError {
    code(fault).map_or_else(FsError::trap, FsError::from)
}

pub fn stream_error(fault: Fault) -> StreamError {
    code(fault).map_or_else(StreamError::Trap, |code| StreamError::LastOperationFailed(code.into()))
}

pub fn follows(flags: PathFlags) -> bool {
    flags.contains(PathFlags::SYMLINK_FOLLOW)
}

pub fn open(path: PathFlags, open: OpenFlags, flags: DescriptorFlags) -> Result<Open, ErrorCode> {
    let synced = DescriptorFlags::FILE_INTEGRITY_SYNC
        | DescriptorFlags::DATA_INTEGRITY_SYNC
        | DescriptorFlags::REQUESTED_WRITE_SYNC;
    if flags.intersects(synced) {
        return Err(ErrorCode::Unsupported);
    }
    Ok(Open {
        read: flags.contains(DescriptorFlags::READ),
        write: flags.contains(DescriptorFlags::WRITE),
        create: open.contains(OpenFlags::CREATE),
        exclusive: open.contains(OpenFlags::EXCLUSIVE),
        truncate: open.contains(OpenFlags::TRUNCATE),
        directory: open.contains(OpenFlags::DIRECTORY),
        follow: follows(path),
    })
}

pub fn flags(descriptor: &Descriptor) -> DescriptorFlags {
    let write =
        if descriptor.kind == Kind::Dir { DescriptorFlags::MUTATE_DIRECTORY } else { DescriptorFlags::WRITE };
    let flag = |set, flag| if set { flag } else { DescriptorFlags::empty() };
    flag(descriptor.reads, DescriptorFlags::READ) | flag(descriptor.writes, write)
}

pub fn kind(kind: Kind) -> DescriptorType {
    match kind {
        Kind::File => DescriptorType::RegularFile,
        Kind::Dir => DescriptorType::Directory,
        Kind::Link => DescriptorType::SymbolicLink,
        Kind::Special => DescriptorType::Unknown,
    }
}

pub fn stat(stat: Stat) -> DescriptorStat {
    let datetime =
        |time: Duration| Some(Datetime { seconds: time.as_secs(), nanoseconds: time.subsec_nanos() });
    DescriptorStat {
        type_: kind(stat.kind),
        link_count: stat.links,
        size: stat.size,
        data_access_timestamp: datetime(stat.accessed),
        data_modification_timestamp: datetime(stat.modified),
        status_change_timestamp: datetime(stat.changed),
    }
}

pub fn hash(stat: Stat) -> MetadataHashValue {
    MetadataHashValue { lower: stat.id as u64, upper: (stat.id >> 64) as u64 }
}

pub fn times(of: &Descriptor, accessed: NewTimestamp, modified: NewTimestamp) -> Result<Times, ErrorCode> {
    let time = |time| match time {
        NewTimestamp::NoChange => Ok(None),
        NewTimestamp::Now => Ok(Some(of.now())),
        NewTimestamp::Timestamp(Datetime { seconds, nanoseconds }) => {
            let time = Duration::from_secs(seconds).checked_add(Duration::from_nanos(nanoseconds.into()));
            time.filter(|time| i64::try_from(time.as_secs()).is_ok()).map(Some).ok_or(ErrorCode::Overflow)
        }
    };
    Ok(Times { accessed: time(accessed)?, modified: time(modified)? })
}
