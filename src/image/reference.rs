//! The names of images in registries, and the mirrors that stand in for a registry.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

use super::digest::Digest;
use crate::text;

pub(super) const DOCKER_HUB: &str = "docker.io";
const MAX_NAME: usize = 255;
const MAX_TAG: usize = 128;

/// The name of an image in a registry, such as `python:3.13-slim` or `ghcr.io/org/app@sha256:…`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    written: String,
    registry: String,
    repository: String,
    pub(super) version: Version,
}

/// Which image of a repository is meant. A digest wins over a tag.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Version {
    Tag(String),
    Digest(Digest),
}

/// A registry that is asked in place of another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RegistryMirror {
    from: String,
    /// Its `repository` is what goes before each repository's name, and is empty or ends with `/`.
    to: Location,
}

/// The server and the repository that are asked for an image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Location {
    pub plain_http: bool,
    /// With the port, if one was given.
    pub host: String,
    pub repository: String,
}

impl Reference {
    /// Of several mirrors for one registry, the last counts.
    pub(super) fn locate(&self, mirrors: &[RegistryMirror]) -> Location {
        match mirrors.iter().rfind(|mirror| mirror.from == self.registry) {
            Some(RegistryMirror { to, .. }) => {
                Location { repository: to.repository.clone() + &self.repository, ..to.clone() }
            }
            None => Location {
                plain_http: is_loopback(&self.registry),
                host: self.registry.clone(),
                repository: self.repository.clone(),
            },
        }
    }

    fn parse(written: &str) -> Result<Self, String> {
        if written.contains("://") {
            return Err("leave out the scheme, such as https://".to_owned());
        }
        let (name, digest) = match written.split_once('@') {
            Some((name, digest)) => (name, Some(digest.parse()?)),
            None => (written, None),
        };
        let (name, tag) = match name.rsplit_once(':') {
            Some((name, tag)) if !tag.contains('/') => (name, tag),
            _ => (name, "latest"),
        };
        let is_in_tag = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
        if !(1..=MAX_TAG).contains(&tag.len())
            || tag.starts_with(['.', '-'])
            || !tag.chars().all(is_in_tag)
        {
            return Err(format!("a tag has 1 to {MAX_TAG} letters, digits, `_`, `.` and `-`"));
        }
        let (registry, repository) = match name.split_once('/') {
            Some((first, rest)) if first.contains(['.', ':']) || first == "localhost" => {
                (parse_host(first)?, rest)
            }
            _ => (DOCKER_HUB.to_owned(), name),
        };
        check_repository(repository)?;
        let is_official = registry == DOCKER_HUB && !repository.contains('/');
        Ok(Self {
            written: written.to_owned(),
            registry,
            repository: format!("{}{repository}", if is_official { "library/" } else { "" }),
            version: digest.map_or_else(|| Version::Tag(tag.to_owned()), Version::Digest),
        })
    }
}

impl FromStr for Reference {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        Self::parse(written).map_err(|why| {
            let written = text::one_line(written, 120);
            format!("`{written}` is not an image's name, such as python:3.13-slim: {why}")
        })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tag(tag) => tag.fmt(f),
            Self::Digest(digest) => digest.fmt(f),
        }
    }
}

impl FromStr for RegistryMirror {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some((from, to)) = text.split_once('=') else {
            return Err("write it as FROM=TO, such as docker.io=mirror.example.com".to_owned());
        };
        if to.contains('@') {
            return Err("a mirror's password belongs in Docker's config.json".to_owned());
        }
        let (scheme, to) = to.trim().split_once("://").unwrap_or(("", to.trim()));
        let (host, prefix) = to.split_once('/').unwrap_or((to, ""));
        let host = parse_host(host)?;
        let plain_http = match scheme {
            "" => is_loopback(&host),
            "http" => true,
            "https" => false,
            _ => return Err("a mirror's scheme is https:// or http://".to_owned()),
        };
        let repository = match prefix.trim_end_matches('/') {
            "" => String::new(),
            prefix => check_repository(prefix).map(|()| format!("{prefix}/"))?,
        };
        Ok(Self { from: parse_host(from.trim())?, to: Location { plain_http, host, repository } })
    }
}

impl fmt::Display for RegistryMirror {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.from, self.to.to_string().trim_end_matches('/'))
    }
}

impl Location {
    pub fn scheme(&self) -> &'static str {
        if self.plain_http { "http" } else { "https" }
    }

    pub fn is_loopback(&self) -> bool {
        is_loopback(&self.host)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}/{}", self.scheme(), self.host, self.repository)
    }
}

