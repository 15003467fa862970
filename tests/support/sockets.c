/* Servers and clients, on loopback and on unix sockets. `sockets ACTION [A [B]]` exits with 0 if it
 * worked. An address is a port, a path, or an abstract name that starts with @. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

#define ACTION(name) if (!strcmp(action, name))
#define CHECK(condition) \
    ((condition) ? 0 : (fprintf(stderr, "line %d: %s: %m\n", __LINE__, #condition), exit(1), 0))
#define FAILS(call, error) CHECK((call) < 0 && errno == error)

enum { ROUNDS = 300 };

typedef struct {
    union {
        struct sockaddr any;
        struct sockaddr_in inet;
        struct sockaddr_un local;
    };
    socklen_t size;
} Address;

static Address parse(const char *text) {
    Address address = {.local = {AF_UNIX}, .size = offsetof(struct sockaddr_un, sun_path) + strlen(text)};
    if (*text >= '0' && *text <= '9') {
        address.inet = (struct sockaddr_in){AF_INET, htons(atoi(text)), {htonl(INADDR_LOOPBACK)}};
        address.size = sizeof address.inet;
    } else {
        strcpy(address.local.sun_path, text);
        if (*text == '@') *address.local.sun_path = 0;
    }
    return address;
}

static int stream(Address address) { return socket(address.any.sa_family, SOCK_STREAM, 0); }
static int join(int client, Address address) { return connect(client, &address.any, address.size); }
static int attach(int server, Address address) { return bind(server, &address.any, address.size); }

static Address name_of(int socket) {
    Address address = {.size = sizeof address.local};
    CHECK(!getsockname(socket, &address.any, &address.size));
    return address;
}

static int listen_on(Address address, int backlog) {
    int server = stream(address);
    CHECK(!attach(server, address) && !listen(server, backlog));
    return server;
}

/* The server sees the client's byte, and then that it has closed. */
static void talk(int server, int client) {
    char byte;
    CHECK(write(client, "a", 1) == 1 && !close(client));
    int peer = accept(server, NULL, NULL);
    CHECK(read(peer, &byte, 1) == 1 && read(peer, &byte, 1) == 0 && !close(peer));
}

static void wait_until_connected(int client) {
    int error = -1;
    CHECK(poll(&(struct pollfd){client, POLLOUT}, 1, -1) == 1);
    CHECK(!getsockopt(client, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error}) && !error);
}

/* What programs expect of any stream socket. */
static void behave(Address address) {
    /* A socket that is bound and closed leaves its address free. */
    int probe = stream(address), is_file = address.any.sa_family == AF_UNIX && *address.local.sun_path;
    CHECK(!attach(probe, address));
    address = name_of(probe);
    close(probe);
    if (is_file) unlink(address.local.sun_path);

    int client = stream(address);
    FAILS(join(client, address), (is_file ? ENOENT : ECONNREFUSED));
    int server = listen_on(address, 1);
    Address named = name_of(server);
    CHECK(named.size == address.size && !memcmp(&named, &address, address.size));
    FAILS(attach(stream(address), address), EADDRINUSE);
    CHECK(!listen(server, 8) && !join(client, address));
    talk(server, client);

    client = socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK, 0);
    CHECK(!join(client, address) || errno == EINPROGRESS);
    wait_until_connected(client);
    CHECK(fcntl(client, F_GETFL) & O_NONBLOCK);
    talk(server, client);

    close(server);
    FAILS(join(stream(address), address), ECONNREFUSED);
}

/* Leaves a process that tells each client the word. It sets every option that shares a port. */
static void serve(Address address, const char *word) {
    int server = stream(address), on = 1;
    setsockopt(server, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    setsockopt(server, SOL_SOCKET, SO_REUSEPORT, &on, sizeof on);
    CHECK(!attach(server, address) && !listen(server, 8));
    CHECK(name_of(server).inet.sin_port == address.inet.sin_port);
    if (fork()) return;
    for (int peer; (peer = accept(server, NULL, NULL)) >= 0; close(peer)) write(peer, word, strlen(word));
}

static void fetch(Address address) {
    char word[64] = "";
    int client = stream(address);
    CHECK(!join(client, address) && read(client, word, sizeof word - 1) > 0);
    puts(word);
}

static Address own, other, racing;

/* Keeps changing what an address means: in memory, and where a symlink leads. */
static void *flip(void *unused) {
    for (int turn = 0;; turn++) {
        racing = turn & 1 ? own : other;
        if (own.any.sa_family != AF_UNIX || !*own.local.sun_path || turn % 63) continue;
        symlink(racing.local.sun_path, "next");
        rename("next", "link");
    }
}

/* The test's own listener at `other` tells whether any attempt got through. */
static void race(void) {
    int server = listen_on(own, 1), reached = 0;
    Address link = parse("link");
    own = name_of(server);
    pthread_create(&(pthread_t){0}, NULL, flip, NULL);
    for (int round = 0; round < ROUNDS || reached < 10; round++) {
        int client = socket(own.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK, 0);
        connect(client, round & 1 ? &racing.any : &link.any, own.any.sa_family == AF_UNIX ? sizeof own.local : own.size);
        if (poll(&(struct pollfd){server, POLLIN}, 1, 0) == 1) reached += !close(accept(server, NULL, NULL));
        close(client);
    }
    join(socket(other.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK, 0), other);
}

/* Closes a socket, and waits up to so many milliseconds for the kernel to release it. Only then does
 * it give up its port, and leave an epoll set. */
static void release(int socket, int milliseconds) {
    int set = epoll_create1(0);
    char path[64], members[512];
    CHECK(!epoll_ctl(set, EPOLL_CTL_ADD, socket, &(struct epoll_event){EPOLLOUT}) && !close(socket));
    sprintf(path, "/proc/self/fdinfo/%d", set);
    for (int waited = 0;; waited += 10, usleep(10000)) {
        int info = open(path, O_RDONLY), size = read(info, members, sizeof members);
        CHECK(size > 0 && !close(info));
        if (!memmem(members, size, "tfd:", 4)) return;
        CHECK(waited < milliseconds);
    }
}

/* Sends a new socket to this process, and takes it only after a long while. */
static int in_transit(void) {
    int pair[2], sent = socket(AF_INET, SOCK_STREAM, 0);
    union { struct cmsghdr head; char space[CMSG_SPACE(sizeof sent)]; } control = {{CMSG_LEN(sizeof sent), SOL_SOCKET, SCM_RIGHTS}};
    struct msghdr message = {NULL, 0, &(struct iovec){&(char){0}, 1}, 1, &control, sizeof control};
    memcpy(CMSG_DATA(&control.head), &sent, sizeof sent);
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, pair) && sendmsg(pair[0], &message, 0) == 1 && !close(sent));
    sleep(1);
    CHECK(recvmsg(pair[1], &message, 0) == 1);
    memcpy(&sent, CMSG_DATA(&control.head), sizeof sent);
    return sent;
}

