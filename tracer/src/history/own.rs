//! This node's latest files, for a command that was not told what the agent calls the node.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use jiff::Timestamp;
use memchr::memmem;

use super::files::node_of;
use super::reader::find_files;
use crate::event::Origin;

const TAIL_BYTES: usize = 64 << 10;

/// Those that have changed `since` then, with their sizes, oldest day first.
pub fn own_files(folder: &Path, here: &Origin, since: Timestamp) -> Vec<(PathBuf, u64)> {
    let with_size = |path: PathBuf| {
        let metadata = path.metadata().ok()?;
        (metadata.modified().ok()? >= SystemTime::from(since)).then_some((path, metadata.len()))
    };
    let files = find_files(folder, &mut |_, _| {}).into_iter();
    let mut files: Vec<_> = files.filter_map(with_size).collect();
    let node = own_name(&files, here);
    files.retain(|(path, _)| node.is_some() && node_of(path) == node.as_deref());
    files
}

/// What the files call this node. An agent's `--node-name` need not be the host name, and then only
/// the id of this boot tells.
fn own_name(files: &[(PathBuf, u64)], here: &Origin) -> Option<String> {
    let short = |name: &str| name.split('.').next().map(String::from);
    let named = |is_own: &dyn Fn(&str) -> bool| {
        let mut nodes = files.iter().filter_map(|(path, _)| node_of(path));
        nodes.find(|node| is_own(node))
    };
    let is_of_this_boot = |(path, size): &&(PathBuf, u64)| {
        let mut tail = vec![0; TAIL_BYTES];
        let start = size.saturating_sub(TAIL_BYTES as u64);
        let _ = File::open(path).and_then(|file| file.read_at(&mut tail, start));
        (here.boot_id.as_ref()).is_some_and(|id| memmem::find(&tail, id.as_bytes()).is_some())
    };
    let host = here.node.as_deref()?;
    let node = named(&|node| node == host)
        .or_else(|| node_of(&files.iter().rfind(is_of_this_boot)?.0))
        .or_else(|| named(&|node| short(node) == short(host)));
    node.map(String::from)
}