/// Splits off the port, and the brackets of an IPv6 address.
fn split_host(host: &str) -> (&str, Option<&str>) {
    let (name, port) = match host.rsplit_once(':') {
        Some((name, port)) if !port.contains(']') => (name, Some(port)),
        _ => (host, None),
    };
    let address = name.strip_prefix('[').and_then(|name| name.strip_suffix(']'));
    (address.filter(|it| it.parse::<Ipv6Addr>().is_ok()).unwrap_or(name), port)
}

/// Gives the one spelling of a registry's host and port.
fn parse_host(host: &str) -> Result<String, String> {
    let (name, port) = split_host(host);
    let is_label = |label: &str| {
        !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    let is_name = name.len() <= MAX_NAME && name.split('.').all(is_label);
    let is_address = host.starts_with('[') && name.parse::<Ipv6Addr>().is_ok();
    if !(is_name || is_address) || port.is_some_and(|port| port.parse::<u16>().is_err()) {
        let host = text::one_line(host, 80);
        return Err(format!(
            "`{host}` is not a registry's host, such as ghcr.io or localhost:5000"
        ));
    }
    Ok(match host.to_ascii_lowercase().as_str() {
        "index.docker.io" | "registry-1.docker.io" => DOCKER_HUB.to_owned(),
        host => host.to_owned(),
    })
}

fn is_loopback(host: &str) -> bool {
    let (name, _) = split_host(host);
    name == "localhost" || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

fn check_repository(repository: &str) -> Result<(), String> {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_part = |part: &str| {
        part.starts_with(is_plain)
            && part.ends_with(is_plain)
            && part.chars().all(|c| is_plain(c) || "._-".contains(c))
    };
    if repository.len() <= MAX_NAME && repository.split('/').all(is_part) {
        return Ok(());
    }
    Err(format!(
        "a repository has up to {MAX_NAME} lower-case letters and digits, with `.`, `_`, `-` and `/` between them"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn located(name: &str, mirrors: &[&str]) -> String {
        let mirrors = Vec::from_iter(mirrors.iter().map(|mirror| mirror.parse().unwrap()));
        let reference: Reference = name.parse().unwrap();
        format!("{} {}", reference.locate(&mirrors), reference.version)
    }

    #[test]
    fn a_name_is_completed_as_docker_does() {
        let digest = format!("sha256:{}", "a".repeat(64));
        for (name, expected) in [
            ("python", "https://docker.io/library/python latest"),
            ("python:3.13-slim", "https://docker.io/library/python 3.13-slim"),
            ("index.docker.io/python", "https://docker.io/library/python latest"),
            ("org/a_1776_b.x86_64:V1", "https://docker.io/org/a_1776_b.x86_64 V1"),
            ("GHCR.io/a/b/c", "https://ghcr.io/a/b/c latest"),
            ("localhost/a", "http://localhost/a latest"),
            ("127.0.0.1:5000/a:1", "http://127.0.0.1:5000/a 1"),
            ("[::1]:5000/a", "http://[::1]:5000/a latest"),
            ("127.0.0.1.example.com/a", "https://127.0.0.1.example.com/a latest"),
            (&format!("a:1@{digest}"), &format!("https://docker.io/library/a {digest}")),
        ] {
            assert_eq!(located(name, &[]), expected);
        }
    }

    #[test]
    fn a_name_that_could_change_the_url_is_refused() {
        let names = "|Python|a:|a b|a/../b|a//b|a:b?c|a@sha256:12|https://a.io/b|a.io:x/b|u:p@a.io/b|./a|a#b|::1/a";
        for name in names.split('|') {
            assert!(name.parse::<Reference>().is_err(), "{name}");
        }
    }

    #[test]
    fn a_mirror_replaces_only_its_own_registry() {
        for (mirror, expected) in [
            ("docker.io=m.io", "https://m.io/library/a"),
            ("index.docker.io=http://m.io:81/", "http://m.io:81/library/a"),
            ("docker.io=localhost:5000/hub/cache", "http://localhost:5000/hub/cache/library/a"),
            ("docker.io=https://localhost", "https://localhost/library/a"),
            ("ghcr.io=m.io", "https://docker.io/library/a"),
        ] {
            assert_eq!(located("a", &[mirror]), format!("{expected} latest"));
            let parsed: RegistryMirror = mirror.parse().unwrap();
            assert_eq!(parsed.to_string().parse(), Ok(parsed));
        }
        for mirror in ["m.io", "=m.io", "a.io=", "a.io=ftp://m.io", "a.io=u:p@m.io", "a.io/b=m.io"]
        {
            assert!(mirror.parse::<RegistryMirror>().is_err(), "{mirror}");
        }
    }
}
