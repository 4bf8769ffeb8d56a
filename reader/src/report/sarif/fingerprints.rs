//! What lets code scanning know an alert again in the next commit.

use std::collections::HashMap;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::report::Finding;
use crate::symbols::{Location, without_parameters};
use crate::text::{file_name, hex};

const HASH_BYTES: usize = 8;

/// Neither an edit nor a rebuild changes this.
fn without_line(frame: &Location) -> String {
    let file = frame.file.as_ref().or(frame.module.as_ref()).map_or("", |path| file_name(path));
    format!("{} {file}", without_parameters(frame.function.as_deref().unwrap_or("?")))
}

/// Each finding's `partialFingerprints`. GitHub reads only `primaryLocationLineHash`: a hash that outlasts
/// the moving of lines, and a number that tells those with one hash apart.
pub(super) fn of(findings: &[Finding]) -> Vec<Value> {
    // In the order of the source, which unlike that of time is the same in every run.
    let mut order: Vec<_> = (0..findings.len()).collect();
    order.sort_by_cached_key(|index| {
        let frames = findings[*index].site().into_iter().chain(findings[*index].origin());
        frames.map(|frame| (frame.line, frame.address)).collect::<Vec<_>>()
    });
    let mut fingerprints = vec![Value::Null; findings.len()];
    let mut counts = HashMap::<String, usize>::new();
    for index in order {
        let finding = &findings[index];
        let hash = hex(&Sha256::digest(finding.identity_by(without_line))[..HASH_BYTES]);
        let number = counts.entry(hash.clone()).or_default();
        *number += 1;
        fingerprints[index] = json!({
            "primaryLocationLineHash": format!("{hash}:{number}"),
            "cutrace/v1": format!("{:08x}", crc32fast::hash(finding.identity().as_bytes())),
        });
    }
    fingerprints
}
