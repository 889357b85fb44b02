use serde::Serialize;
use sha2::{Digest, Sha256};

/// 128 bits of a hash over `identity`, in hex.
pub fn derive_id(identity: &impl Serialize) -> String {
    let mut hasher = Sha256::new();
    // Neither a hasher nor plain data can fail to be written.
    let _ = serde_json::to_writer(&mut hasher, identity);
    format!("{:.32x}", hasher.finalize())
}
