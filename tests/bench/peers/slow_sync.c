// An LD_PRELOAD shim that stands in for a slower disk: cc -O2 -shared -fPIC slow_sync.c -o slow_sync.so
//
//   SLOW_SYNC_MS     each fsync and fdatasync returns this many milliseconds later
//   SYNC_COUNT_FILE  each one appends a byte to this file
//
// It sees only calls through the dynamic C library: not static programs, raw system calls or O_DSYNC.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static long long delay_ns;
static char *count_file;

// Copied at load, because PostgreSQL writes its process title over the environment.
__attribute__((constructor)) static void read_settings(void) {
    const char *ms = getenv("SLOW_SYNC_MS");
    const char *file = getenv("SYNC_COUNT_FILE");
    if (ms) delay_ns = (long long)(atof(ms) * 1e6);
    if (file && *file) count_file = strdup(file);
}

// Opened each time, because the program may close descriptors that it does not know.
static void count(void) {
    int fd = open(count_file, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0 || write(fd, ".", 1) != 1) abort(); // A count that is too low would pass for a result.
    close(fd);
}

static void delay(void) {
    struct timespec left = {delay_ns / 1000000000, delay_ns % 1000000000};
    while (nanosleep(&left, &left) < 0 && errno == EINTR) {}
}

static int slow(long call, int fd) {
    int result = (int)syscall(call, fd);
    int error = errno;
    if (count_file) count();
    if (delay_ns > 0) delay();
    errno = error;
    return result;
}

int fsync(int fd) { return slow(SYS_fsync, fd); }

int fdatasync(int fd) { return slow(SYS_fdatasync, fd); }
