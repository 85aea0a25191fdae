//! The methods of a descriptor and of a directory listing.

use wasmtime::component::Resource;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    Advice, DescriptorFlags, DescriptorStat, DescriptorType, DirectoryEntry, DirectoryEntryStream, ErrorCode,
    HostDescriptor, HostDirectoryEntryStream, MetadataHashValue, NewTimestamp, OpenFlags, PathFlags,
};
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream, FsError, FsResult};

use super::convert::{self, follows, fs_error};
use super::streams::{Reader, Writer};
use super::{Fd, FilesystemView, retype};
use crate::files::{Descriptor, Fault, Kind, Listing, MAX_TRANSFER, Position};

/// Runs an operation in place, or on a thread of its own if it turns out to be slow.
async fn run<T: Send + 'static>(
    descriptor: &Descriptor,
    operation: impl Fn(&Descriptor) -> Result<T, Fault> + Send + 'static,
) -> FsResult<T> {
    match operation(&descriptor.hurried()) {
        Err(Fault::Slow) => {
            let descriptor = descriptor.clone();
            tokio::task::spawn_blocking(move || operation(&descriptor)).await.map_err(FsError::trap)?
        }
        outcome => outcome,
    }
    .map_err(fs_error)
}

impl FilesystemView<'_> {
    fn file(&self, fd: &Fd, otherwise: ErrorCode) -> FsResult<&Descriptor> {
        Ok(Some(self.get(fd)?).filter(|file| file.kind == Kind::File).ok_or(otherwise)?)
    }

    fn writer(&mut self, fd: &Fd, at: Position) -> FsResult<Resource<DynOutputStream>> {
        let file = self.file(fd, ErrorCode::BadDescriptor)?.clone();
        if !file.mutable {
            return Err(ErrorCode::NotPermitted.into());
        }
        Ok(self.table.push::<DynOutputStream>(Box::new(Writer { file, at }))?)
    }
}

