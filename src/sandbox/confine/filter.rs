//! Building seccomp filters as decision trees, and installing them.

use std::io;

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGT, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};

use crate::sandbox::checked;

#[cfg(target_arch = "x86_64")]
const NATIVE_ARCH: u32 = 0xC000_003E;
#[cfg(target_arch = "aarch64")]
const NATIVE_ARCH: u32 = 0xC000_00B7;

/// The number of `mseal`. Newer calls have not been reviewed and are refused, as are x32's, whose
/// numbers are higher too.
const LAST_KNOWN_CALL: u32 = 462;

/// The offsets of the fields of `seccomp_data`.
const CALL: u32 = 0;
const ARCH: u32 = 4;
const ARGUMENTS: u32 = 16;

/// A piece of a BPF program in which every path returns a seccomp action.
#[derive(Clone)]
pub(super) struct Decision(Vec<libc::sock_filter>);

pub(super) fn allow() -> Decision {
    verdict(libc::SECCOMP_RET_ALLOW)
}

pub(super) fn refuse(errno: i32) -> Decision {
    verdict(libc::SECCOMP_RET_ERRNO | errno as u32)
}

pub(super) fn ask_broker() -> Decision {
    verdict(libc::SECCOMP_RET_USER_NOTIF)
}

/// Decides by an argument of type `int`, whose upper half the kernel ignores.
pub(super) fn by_argument(
    index: u32,
    cases: impl IntoIterator<Item = (i32, Decision)>,
    otherwise: Decision,
) -> Decision {
    by_bits(index, !0, cases, otherwise)
}

pub(super) fn by_bits(
    index: u32,
    mask: i32,
    cases: impl IntoIterator<Item = (i32, Decision)>,
    otherwise: Decision,
) -> Decision {
    let masked = instruction(BPF_ALU | BPF_AND | BPF_K, mask as u32, 0);
    branch(vec![load(ARGUMENTS + 8 * index), masked], cases, otherwise)
}

pub(super) fn if_null(index: u32, null: Decision, otherwise: Decision) -> Decision {
    let upper = branch(vec![load(ARGUMENTS + 8 * index + 4)], [(0, null)], otherwise.clone());
    by_argument(index, [(0, upper)], otherwise)
}

/// Installs a filter on this thread that allows every native call except these cases. The first
/// case for a call wins. Returns the result of `seccomp`.
pub(super) fn install(cases: &[(libc::c_long, Decision)], flags: libc::c_ulong) -> io::Result<i32> {
    let unknown = refuse(libc::ENOSYS).0[0];
    let mut native = instruction(BPF_JMP | BPF_JEQ | BPF_K, NATIVE_ARCH, 0);
    native.jt = 1;
    let too_new = instruction(BPF_JMP | BPF_JGT | BPF_K, LAST_KNOWN_CALL, 1);
    let start = vec![load(ARCH), native, unknown, load(CALL), too_new, unknown];
    let cases = cases.iter().map(|(call, decision)| (*call as i32, decision.clone()));
    let Decision(mut code) = branch(start, cases, allow());
    let program = libc::sock_fprog { len: code.len() as u16, filter: code.as_mut_ptr() };
    // SAFETY: the program points at `len` instructions, which the kernel copies.
    let installed =
        unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) };
    Ok(checked(installed)? as i32)
}

fn branch(
    mut code: Vec<libc::sock_filter>,
    cases: impl IntoIterator<Item = (i32, Decision)>,
    otherwise: Decision,
) -> Decision {
    for (value, Decision(case)) in cases {
        let length = u8::try_from(case.len()).expect("a case is short enough to jump over");
        code.push(instruction(BPF_JMP | BPF_JEQ | BPF_K, value as u32, length));
        code.extend(case);
    }
    code.extend(otherwise.0);
    Decision(code)
}

fn verdict(action: u32) -> Decision {
    Decision(vec![instruction(BPF_RET | BPF_K, action, 0)])
}

fn load(offset: u32) -> libc::sock_filter {
    instruction(BPF_LD | BPF_W | BPF_ABS, offset, 0)
}

fn instruction(code: u32, k: u32, skip_if_false: u8) -> libc::sock_filter {
    libc::sock_filter { code: code as u16, jt: 0, jf: skip_if_false, k }
}
