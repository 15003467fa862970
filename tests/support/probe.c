/* What a shell cannot ask of the kernel. `probe ACTION [ARGUMENT]` exits with 0 if it worked. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/un.h>
#include <sys/xattr.h>
#include <unistd.h>

#define ACTION(name) if (!strcmp(action, name))

static struct sockaddr_in inet = {.sin_family = AF_INET};
static struct sockaddr_un local = {.sun_family = AF_UNIX};

/* A name that starts with @ is abstract. */
static socklen_t name_local(const char *name) {
    strncpy(local.sun_path, name, sizeof local.sun_path - 1);
    if (*name == '@') *local.sun_path = 0;
    return offsetof(struct sockaddr_un, sun_path) + strlen(name);
}

static int talk_to_self(int family, void *address, socklen_t size) {
    int server = socket(family, SOCK_STREAM, 0), client = socket(family, SOCK_STREAM, 0);
    char byte;
    return bind(server, address, size) || listen(server, 1) || getsockname(server, address, &size) ||
           connect(client, address, size) || write(client, "a", 1) != 1 ||
           read(accept(server, NULL, NULL), &byte, 1) != 1;
}

static int fails(const char *action, const char *text) {
    int number = atoi(text), pair[2];
    inet.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    inet.sin_port = htons(number);

    ACTION("tcp") return connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&inet, sizeof inet);
    ACTION("fast-open") {
        return sendto(socket(AF_INET, SOCK_STREAM, 0), "a", 1, MSG_FASTOPEN, (void *)&inet, sizeof inet) != 1;
    }
    ACTION("udp") return sendto(socket(AF_INET, SOCK_DGRAM, 0), "a", 1, 0, (void *)&inet, sizeof inet) != 1;
    ACTION("unix") return connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&local, name_local(text));
    ACTION("pair-to") {
        return socketpair(AF_UNIX, SOCK_DGRAM, 0, pair) ||
               sendto(*pair, "a", 1, 0, (void *)&local, name_local(text)) != 1 ||
               recv(pair[1], &number, 1, MSG_DONTWAIT) == 1;
    }
    ACTION("untie") return setsockopt(socket(AF_INET, SOCK_STREAM, 0), SOL_SOCKET, SO_BINDTODEVICE, "", 0);
    /* Even a bind that fails moves the socket to the address's device, here one that is not there. */
    ACTION("retie") {
        struct sockaddr_in6 link = {AF_INET6, .sin6_addr.s6_addr = {0xfe, 0x80}, .sin6_scope_id = 99999};
        int own = socket(AF_INET6, SOCK_STREAM, 0), device = 0;
        bind(own, (void *)&link, sizeof link);
        return getsockopt(own, SOL_SOCKET, SO_BINDTOIFINDEX, &device, &(socklen_t){sizeof device}) || device != 99999;
    }
    /* As libc does, to sort a name's addresses. */
    ACTION("route") return connect(socket(AF_INET, SOCK_DGRAM, 0), (void *)&inet, sizeof inet);
    ACTION("serve-tcp") return talk_to_self(AF_INET, &inet, sizeof inet);
    ACTION("serve-unix") return talk_to_self(AF_UNIX, &local, name_local(text));

    ACTION("truncate") return truncate(text, 0);
    /* Neither access mode allows writing, and both truncate. */
    ACTION("open-truncating") return open(text, O_RDONLY | O_TRUNC) < 0 && open(text, O_ACCMODE | O_TRUNC) < 0;
    ACTION("openat2-truncating") return syscall(437, AT_FDCWD, text, (long long[3]){O_TRUNC}, 24) < 0;
    /* Turns each 2 into a 1. After the read, tmpfs takes the write without moving any time. */
    ACTION("mmap") {
        volatile char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, open(text, O_RDWR), 0);
        for (; *page; page++) if (*page == '2') *page = '1';
        return 0;
    }
    ACTION("fchmod") return fchmod(open(text, O_RDONLY), 0666);
    ACTION("futimens") return futimens(open(text, O_RDONLY), NULL);
    ACTION("lchmod") return fchmodat(AT_FDCWD, text, 0600, AT_SYMLINK_NOFOLLOW);
    /* A file system that has no attributes refuses before any sandbox could. */
    ACTION("xattr") return setxattr(text, "user.probe", "a", 1, 0);
    ACTION("chattr") {
        int file = open(text, O_RDONLY), flags = 0;
        return ioctl(file, FS_IOC_GETFLAGS, &flags) || ioctl(file, FS_IOC_SETFLAGS, &flags);
    }

    ACTION("tgkill") return syscall(SYS_tgkill, number, number, 0);
    ACTION("tkill") return syscall(SYS_tkill, number, SIGKILL);
    ACTION("prlimit") return prlimit(number, RLIMIT_NOFILE, &(struct rlimit){0, 0}, NULL);
    ACTION("renice") return setpriority(PRIO_PROCESS, number, 19);
    ACTION("shm") return shmget(number, 0, 0) < 0;
    ACTION("userns") return unshare(CLONE_NEWUSER);

    ACTION("pty") {
        int master = posix_openpt(O_RDWR);
        return grantpt(master) || unlockpt(master) || open(ptsname(master), O_RDWR | O_NOCTTY) < 0;
    }
    ACTION("posix-shm") return shm_open(text, O_CREAT | O_RDWR, 0600) < 0 || shm_unlink(text);
    ACTION("hog") {
        size_t size = (size_t)number << 20;
        memset(malloc(size), 1, size);
        return sleep(60);
    }
    /* Owns a shared memory segment, lets anyone trace it, and holds SIGURG pending. */
    ACTION("stand-by") {
        sigset_t held;
        sigemptyset(&held);
        sigaddset(&held, SIGURG);
        sigprocmask(SIG_BLOCK, &held, NULL);
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
        int segment = shmget(getpid(), 1, IPC_CREAT | IPC_EXCL | 0600);
        write(1, "\n", 1);
        getchar();
        return shmctl(segment, IPC_RMID, NULL);
    }
    abort();
}

int main(int argc, char **argv) {
    if (!fails(argv[1], argc > 2 ? argv[2] : "")) return 0;
    perror(argv[1]);
    return 1;
}
