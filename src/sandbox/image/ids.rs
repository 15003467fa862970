//! Mapping the user and group ids of an image to the host's.

use std::ffi::CStr;
use std::process::{Command, Stdio};
use std::{fs, io};

use rustix::process;

/// An image needs the ids from 1 to `nobody`, which is 65534.
const RANGE_SIZE: u32 = 65535;
/// Root needs no entry in `/etc/subuid`. systemd reserves this range for the files of images.
const RANGE_OF_ROOT: u32 = 0x7FFE_0000;

/// Which of the host's ids an image's ids are. Its root is always the user who runs nano.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::sandbox) enum IdMap {
    /// The other ids start at these subordinate ids.
    Range { user: u32, group: u32 },
    /// There are no others. Calls that change an id or an owner succeed and do nothing.
    OnlyRoot,
}

impl IdMap {
    /// Maps the ids of a process that has just made a user namespace.
    pub fn write(pid: u32) -> io::Result<Self> {
        let user = process::geteuid().as_raw();
        let group = process::getegid().as_raw();
        let ranges = subordinate_range("/etc/subuid").zip(subordinate_range("/etc/subgid"));
        let first_group = ranges.map(|it| it.1).filter(|&first| map(pid, "gid", group, first));
        if first_group.is_none() {
            fs::write(format!("/proc/{pid}/setgroups"), "deny")?;
            fs::write(format!("/proc/{pid}/gid_map"), format!("0 {group} 1"))?;
        }
        match ranges.filter(|it| first_group.is_some() && map(pid, "uid", user, it.0)) {
            Some((user, group)) => Ok(Self::Range { user, group }),
            None => fs::write(format!("/proc/{pid}/uid_map"), format!("0 {user} 1"))
                .map(|()| Self::OnlyRoot),
        }
    }
}

/// Writes the `uid` or the `gid` map with a range. An ordinary user needs shadow's setuid programs.
fn map(pid: u32, kind: &str, own: u32, first: u32) -> bool {
    let lines = format!("0 {own} 1\n1 {first} {RANGE_SIZE}\n");
    if process::geteuid().is_root() {
        return fs::write(format!("/proc/{pid}/{kind}_map"), lines).is_ok();
    }
    let mut command = Command::new(format!("new{kind}map"));
    command.arg(pid.to_string()).args(lines.split_whitespace()).env_clear();
    command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command.stdin(Stdio::null()).output().is_ok_and(|output| output.status.success())
}

/// The first id of this user's range. `NANO_SUBORDINATE_IDS=0` acts as a host that has none.
fn subordinate_range(file: &str) -> Option<u32> {
    if std::env::var_os("NANO_SUBORDINATE_IDS").is_some_and(|value| value == "0") {
        return None;
    }
    let user = process::geteuid();
    let names = [user.as_raw().to_string(), user_name().unwrap_or_default()];
    let listed = find_range(&fs::read_to_string(file).unwrap_or_default(), &names);
    listed.or(user.is_root().then_some(RANGE_OF_ROOT))
}

fn find_range(lines: &str, names: &[String]) -> Option<u32> {
    lines.lines().find_map(|line| {
        let [owner, first, count] = Vec::from_iter(line.trim().split(':'))[..] else { return None };
        let is_usable = names.iter().any(|name| name == owner)
            && count.parse::<u64>().ok()? >= RANGE_SIZE.into();
        first.parse().ok().filter(|_| is_usable)
    })
}

fn user_name() -> Option<String> {
    let mut buffer = vec![0; 16 << 10];
    let mut found = std::ptr::null_mut();
    // SAFETY: zeroes are a valid `passwd`, the call gets the buffer's real size, and the name
    // points into that buffer if an entry was found.
    unsafe {
        let mut entry = std::mem::zeroed();
        libc::getpwuid_r(
            libc::geteuid(),
            &mut entry,
            buffer.as_mut_ptr(),
            buffer.len(),
            &mut found,
        );
        (!found.is_null()).then(|| CStr::from_ptr(entry.pw_name).to_string_lossy().into_owned())
    }
}

/// The account that a Dockerfile's `USER` names.
#[derive(Debug, PartialEq, Eq)]
pub(in crate::sandbox) struct Account {
    pub user: u32,
    /// The primary group comes first.
    pub groups: Vec<u32>,
    pub home: String,
}

impl Account {
    /// Looks `user` or `user:group` up in the text of an image's `passwd` and `group` files.
    pub fn find(stated: &str, passwd: &str, group_file: &str) -> Result<Self, String> {
        let (user, group) = stated.split_once(':').map_or((stated, None), |it| (it.0, Some(it.1)));
        let entry = |file, name| records(file).find(|it| it[0] == name || it[2] == name);
        let id = |entry: Option<&Vec<&str>>, name: &str| {
            let id = entry.map_or(name, |fields| fields[2]).parse::<u32>().ok();
            id.or((name == "root").then_some(0))
                .filter(|id| *id <= RANGE_SIZE)
                .ok_or_else(|| format!("the image has no account `{name}` with an id below 65536"))
        };
        let account = entry(passwd, user);
        let field = |index: usize| account.as_ref().and_then(|fields| fields.get(index).copied());
        let groups = match group {
            Some(group) => vec![id(entry(group_file, group).as_ref(), group)?],
            None => {
                let is_member = |it: &Vec<&str>| it[3].split(',').any(|it| Some(it) == field(0));
                let others = records(group_file).filter(is_member).map(|fields| fields[2]);
                let all = [field(3).unwrap_or("0")].into_iter().chain(others);
                all.map(|number| id(None, number)).collect::<Result<_, _>>()?
            }
        };
        let user = id(account.as_ref(), user)?;
        let home = field(5).unwrap_or(if user == 0 { "/root" } else { "/" }).to_owned();
        Ok(Self { user, groups, home })
    }
}

/// The fields of each line that has at least four.
fn records(file: &str) -> impl Iterator<Item = Vec<&str>> {
    file.lines().map(|line| Vec::from_iter(line.split(':'))).filter(|fields| fields.len() >= 4)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_range_that_is_large_enough_is_used() {
        let lines = "other:100000:65536\nci:1:10\nbroken\n1000:165536:65536\nci:300000:65536\n";
        assert_eq!(find_range(lines, &["1000".into(), "ci".into()]), Some(165_536));
        assert_eq!(find_range(lines, &["7".into(), "ci".into()]), Some(300_000));
        assert_eq!(find_range(lines, &["7".into(), String::new()]), None);
    }

    #[test]
    fn an_account_is_found_by_name_or_number() {
        let passwd = "root:x:0:0::/root:/bin/sh\napp:x:1000:1001::/home/app:/bin/sh\n";
        let groups = "app:x:1001:\nstaff:x:50:bob,app\n";
        for (stated, user, expected_groups, home) in [
            ("app", 1000, vec![1001, 50], "/home/app"),
            ("1000:staff", 1000, vec![50], "/home/app"),
            ("4000", 4000, vec![0], "/"),
            ("root:7", 0, vec![7], "/root"),
        ] {
            let expected = Account { user, groups: expected_groups, home: home.into() };
            assert_eq!(Account::find(stated, passwd, groups), Ok(expected), "{stated}");
        }
        for stated in ["bob", "app:wheel", "70000"] {
            assert!(Account::find(stated, passwd, groups).is_err(), "{stated}");
        }
    }
}
