// Preloaded into Stepwell and PostgreSQL. It asks the suite before each call that changes what is durable, and moves
// the wall clock. shim.py is the other end.
//
// Stepwell makes its file calls without libc, so they are caught by a seccomp filter, which raises SIGSYS.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/un.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#if defined(__x86_64__)
static const int REGISTERS[] = {REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8};
#define ARGUMENT(context, n) (context)->uc_mcontext.gregs[REGISTERS[n]]
#define RESULT(context) (context)->uc_mcontext.gregs[REG_RAX]
#elif defined(__aarch64__)
#define ARGUMENT(context, n) (context)->uc_mcontext.regs[n]
#define RESULT(context) (context)->uc_mcontext.regs[0]
#else
#error "the fault suite runs on x86-64 and AArch64"
#endif

// The filter lets a call through if this is its sixth argument, which none of these calls has.
#define PASS 0x5717e11

// A sync is never made for real: the suite keeps its own copy of what is durable.
enum handling { ASK_AND_SKIP, ASK, ASK_IF_FULL };

static const struct call {
    int number;
    const char *kind;
    enum handling handling;
    int descriptor, name;  // Positions among the arguments. A name of 0 means that there is none.
} CALLS[] = {
    {SYS_fsync, "sync", ASK_AND_SKIP, 0, 0},    {SYS_fdatasync, "sync", ASK_AND_SKIP, 0, 0},
    {SYS_syncfs, "syncfs", ASK_AND_SKIP, 0, 0}, {SYS_renameat, "rename", ASK, 2, 3},
    {SYS_renameat2, "rename", ASK, 2, 3},       {SYS_mkdirat, "mkdir", ASK, 0, 1},
    {SYS_unlinkat, "unlink", ASK, 0, 1},        {SYS_pwrite64, "write", ASK_IF_FULL, 0, 0},
    {SYS_pwritev, "write", ASK_IF_FULL, 0, 0},
};
#define COUNT (sizeof CALLS / sizeof *CALLS)

static volatile struct { int64_t clock_offset, offset_last_read, disk_is_full; } *dials;
static struct sockaddr_un suite = {.sun_family = AF_UNIX};
static int writes;
static int (*real_clock)(clockid_t, struct timespec *);

static void die(const char *what) {
    perror(what);
    _exit(99);
}

// Returns 0, or the error that the call is to fail with.
static int ask(const struct call *call, int descriptor, const char *name) {
    static __thread int line, owner;
    if (owner != getpid()) {
        if (owner) close(line);
        owner = getpid();
        line = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
        if (connect(line, (struct sockaddr *)&suite, sizeof suite)) die("shim: connect");
    }
    struct { int32_t descriptor; char kind[8], name[512]; } question = {.descriptor = descriptor};
    strncpy(question.kind, call->kind, sizeof question.kind - 1);
    strncpy(question.name, name, sizeof question.name - 1);
    if (send(line, &question, sizeof question, MSG_NOSIGNAL) < 0) die("shim: send");
    int32_t answer;
    ssize_t size;
    do size = recv(line, &answer, sizeof answer, 0);
    while (size < 0 && errno == EINTR);
    if (size != sizeof answer) die("shim: recv");
    return answer;
}

// A write is noted before it and after it, so that neither a kill nor another process's sync can come between.
// A record's size divides a page's, so it is appended whole or not at all.
static void note_write(int descriptor, int64_t offset, int64_t length) {
    struct stat file;
    if (fstat(descriptor, &file)) return;
    int64_t record[4] = {file.st_ino, offset, length};
    if (write(writes, record, sizeof record) != sizeof record) die("shim: write");
}

static void trapped(int signal, siginfo_t *info, void *untyped) {
    (void)signal;
    ucontext_t *context = untyped;
    int saved = errno, error = 0;
    long a[5], result = 0;
    for (int n = 0; n < 5; n++) a[n] = ARGUMENT(context, n);
    const struct call *call = CALLS;
    while (call->number != info->si_syscall) call++;

    if (call->handling != ASK_IF_FULL || dials->disk_is_full)
        error = ask(call, a[call->descriptor], call->name ? (const char *)a[call->name] : "");
    if (!error && call->handling != ASK_AND_SKIP) {
        if (call->number == SYS_pwrite64) note_write(a[0], a[3], a[2]);
        result = syscall(call->number, a[0], a[1], a[2], a[3], a[4], (long)PASS);
        error = result < 0 ? errno : 0;
        if (call->number == SYS_pwrite64) note_write(a[0], a[3], a[2]);
    }
    RESULT(context) = error ? -error : result;
    errno = saved;
}

static void trap_calls(void) {
    struct sigaction action = {.sa_sigaction = trapped, .sa_flags = SA_SIGINFO};
    sigfillset(&action.sa_mask);
    if (sigaction(SIGSYS, &action, NULL)) die("shim: sigaction");

    struct sock_filter filter[COUNT + 6] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        [COUNT + 1] = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[5])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PASS, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
    };
    for (size_t n = 0; n < COUNT; n++)
        filter[n + 1] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, CALLS[n].number, COUNT - n, 0);
    struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
        die("shim: seccomp");
}

static const char *setting(const char *name) {
    const char *value = getenv(name);
    if (!value) die(name);
    return value;
}

__attribute__((constructor)) static void start(void) {
    strncpy(suite.sun_path, setting("FAULTS_SOCKET"), sizeof suite.sun_path - 1);
    writes = open(setting("FAULTS_WRITES"), O_WRONLY | O_APPEND | O_CLOEXEC);
    int file = open(setting("FAULTS_DIALS"), O_RDWR);
    void *shared = mmap(NULL, sizeof *dials, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (writes < 0 || shared == MAP_FAILED) die("shim: open");
    close(file);
    dials = shared;
    // Even a frozen process ends with the suite.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    trap_calls();
}

int clock_gettime(clockid_t clock, struct timespec *now) {
    if (!real_clock) real_clock = dlsym(RTLD_NEXT, "clock_gettime");
    int result = real_clock(clock, now);
    if (!result && dials && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE))
        now->tv_sec += dials->offset_last_read = dials->clock_offset;
    return result;
}

int gettimeofday(struct timeval *now, void *zone) {
    (void)zone;
    struct timespec exact;
    int result = clock_gettime(CLOCK_REALTIME, &exact);
    *now = (struct timeval){exact.tv_sec, exact.tv_nsec / 1000};
    return result;
}

time_t time(time_t *copy) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return copy ? *copy = now.tv_sec : now.tv_sec;
}
