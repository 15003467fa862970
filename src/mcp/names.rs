//! Tool names that every API accepts: distinct, of `[A-Za-z0-9_-]`, and at most 64 long.

use std::collections::HashSet;

use sha2::{Digest, Sha256};

const LONGEST: usize = 64;
const SUFFIX: usize = "_123456".len();

/// A name for each `(server, tool)`. One that is valid as it stands is never given to another.
pub(super) fn distinct(tools: &[(&str, &str)]) -> Vec<String> {
    let whole: Vec<_> =
        tools.iter().map(|(server, tool)| format!("mcp__{server}__{tool}")).collect();
    let valid = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let mut names: Vec<_> = whole.iter().map(|name| name.replace(|c| !valid(c), "_")).collect();
    let mut order: Vec<_> = (0..names.len()).collect();
    order.sort_by_key(|&at| names[at] != whole[at]);
    let mut taken = HashSet::new();
    for at in order {
        let stem = names[at][..names[at].len().min(LONGEST - SUFFIX)].to_owned();
        let mut digest = Sha256::digest(&whole[at]);
        while names[at].len() > LONGEST || !taken.insert(names[at].clone()) {
            names[at] = format!("{stem}_{}", crate::text::hex(&digest[..3]));
            digest = Sha256::digest(digest);
        }
    }
    names
}
