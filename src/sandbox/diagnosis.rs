//! Finding what a sandbox refused a failed command. The broker knows its own refusals. The kernel
//! reports none to an ordinary user, so those are recognised in the command's output.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::WORKSPACE;
use super::protocol::Tier;
use super::refusal::{Refusal, RefusalLog};
use super::view::FileView;

/// How programs report that a file is denied.
const DENIED: &[&str] =
    &["permission denied", "eacces", "accessdenied", "read-only file system", "erofs"];
const NO_NETWORK: &[&str] = &[
    "network is unreachable",
    "enetunreach",
    "temporary failure in name resolution",
    "eai_again",
    "could not resolve host",
];
const NO_IPV6: &[&str] = &["address family not supported", "eafnosupport"];
const NO_SENDING: &[&str] = &["broken pipe", "epipe"];

/// libc tries these sockets for every look-up of a user or a host, and does without them.
const NAME_SERVICES: &[&str] = &["/run/nscd/", "/run/systemd/", "/var/lib/sss/"];

/// A word that contains a slash, without the punctuation around it.
static PATH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[\w.@+~-]*(/[\w.@+~-]*[\w@+~-])+").expect("it is a valid pattern")
});

/// What one sandbox allows, as far as is needed to explain a failure in it.
pub(super) struct Boundaries {
    pub tier: Tier,
    pub network: bool,
    pub view: FileView,
    /// The sandbox's own folders and the paths that it hides on purpose. No advice is given on them.
    pub intended: Vec<PathBuf>,
}

impl Boundaries {
    /// Combines the broker's refusals with those that `output` shows.
    pub fn refusals(&self, from_broker: Vec<Refusal>, output: &str) -> Vec<Refusal> {
        if self.tier == Tier::None {
            return Vec::new();
        }
        let log = RefusalLog::default();
        let knows_address = from_broker.iter().any(|it| matches!(it, Refusal::Network(_)));
        for refusal in from_broker {
            match &refusal {
                // Programs also make these in passing, and do without them.
                Refusal::UnixDatagram if !mentions(output, DENIED) => {}
                Refusal::Udp if !mentions(output, NO_SENDING) => {}
                Refusal::HostSocket(path)
                    if NAME_SERVICES.iter().any(|it| path.starts_with(it)) => {}
                _ => log.add(refusal),
            }
        }
        if !self.network && !knows_address && mentions(output, NO_NETWORK) {
            log.add(Refusal::AnyNetwork);
        }
        if !self.network && self.tier == Tier::Landlock && mentions(output, NO_IPV6) {
            log.add(Refusal::Ipv6);
        }
        // The program's own name comes first in a message, and the file last.
        (output.lines().filter(|line| mentions(line, DENIED)))
            .filter_map(|line| self.file_refusal(PATH.find_iter(line).last()?.as_str()))
            .for_each(|refusal| log.add(refusal));
        log.all()
    }

    fn file_refusal(&self, name: &str) -> Option<Refusal> {
        let path = Some(Path::new(name)).filter(|_| self.tier != Tier::Image)?;
        let system = [WORKSPACE, "/proc", "/dev"].map(Path::new);
        let mut intended = self.intended.iter().map(PathBuf::as_path).chain(system);
        if path.is_relative() || intended.any(|folder| path.starts_with(folder)) {
            return None;
        }
        let real = path.canonicalize().ok();
        let is_temporary = ["/tmp", "/var/tmp"].iter().any(|folder| path.starts_with(folder));
        Some(match real {
            Some(real) if self.view.is_readable(&real) => Refusal::Write(name.into()),
            _ if is_temporary && self.tier == Tier::Landlock => Refusal::HostTmp(name.into()),
            Some(_) if self.tier == Tier::Landlock => Refusal::Read(name.into()),
            _ => Refusal::Write(name.into()),
        })
    }
}

fn mentions(text: &str, phrases: &[&str]) -> bool {
    let text = text.to_ascii_lowercase();
    phrases.iter().any(|phrase| text.contains(phrase))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_denied_path_outside_the_sandbox_is_a_refusal() {
        let mut view = FileView::default();
        view.allow("/etc".as_ref());
        let intended = vec!["/tmp/nano-a".into()];
        let boundaries = Boundaries { tier: Tier::Landlock, network: false, view, intended };
        let tmp = || vec![Refusal::HostTmp("/tmp/x.db".into())];
        for (output, expected) in [
            ("/bin/sh: 1: cannot create /tmp/x.db: Permission denied", tmp()),
            ("PermissionError: [Errno 13] Permission denied: '/tmp/x.db'", tmp()),
            ("java.nio.file.AccessDeniedException: /tmp/x.db.", tmp()),
            ("EACCES: scandir '/var'", vec![Refusal::Read("/var".into())]),
            ("mkdir: /etc/new: Permission denied", vec![Refusal::Write("/etc/new".into())]),
            ("/bin/sh: 1: ./run: Permission denied", vec![]),
            ("/workspace/a: Permission denied\n/tmp/nano-a/b: Permission denied", vec![]),
            ("wrote /tmp/x.db\nPermission denied", vec![]),
        ] {
            assert_eq!(boundaries.refusals(Vec::new(), output), expected, "{output}");
        }
    }
}
