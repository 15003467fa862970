//! Making tool names that every API accepts: unique, made of `[A-Za-z0-9_-]`, and at most 64
//! characters long.

use std::collections::HashSet;

use crate::digest::Sha256;

const MAX_NAME_LEN: usize = 64;
const SUFFIX_LEN: usize = "_123456".len();

/// Returns a unique name for each `(server, tool)`. A name that is already valid is never given to
/// another tool.
pub(super) fn distinct(tools: &[(&str, &str)]) -> Vec<String> {
    let whole: Vec<_> =
        tools.iter().map(|(server, tool)| format!("mcp__{server}__{tool}")).collect();
    let valid = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let mut names: Vec<_> = whole.iter().map(|name| name.replace(|c| !valid(c), "_")).collect();
    let mut order: Vec<_> = (0..names.len()).collect();
    order.sort_by_key(|&at| names[at] != whole[at]);
    let mut taken = HashSet::new();
    for at in order {
        let stem = names[at][..names[at].len().min(MAX_NAME_LEN - SUFFIX_LEN)].to_owned();
        let mut digest = Sha256::digest(&whole[at]);
        while names[at].len() > MAX_NAME_LEN || !taken.insert(names[at].clone()) {
            names[at] = format!("{stem}_{}", crate::text::hex(&digest[..3]));
            digest = Sha256::digest(digest);
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_valid_name_is_kept_and_a_clashing_one_gets_a_hash() {
        let names = distinct(&[("s", "a.b"), ("s", "a_b"), ("my server", "c")]);
        assert_eq!(names, ["mcp__s__a_b_dafcaa", "mcp__s__a_b", "mcp__my_server__c"]);
    }

    #[test]
    fn a_long_name_is_cut_to_64_characters() {
        let names = distinct(&[("s", &"x".repeat(56)), ("s", &"x".repeat(57))]);
        assert_eq!(names[0], format!("mcp__s__{}", "x".repeat(56)));
        assert_eq!(names[1], format!("mcp__s__{}_d002f1", "x".repeat(49)));
    }
}
