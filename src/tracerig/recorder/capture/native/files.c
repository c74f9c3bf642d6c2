/* The syscalls that open, make, remove and rename files. Paths are looked up through the tracee's /proc
 * entry, so they mean what they mean to it. No content is read. */
#include "files.h"
#include "queue.h"
#include "tracee.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

enum { PREFIX_BYTES = 48, EXCHANGES = 2 /* RENAME_EXCHANGE */ };

Files files_wanted;

const FileCall file_calls[] = {
    {SYS_openat, DOES_OPEN, {0, 1}, 2, {0}},
    {SYS_open, DOES_OPEN, {NONE, 0}, 1, {0}},
    {OPENAT2, DOES_OPEN, {0, 1}, NONE, {0}},
    {SYS_creat, DOES_OPEN, {NONE, 0}, NONE, {0}},
    {SYS_truncate, DOES_TRUNCATE, {NONE, 0}, NONE, {0}},
    {SYS_mkdir, DOES_MAKE, {NONE, 0}, NONE, {0}},
    {SYS_mkdirat, DOES_MAKE, {0, 1}, NONE, {0}},
    {SYS_mknod, DOES_MAKE, {NONE, 0}, NONE, {0}},
    {SYS_mknodat, DOES_MAKE, {0, 1}, NONE, {0}},
    {SYS_link, DOES_MAKE, {NONE, 1}, NONE, {0}},
    {SYS_linkat, DOES_MAKE, {2, 3}, NONE, {0}},
    {SYS_symlink, DOES_MAKE, {NONE, 1}, NONE, {0}},
    {SYS_symlinkat, DOES_MAKE, {1, 2}, NONE, {0}},
    {SYS_unlink, DOES_REMOVE, {NONE, 0}, NONE, {0}},
    {SYS_unlinkat, DOES_REMOVE, {0, 1}, NONE, {0}},
    {SYS_rmdir, DOES_REMOVE, {NONE, 0}, NONE, {0}},
    {SYS_rename, DOES_RENAME, {NONE, 1}, NONE, {NONE, 0}},
    {SYS_renameat, DOES_RENAME, {2, 3}, NONE, {0, 1}},
    {SYS_renameat2, DOES_RENAME, {2, 3}, 4, {0, 1}},
};
const size_t file_call_count = COUNT(file_calls);

/* A way for the tracer to reach a path of the tracee's: a link in /proc, a slash, and that path. */
typedef struct {
    char text[PREFIX_BYTES + PATH_MAX];
    char *path;
} Route;

const FileCall *file_call_of(const Task *task) {
    for (const FileCall *call = file_calls; files_wanted && call < file_calls + file_call_count; call++)
        if (call->number == task->call.number) return call;
    return NULL;
}

static uint64_t flags_of(Task *task, const FileCall *call) {
    uint64_t flags = call->number == SYS_creat ? O_CREAT | O_WRONLY | O_TRUNC : 0;
    if (call->number == OPENAT2 && !FETCH(task, task->call.args[2], &flags)) return O_PATH;
    return call->flags == NONE ? flags : task->call.args[call->flags];
}

static bool may_change(uint64_t flags) { return flags & (O_ACCMODE | O_CREAT | O_TRUNC); }

static bool find_route(Task *task, Operand operand, Route *route) {
    char path[PATH_MAX];
    size_t got = memory_read(task, task->call.args[operand.path], path, sizeof path);
    size_t length = strnlen(path, got);
    if (!length || length == got) return false;
    while (length > 1 && path[length - 1] == '/') path[--length] = '\0';
    int folder = operand.folder == NONE ? AT_FDCWD : (int)task->call.args[operand.folder];
    /* These mean the tracer itself when it follows them. */
    static const char *const own[][2] = {
        {"/proc/self/", ""}, {"/proc/thread-self/", ""}, {"/dev/fd/", "fd/"}};
    const char *rest = path;
    int prefix = path[0] == '/'       ? sprintf(route->text, "/proc/%d/root/", task->tid)
                 : folder == AT_FDCWD ? sprintf(route->text, "/proc/%d/cwd/", task->tid)
                                      : sprintf(route->text, "/proc/%d/fd/%d/", task->tid, folder);
    for (size_t index = 0; index < COUNT(own); index++) {
        if (strncmp(path, own[index][0], strlen(own[index][0]))) continue;
        prefix = sprintf(route->text, "/proc/%d/%s", task->tid, own[index][1]);
        rest += strlen(own[index][0]);
    }
    route->path = strcpy(route->text + prefix, rest);
    inject_reveal(task);
    return true;
}

static size_t read_link(const char *link, char *into) {
    ssize_t size = readlink(link, into, PATH_MAX - 1);
    into[size < 0 ? 0 : size] = '\0';
    return strlen(into);
}

