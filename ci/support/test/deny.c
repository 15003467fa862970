/* Runs a command as on a host that lacks a kernel feature. It needs no privilege.
 *
 *   cc -o deny ci/support/test/deny.c
 *   ./deny userns COMMAND...           as in a default Docker container
 *   ./deny userns,landlock COMMAND...  as under gVisor
 */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define IF_CALL(number, yes, no) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, yes, no)
#define REFUSE(error) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (error))
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define INSTALL(code) \
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){sizeof code / sizeof *code, code})

/* Older headers lack these; they are the same on every architecture. */
enum { CLONE3 = 435, LANDLOCK_CREATE_RULESET = 444 };

static struct sock_filter no_userns[] = {
    LOAD(nr),
    IF_CALL(CLONE3, 0, 1),
    REFUSE(ENOSYS),
    IF_CALL(SYS_clone, 1, 0),
    IF_CALL(SYS_unshare, 0, 3),
    LOAD(args[0]),
    BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, CLONE_NEWUSER, 0, 1),
    REFUSE(EPERM),
    ALLOW,
};

static struct sock_filter no_landlock[] = {
    LOAD(nr),
    IF_CALL(LANDLOCK_CREATE_RULESET, 0, 1),
    REFUSE(ENOSYS),
    ALLOW,
};

int main(int argc, char **argv) {
    int userns = argc > 2 && strstr(argv[1], "userns");
    int landlock = argc > 2 && strstr(argv[1], "landlock");
    if (!userns && !landlock) {
        fputs("usage: deny userns|landlock|userns,landlock COMMAND...\n", stderr);
        return 2;
    }
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || (userns && INSTALL(no_userns)) ||
        (landlock && INSTALL(no_landlock))) {
        perror("deny: cannot install a seccomp filter");
        return 2;
    }
    execvp(argv[2], argv + 2);
    perror(argv[2]);
    return 127;
}
