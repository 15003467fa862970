/* Runs a command as on a host that lacks some kernel features. It needs no privilege.
 *
 *   cc -o deny ci/support/test/deny.c
 *   ./deny FEATURE[,FEATURE]... COMMAND...
 *
 * The features are listed in `filters` below.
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

#define COUNT(array) (sizeof array / sizeof *array)
#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define IF_EQUAL(value, yes, no) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, yes, no)
#define IF_ANY(bits, yes, no) BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, bits, yes, no)
#define REFUSE(error) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (error))
#define REFUSE_CALL(number, error) IF_EQUAL(number, 0, 1), REFUSE(error)
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

/* Older headers lack these; they are the same on every architecture. */
enum {
    IO_URING_SETUP = 425,
    OPEN_TREE = 428,
    MOVE_MOUNT = 429,
    CLONE3 = 435,
    PIDFD_GETFD = 438,
    MOUNT_SETATTR = 442,
    LANDLOCK_CREATE_RULESET = 444,
    GET_AUXV = 0x41555856,
    WAIT_KILLABLE_RECV = 1 << 5,
};

static struct sock_filter no_userns[] = {
    LOAD(nr),
    REFUSE_CALL(CLONE3, ENOSYS),
    IF_EQUAL(SYS_clone, 1, 0),
    IF_EQUAL(SYS_unshare, 0, 3),
    LOAD(args[0]),
    IF_ANY(CLONE_NEWUSER, 0, 1),
    REFUSE(EPERM),
    ALLOW,
};

/* The calls that Docker's default profile denies, and that a sandbox might want. */
static struct sock_filter no_privileged_calls[] = {
    LOAD(nr),
    REFUSE_CALL(SYS_unshare, EPERM),
    REFUSE_CALL(SYS_setns, EPERM),
    REFUSE_CALL(SYS_mount, EPERM),
    REFUSE_CALL(SYS_umount2, EPERM),
    REFUSE_CALL(SYS_pivot_root, EPERM),
    REFUSE_CALL(OPEN_TREE, EPERM),
    REFUSE_CALL(MOUNT_SETATTR, EPERM),
    REFUSE_CALL(PIDFD_GETFD, EPERM),
    REFUSE_CALL(SYS_kcmp, EPERM),
    REFUSE_CALL(SYS_bpf, EPERM),
    REFUSE_CALL(SYS_perf_event_open, EPERM),
    REFUSE_CALL(SYS_userfaultfd, EPERM),
    REFUSE_CALL(SYS_keyctl, EPERM),
    REFUSE_CALL(IO_URING_SETUP, EPERM),
    ALLOW,
};

static struct sock_filter no_netns[] = {
    LOAD(nr),
    IF_EQUAL(SYS_unshare, 0, 3),
    LOAD(args[0]),
    IF_ANY(CLONE_NEWNET, 0, 1),
    REFUSE(ENOSPC),
    ALLOW,
};

static struct sock_filter no_mount[] = {LOAD(nr), REFUSE_CALL(SYS_mount, EACCES), ALLOW};

static struct sock_filter no_move[] = {LOAD(nr), REFUSE_CALL(MOVE_MOUNT, EPERM), ALLOW};
static struct sock_filter no_open_tree[] = {LOAD(nr), REFUSE_CALL(OPEN_TREE, ENOSYS), ALLOW};

static struct sock_filter no_pivot[] = {LOAD(nr), REFUSE_CALL(SYS_pivot_root, EPERM), ALLOW};

static struct sock_filter no_landlock[] = {LOAD(nr), REFUSE_CALL(LANDLOCK_CREATE_RULESET, ENOSYS), ALLOW};

static struct sock_filter no_setattr[] = {LOAD(nr), REFUSE_CALL(MOUNT_SETATTR, ENOSYS), ALLOW};

static struct sock_filter no_auxv[] = {
    LOAD(nr),
    IF_EQUAL(SYS_prctl, 0, 3),
    LOAD(args[0]),
    IF_EQUAL(GET_AUXV, 0, 1),
    REFUSE(EINVAL),
    ALLOW,
};

static struct sock_filter no_killable_wait[] = {
    LOAD(nr),
    IF_EQUAL(SYS_seccomp, 0, 3),
    LOAD(args[1]),
    IF_ANY(WAIT_KILLABLE_RECV, 0, 1),
    REFUSE(EINVAL),
    ALLOW,
};

#define FILTER(feature, code) {feature, {COUNT(code), code}}

static const struct {
    const char *feature;
    struct sock_fprog program;
} filters[] = {
    FILTER("userns", no_userns),    /* Ubuntu 24.04 */
    FILTER("container", no_userns), /* Docker, Kubernetes */
    FILTER("container", no_privileged_calls),
    FILTER("netns", no_netns),            /* user.max_net_namespaces=0 */
    FILTER("mount", no_mount),            /* Docker's AppArmor profile */
    FILTER("move_mount", no_move),        /* a profile that lists only the older calls */
    FILTER("open_tree", no_open_tree),    /* Linux before 5.2 */
    FILTER("pivot", no_pivot),            /* Docker with CAP_SYS_ADMIN */
    FILTER("auxv", no_auxv),              /* Linux before 6.4 */
    FILTER("killable", no_killable_wait), /* RHEL 9 */
    FILTER("landlock", no_landlock),      /* gVisor */
    FILTER("setattr", no_setattr),        /* gVisor, Linux before 5.12 */
};

/* Returns 0 if the feature is known, and is now denied. */
static int deny(const char *feature) {
    int unknown = 1;
    for (size_t index = 0; index < COUNT(filters); index++) {
        if (strcmp(filters[index].feature, feature)) continue;
        if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filters[index].program)) return 1;
        unknown = 0;
    }
    errno = EINVAL;
    return unknown;
}

int main(int argc, char **argv) {
    if (argc < 3) {
        fputs("usage: deny FEATURE[,FEATURE]... COMMAND...\n", stderr);
        return 2;
    }
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    for (char *feature = strtok(argv[1], ","); feature; feature = strtok(NULL, ",")) {
        if (deny(feature)) {
            fprintf(stderr, "deny: cannot deny %s: %s\n", feature, strerror(errno));
            return 2;
        }
    }
    execvp(argv[2], argv + 2);
    perror(argv[2]);
    return 127;
}
