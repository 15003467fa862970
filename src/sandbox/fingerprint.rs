//! A text that differs whenever the same command may build something else on this host.

use std::os::unix::fs::MetadataExt;

use super::host::Host;
use crate::digest::digest;

/// The programs whose version decides what an install or a build gives.
#[rustfmt::skip]
const TOOLCHAINS: [&str; 22] = [
    "node", "npm", "pnpm", "yarn", "bun", "deno", "python", "python3", "pip", "uv", "poetry",
    "go", "cargo", "rustc", "java", "mvn", "gradle", "cc", "cmake", "ruby", "php", "dotnet",
];

impl Host {
    /// A digest of the tier, the system, the readable folders and the toolchains on PATH.
    pub(crate) fn fingerprint(&self) -> String {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let programs = TOOLCHAINS.map(|name| {
            let mut found =
                std::env::split_paths(&path).flat_map(|it| it.join(name).canonicalize());
            let program = found.next()?;
            let metadata = program.metadata().ok()?;
            Some((program, metadata.len(), metadata.mtime()))
        });
        let system = std::fs::read_to_string("/etc/os-release").unwrap_or_default();
        let parts = (self.tier, std::env::consts::ARCH, system, self.readable(), programs);
        digest([format!("{parts:?}")])
    }
}
