//! A FUSE filesystem with one file, `app`, which is this program. It stands in for s3fs or CVMFS: with
//! SIGSTOP, the server has an outage.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::path::Path;

use anyhow::{Context, Result};

use crate::process::check;

/// While this exists, the server takes each request to flush and never answers. So `close` hangs, and
/// no signal ends it.
const WITHHOLD_FLUSHES: &str = "/tmp/withhold-flushes";

const LOOKUP: u32 = 1;
const FORGET: u32 = 2;
const GETATTR: u32 = 3;
const OPEN: u32 = 14;
const READ: u32 = 15;
const STATFS: u32 = 17;
const RELEASE: u32 = 18;
const FLUSH: u32 = 25;
const INIT: u32 = 26;
const INTERRUPT: u32 = 36;
const BATCH_FORGET: u32 = 42;

const HEADER_BYTES: usize = 40;
const APP: u64 = 2;
const VALID_SECONDS: u64 = 86_400;
const KEEP_CACHE: u64 = 2;

/// Returns the device, for `serve`.
pub fn mount(path: &str) -> Result<File> {
    fs::create_dir_all(path)?;
    let device = File::options().read(true).write(true).open("/dev/fuse")?;
    let options = format!(
        "fd={},rootmode=40000,user_id=0,group_id=0,allow_other",
        device.as_raw_fd()
    );
    let (path, options) = (CString::new(path)?, CString::new(options)?);
    // SAFETY: each pointer is to a string that ends in a NUL and outlives the call.
    check(unsafe {
        libc::mount(
            c"hog".as_ptr(),
            path.as_ptr(),
            c"fuse".as_ptr(),
            libc::MS_RDONLY,
            options.as_ptr().cast(),
        )
    })?;
    Ok(device)
}

/// Returns when the filesystem is unmounted. The messages are those of the kernel's `linux/fuse.h`.
pub fn serve(mut device: File) -> Result<()> {
    let (program, mut request) = (fs::read("/proc/self/exe")?, vec![0; 1 << 16]);
    while device.read(&mut request).is_ok() {
        let word = |offset: usize| {
            request[offset..]
                .first_chunk()
                .map_or(0, |&bytes| u64::from_le_bytes(bytes))
        };
        let (opcode, unique, node) = (u32::try_from(word(0) >> 32)?, word(8), word(16));
        let attributes = |node| {
            let (size, mode) = if node == APP {
                (program.len() as u64, 0o100_755)
            } else {
                (0, 0o40_755)
            };
            [node, size, 0, 0, 0, 0, 0, mode << 32, 1, 0, 0]
        };
        let answer = match opcode {
            FORGET | BATCH_FORGET | INTERRUPT => continue,
            FLUSH if Path::new(WITHHOLD_FLUSHES).exists() => continue,
            FLUSH | RELEASE => Ok(Vec::new()),
            // Version 7.22, whose answer ends after the sizes of a read-ahead and of a write.
            INIT => Ok(bytes(&[7 | 22 << 32, 1 << 17, 4096 << 32])),
            LOOKUP if request[HEADER_BYTES..].starts_with(b"app\0") => Ok(bytes(
                &[
                    &[APP, 0, VALID_SECONDS, VALID_SECONDS, 0][..],
                    &attributes(APP),
                ]
                .concat(),
            )),
            LOOKUP => Err(libc::ENOENT),
            GETATTR => Ok(bytes(
                &[&[VALID_SECONDS, 0][..], &attributes(node)].concat(),
            )),
            OPEN => Ok(bytes(&[0, KEEP_CACHE])),
            STATFS => Ok(bytes(&[0; 10])),
            READ => {
                let [offset, len] = [
                    word(HEADER_BYTES + 8),
                    word(HEADER_BYTES + 16) & 0xffff_ffff,
                ]
                .map(usize::try_from);
                let rest = program.get(offset?..).context("a read past the end")?;
                Ok(rest[..rest.len().min(len?)].to_vec())
            }
            _ => Err(libc::ENOSYS),
        };
        let (error, body) = answer.map_or_else(|errno| (-errno, Vec::new()), |body| (0, body));
        let header = [
            (16 + body.len() as u64) | u64::from(error.cast_unsigned()) << 32,
            unique,
        ];
        // It fails if the caller has been killed meanwhile.
        let _ = device.write(&[bytes(&header), body].concat());
    }
    Ok(())
}

fn bytes(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}
