// Preloaded into a broker, to hold up or fail its syncs and to move its wall clock.
// It obeys files in the folder SHIM_FOLDER, which is defined when it is compiled.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int sync_when_allowed(long call, int file) {
    while (access(SHIM_FOLDER "/hold", F_OK) == 0) {
        close(open(SHIM_FOLDER "/held", O_CREAT | O_WRONLY, 0600));
        usleep(2000);
    }
    if (access(SHIM_FOLDER "/fail", F_OK) == 0) {
        errno = EIO;
        return -1;
    }
    return (int)syscall(call, file);
}

int fsync(int file) { return sync_when_allowed(SYS_fsync, file); }

int fdatasync(int file) { return sync_when_allowed(SYS_fdatasync, file); }

// While the file "clock" exists, the wall clock stands at that file's modification time.
int clock_gettime(clockid_t clock, struct timespec *time) {
    struct stat file;
    if (clock == CLOCK_REALTIME && stat(SHIM_FOLDER "/clock", &file) == 0) {
        *time = file.st_mtim;
        return 0;
    }
    return (int)syscall(SYS_clock_gettime, clock, time);
}