/* Writes the absolute path, with the links among its folders resolved if they exist. Returns its size. */
static size_t spell(Route *route, char *into) {
    char link[PREFIX_BYTES], *name = strrchr(route->text, '/');
    *name = '\0';
    int folder = open(route->text, O_PATH | O_DIRECTORY | O_CLOEXEC);
    *name = '/';
    if (folder < 0) *(name = route->path - 1) = '\0';
    else sprintf(link, "/proc/self/fd/%d", folder);
    size_t size = read_link(folder < 0 ? route->text : link, into);
    *name = '/';
    if (folder >= 0) close(folder);
    return size + strlen(strcpy(into + size, name)) + 1;
}

static uint64_t stamp_of(const struct stat *file) {
    return (uint64_t)(file->st_mtim.tv_sec * INT64_C(1000000000) + file->st_mtim.tv_nsec + file->st_size);
}

/* Only now can it be seen whether the file was there. */
void file_entered(Task *task, const FileCall *call) {
    uint64_t flags = flags_of(task, call);
    bool reads = call->does == DOES_OPEN && !may_change(flags);
    if (call->does == DOES_OPEN && flags & (O_DIRECTORY | O_PATH)) return;
    if (reads && files_wanted != FILES_ALL) return;
    task->awaits_exit = true;
    Route route;
    struct stat file = {0};
    if (reads || call->does == DOES_MAKE) return;
    task->file.existed = find_route(task, call->target, &route) &&
                         (call->does == DOES_OPEN ? stat : lstat)(route.text, &file) == 0;
    task->file.is_folder = S_ISDIR(file.st_mode);
    task->file.stamp = stamp_of(&file);
}

static FileChange change_by_opening(const Task *task, uint64_t flags) {
    if (!may_change(flags)) return FILE_READ;
    if (flags & O_CREAT && (flags & O_EXCL || !task->file.existed)) return FILE_CREATED;
    if (flags & O_TRUNC) return FILE_MODIFIED;
    return flags & O_ACCMODE ? FILE_OPENED : FILE_READ;
}

static void report(Task *task, int change, long result, const char *paths, size_t size) {
    if ((change & ~FILE_IS_FOLDER) == FILE_READ && files_wanted != FILES_ALL) return;
    Record record = task_record(task, RECORD_FILE, change, task->file.stamp);
    record.value = result < 0 ? -result : 0;
    emit(record, paths, size);
}

static bool is_regular(const char *path) {
    struct stat file;
    return !stat(path, &file) && S_ISREG(file.st_mode) && file.st_nlink;
}

/* The new descriptor says where a path led. */
static void opened(Task *task, uint64_t flags, long fd) {
    char link[PREFIX_BYTES], path[PATH_MAX];
    sprintf(link, "/proc/%d/fd/%ld", task->tid, fd);
    inject_reveal(task);
    size_t size = read_link(link, path) + 1;
    /* The link is the slower way, but it also leads into another mount namespace. */
    if (path[0] != '/' || !(is_regular(path) || is_regular(link))) return;
    FileChange change = change_by_opening(task, flags);
    if (change == FILE_OPENED && (flags & O_ACCMODE) == O_RDWR) report(task, FILE_READ, 0, path, size);
    report(task, (int)change, 0, path, size);
}

void file_returned(Task *task, const FileCall *call, long result) {
    static char paths[2 * (2 * PATH_MAX + 1)];
    uint64_t flags = flags_of(task, call);
    Route route;
    struct stat file;
    if (call->does == DOES_OPEN && result >= 0) {
        opened(task, flags, result);
        return;
    }
    if (is_interruption(result) || !find_route(task, call->target, &route)) return;
    bool is_new = call->does == DOES_MAKE || call->does == DOES_RENAME;
    bool is_folder = is_new ? lstat(route.text, &file) == 0 && S_ISDIR(file.st_mode)
                            : call->does == DOES_REMOVE && task->file.is_folder;
    size_t target = spell(&route, paths), size = target;
    FileChange change = FILE_MODIFIED;
    if (call->does == DOES_OPEN) change = change_by_opening(task, flags);
    if (call->does == DOES_MAKE) change = FILE_CREATED;
    if (call->does == DOES_REMOVE) change = FILE_DELETED;
    if (call->does == DOES_RENAME) {
        if (!find_route(task, call->source, &route)) return;
        size += spell(&route, paths + target);
        if (flags & EXCHANGES) report(task, FILE_MODIFIED, result, paths + target, size - target);
        else change = task->file.existed ? FILE_REPLACED : FILE_RENAMED;
    }
    is_folder |= call->number == SYS_mkdir || call->number == SYS_mkdirat || call->number == SYS_rmdir;
    report(task, (int)change | (is_folder ? FILE_IS_FOLDER : 0), result, paths,
           change == FILE_MODIFIED ? target : size);
}