impl HostDescriptor for FilesystemView<'_> {
    async fn open_at(
        &mut self,
        fd: Fd,
        path_flags: PathFlags,
        path: String,
        open_flags: OpenFlags,
        flags: DescriptorFlags,
    ) -> FsResult<Fd> {
        let how = convert::open(path_flags, open_flags, flags)?;
        let opened = run(self.get(&fd)?, move |dir| dir.open(&path, how)).await?;
        Ok(self.push(opened)?)
    }

    fn drop(&mut self, fd: Fd) -> wasmtime::Result<()> {
        self.table.delete::<Descriptor>(retype(&fd))?;
        Ok(())
    }

    fn read_via_stream(&mut self, fd: Fd, offset: u64) -> FsResult<Resource<DynInputStream>> {
        let file = self.file(&fd, ErrorCode::IsDirectory)?.clone();
        Ok(self.table.push::<DynInputStream>(Box::new(Reader { file, offset }))?)
    }

    fn write_via_stream(&mut self, fd: Fd, offset: u64) -> FsResult<Resource<DynOutputStream>> {
        self.writer(&fd, Position::At(offset))
    }

    fn append_via_stream(&mut self, fd: Fd) -> FsResult<Resource<DynOutputStream>> {
        self.writer(&fd, Position::End)
    }

    async fn read(&mut self, fd: Fd, len: u64, offset: u64) -> FsResult<(Vec<u8>, bool)> {
        let bytes = self.get(&fd)?.read(offset, len.try_into().unwrap_or(usize::MAX)).map_err(fs_error)?;
        let at_end = bytes.is_empty() && len > 0;
        Ok((bytes, at_end))
    }

    async fn write(&mut self, fd: Fd, mut bytes: Vec<u8>, offset: u64) -> FsResult<u64> {
        bytes.truncate(MAX_TRANSFER);
        self.get(&fd)?.write(Position::At(offset), &bytes).map_err(fs_error)?;
        Ok(bytes.len() as u64)
    }

    async fn set_size(&mut self, fd: Fd, size: u64) -> FsResult<()> {
        self.get(&fd)?.set_size(size).map_err(fs_error)
    }

    async fn advise(&mut self, fd: Fd, _: u64, _: u64, _: Advice) -> FsResult<()> {
        self.file(&fd, ErrorCode::BadDescriptor).map(drop)
    }

    /// Nothing outlives a crash before the commit, and the commit syncs everything.
    async fn sync(&mut self, _: Fd) -> FsResult<()> {
        Ok(())
    }

    async fn sync_data(&mut self, fd: Fd) -> FsResult<()> {
        self.sync(fd).await
    }

    async fn get_flags(&mut self, fd: Fd) -> FsResult<DescriptorFlags> {
        Ok(convert::flags(self.get(&fd)?))
    }

    async fn get_type(&mut self, fd: Fd) -> FsResult<DescriptorType> {
        Ok(convert::kind(self.get(&fd)?.kind))
    }

    async fn stat(&mut self, fd: Fd) -> FsResult<DescriptorStat> {
        Ok(convert::stat(self.get(&fd)?.stat()))
    }

    async fn stat_at(&mut self, fd: Fd, flags: PathFlags, path: String) -> FsResult<DescriptorStat> {
        self.get(&fd)?.stat_at(&path, follows(flags)).map(convert::stat).map_err(fs_error)
    }

    async fn metadata_hash(&mut self, fd: Fd) -> FsResult<MetadataHashValue> {
        Ok(convert::hash(self.get(&fd)?.stat()))
    }

    async fn metadata_hash_at(
        &mut self,
        fd: Fd,
        flags: PathFlags,
        path: String,
    ) -> FsResult<MetadataHashValue> {
        self.get(&fd)?.stat_at(&path, follows(flags)).map(convert::hash).map_err(fs_error)
    }

    async fn is_same_object(&mut self, one: Fd, other: Fd) -> wasmtime::Result<bool> {
        Ok(self.get(&one)?.stat().id == self.get(&other)?.stat().id)
    }

    async fn set_times(&mut self, fd: Fd, accessed: NewTimestamp, modified: NewTimestamp) -> FsResult<()> {
        let times = convert::times(self.get(&fd)?, accessed, modified)?;
        run(self.get(&fd)?, move |file| file.set_times(times)).await
    }

    async fn set_times_at(
        &mut self,
        fd: Fd,
        flags: PathFlags,
        path: String,
        accessed: NewTimestamp,
        modified: NewTimestamp,
    ) -> FsResult<()> {
        let times = convert::times(self.get(&fd)?, accessed, modified)?;
        run(self.get(&fd)?, move |dir| dir.set_times_at(&path, follows(flags), times)).await
    }

    async fn read_directory(&mut self, fd: Fd) -> FsResult<Resource<DirectoryEntryStream>> {
        let listing = run(self.get(&fd)?, Descriptor::list).await?;
        Ok(self.push(listing)?)
    }

    async fn create_directory_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        self.get(&fd)?.create_dir(&path).map_err(fs_error)
    }

    async fn remove_directory_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        self.get(&fd)?.remove_dir(&path).map_err(fs_error)
    }

    async fn unlink_file_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        run(self.get(&fd)?, move |dir| dir.unlink(&path)).await
    }

    async fn rename_at(&mut self, fd: Fd, path: String, to: Fd, new_path: String) -> FsResult<()> {
        let to = self.get(&to)?.clone();
        run(self.get(&fd)?, move |dir| dir.rename(&path, &to, &new_path)).await
    }

    async fn link_at(
        &mut self,
        fd: Fd,
        flags: PathFlags,
        path: String,
        to: Fd,
        new_path: String,
    ) -> FsResult<()> {
        if follows(flags) {
            return Err(ErrorCode::Invalid.into());
        }
        let to = self.get(&to)?.clone();
        run(self.get(&fd)?, move |dir| dir.hard_link(&path, &to, &new_path)).await
    }

    async fn symlink_at(&mut self, fd: Fd, target: String, path: String) -> FsResult<()> {
        self.get(&fd)?.symlink(&target, &path).map_err(fs_error)
    }

    async fn readlink_at(&mut self, fd: Fd, path: String) -> FsResult<String> {
        self.get(&fd)?.read_link(&path).map_err(fs_error)
    }
}

impl HostDirectoryEntryStream for FilesystemView<'_> {
    async fn read_directory_entry(
        &mut self,
        stream: Resource<DirectoryEntryStream>,
    ) -> FsResult<Option<DirectoryEntry>> {
        let entry = self.table.get_mut::<Listing>(&retype(&stream))?.next();
        Ok(entry.map(|(name, kind)| DirectoryEntry { type_: convert::kind(kind), name: name.to_string() }))
    }

    fn drop(&mut self, stream: Resource<DirectoryEntryStream>) -> wasmtime::Result<()> {
        self.table.delete::<Listing>(retype(&stream))?;
        Ok(())
    }
}
