/* New code in a process: its executable and each library. Python is asked for the probe points. */
#include "probes.h"
#include "queue.h"
#include "sockets.h"
#include "traps.h"

#include <limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>

enum { BARE_FILES = 1021, COMMAND_BYTES = QUEUE_BYTES / 4 };

typedef struct {
    uint64_t device, inode, size, changed_s, changed_ns;
} Identity;

/* Files known to have no probe points. Starting an ordinary program then never waits for Python. */
static Identity bare[BARE_FILES];

void images_forget(void) { memset(bare, 0, sizeof bare); }

static void load(Task *task, const char *path, uint64_t start, uint64_t length, uint64_t offset) {
    struct stat file;
    if (stat(path, &file)) {
        inject_reveal(task);
        if (stat(path, &file)) {
            if (errno != ENOENT && errno != ESRCH)
                notice(task->process->pid, false, "not-probed its code could not be opened: %s",
                       strerror(errno));
            return;
        }
    }
    if (!S_ISREG(file.st_mode)) return;
    Identity identity = {file.st_dev, file.st_ino, (uint64_t)file.st_size, (uint64_t)file.st_ctim.tv_sec,
                         (uint64_t)file.st_ctim.tv_nsec};
    Identity *slot = &bare[identity.inode % BARE_FILES];
    if (memcmp(slot, &identity, sizeof identity) == 0) return;
    if (hooks.loaded(task->process->pid, task->tid, path, start, length, offset)) traps_make_room(task);
    else *slot = identity;
}

static void announce(Task *task, const char *link) {
    static char text[PATH_MAX + COMMAND_BYTES];
    ssize_t path = readlink(link, text, PATH_MAX - 1);
    size_t size = path < 0 ? 0 : (size_t)path;
    text[size++] = '\0';
    ssize_t arguments = proc_read(task->tid, "cmdline", text + size, COMMAND_BYTES);
    if (arguments > 0) size += (size_t)arguments;
    emit((Record){.kind = RECORD_EXECUTED, .pid = task->process->pid}, text, size);
}

/* A filter needs no_new_privs, under which an exec grants nothing. */
static void check_privileges(Task *task, const char *link) {
    char folder[32];
    struct stat file, process;
    snprintf(folder, sizeof folder, "/proc/%d", task->tid);
    if (stat(link, &file) || stat(folder, &process)) return;
    if ((file.st_mode & S_ISUID && file.st_uid != process.st_uid) ||
        (process.st_uid && file.st_mode & S_ISGID && file.st_gid != process.st_gid) ||
        (process.st_uid && getxattr(link, "security.capability", NULL, 0) > 0))
        notice(task->process->pid, false,
               "program-changed it is setuid or setgid or has capabilities, and a traced program gains no "
               "privileges. Run that step outside tracerig, or start tracerig as the user that it needs");
}

void image_executed(Task *task) {
    char link[64];
    snprintf(link, sizeof link, "/proc/%d/exe", task->tid);
    process_reset(task->process);
    task->process->start_stack = (uint64_t)ptrace(PTRACE_PEEKUSER, task->tid, offsetof(Regs, rsp), 0);
    announce(task, link);
    check_privileges(task, link);
    sockets_after_exec(task);
    load(task, link, 0, 0, 0);
}

/* The mapping is new, so no thread is running in the code that is about to be patched. */
void image_mapped(Task *task, uint64_t address) {
    char link[64];
    const uint64_t *args = task->call.args;
    snprintf(link, sizeof link, "/proc/%d/fd/%d", task->tid, (int)args[4]);
    load(task, link, address, args[1], args[5]);
}