/* Runs after the first thread has ended. */
static void *use_late(void *unused) {
    Address address = parse("0");
    int server = in_transit(), client = stream(address);
    sleep(1);
    CHECK(!attach(server, address) && !listen(server, 1) && !join(client, name_of(server)));
    talk(server, client);
    exit(0);
}

static void ignore(int signal) {}

int main(int argc, char **argv) {
    const char *action = argv[1];
    Address address = parse(argc > 2 ? argv[2] : "");
    ACTION("behave") behave(address);
    ACTION("serve") serve(address, argv[3]);
    ACTION("fetch") fetch(address);
    ACTION("race") own = address, other = parse(argv[3]), race();
    ACTION("private") prctl(PR_SET_DUMPABLE, 0), behave(address);
    ACTION("datagram") {
        int socket_ = socket(address.any.sa_family, SOCK_DGRAM, 0);
        CHECK(socket_ >= 0 && !attach(socket_, address));
        address = name_of(socket_);
        CHECK(sendto(socket_, "a", 1, MSG_NOSIGNAL, &address.any, address.size) == 1);
    }
    ACTION("pair") {
        int pair[2];
        char bytes[8];
        CHECK(!socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair));
        CHECK(write(pair[0], "a", 1) == 1 && write(pair[0], "bc", 2) == 2 && fcntl(pair[1], F_GETFD));
        CHECK(read(pair[1], bytes, 8) == 1 && read(pair[1], bytes, 8) == 2);
        FAILS(read(pair[1], bytes, 8), EAGAIN);
    }
    /* Sockets that never connect or listen. B is how many milliseconds each may outlive its `close`. */
    ACTION("release") {
        int unused = stream(address), bound = stream(address), refused = stream(address);
        int datagram = socket(AF_INET, SOCK_DGRAM, 0), local = socket(AF_UNIX, SOCK_STREAM, 0);
        CHECK(!attach(bound, address) && !attach(datagram, address));
        FAILS(join(refused, name_of(bound)), ECONNREFUSED);
        int all[] = {unused, bound, refused, datagram, local};
        for (int index = 0; index < 5; index++) release(all[index], atoi(argv[3]));
    }
    /* A connection that waits for room in the queue. */
    ACTION("abandon") {
        int server = listen_on(address, 0), second = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
        CHECK(!join(stream(address), name_of(server)));
        FAILS(join(second, name_of(server)), EINPROGRESS);
        release(second, atoi(argv[3]));
    }
    ACTION("late") pthread_create(&(pthread_t){0}, NULL, use_late, NULL), pthread_exit(NULL);
    /* More sockets than the broker may keep: unused, bound and listening ones. */
    ACTION("churn") {
        for (int round = 0; round < 2 * ROUNDS; round++) {
            int server = stream(address);
            CHECK(server >= 0 && (round % 3 < 1 || !attach(server, address)) && (round % 3 < 2 || !listen(server, 1)));
            close(server);
        }
    }
    /* As Go's runtime does, signals keep arriving during the calls. */
    ACTION("interrupted") {
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore, .sa_flags = SA_RESTART}, NULL);
        for (int round = 0; round < ROUNDS; round++) {
            int server = stream(address), client = stream(address);
            setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 1 + round}}, NULL);
            CHECK(!attach(server, address) && !listen(server, 1) && !join(client, name_of(server)));
            talk(server, client);
            close(server);
        }
    }
    /* Never returns, because nothing accepts. */
    ACTION("block") for (listen_on(address, 0);;) CHECK(!join(stream(address), address));
    /* The last connection finds the queue full, and is made only when there is room. */
    ACTION("queue") {
        int server = listen_on(address, 0), first = stream(address);
        int second = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
        CHECK(!join(first, name_of(server)));
        FAILS(join(second, name_of(server)), EINPROGRESS);
        talk(server, first);
        wait_until_connected(second);
        talk(server, second);
    }
    return 0;
}
