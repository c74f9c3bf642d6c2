/* JSON-RPC on a program's standard streams, which is how an MCP server is spoken to. A program between two
 * pipes has its input followed until its first read. Only if that is JSON-RPC is anything reported. */
#include "sockets.h"
#include "tracee.h"
#include "traps.h"

#include <dirent.h>
#include <sys/stat.h>

enum { LOOKED_AT_BYTES = 4096 };

/* The inode of a pipe or a socket, or 0. */
uint64_t stdio_channel(const Task *task, int fd) {
    char link[64];
    struct stat file;
    snprintf(link, sizeof link, "/proc/%d/fd/%d", task->tid, fd);
    return stat(link, &file) == 0 && (S_ISFIFO(file.st_mode) || S_ISSOCK(file.st_mode)) ? file.st_ino : 0;
}

void stdio_executed(Task *task) {
    Process *process = task->process;
    process->output = stdio_channel(task, STDOUT_FILENO);
    if (process->output && !socket_find(process, STDIN_FILENO) && stdio_channel(task, STDIN_FILENO))
        socket_attach(process, STDIN_FILENO, socket_new(KIND_STDIO));
}

/* By now the program may have moved its output to another number, out of the way of stray prints. */
static void follow_output(Task *task, Socket *socket) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd", task->tid);
    inject_reveal(task);
    DIR *folder = opendir(path);
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        int fd = atoi(entry->d_name);
        if (fd && stdio_channel(task, fd) == task->process->output &&
            !socket_find(task->process, (uint64_t)fd))
            socket_attach(task->process, fd, socket);
    }
    if (folder) closedir(folder);
    traps_update(task);
}

static bool begins_rpc(Task *task, const Span *spans, size_t count, uint64_t size) {
    char head[LOOKED_AT_BYTES];
    size = memory_gather(task, spans, count, head, MIN(size, sizeof head));
    return size && head[0] == '{' &&
           (memmem(head, size, "\"jsonrpc\"", 9) || memmem(head, size, "\"method\"", 8));
}

void stdio_moved(Task *task, Socket *socket, bool written, const Span *spans, size_t count, uint64_t size) {
    if (socket->state == SOCKET_UNKNOWN) {
        bool is_rpc = !written && task->process->output && begins_rpc(task, spans, count, size);
        socket->state = is_rpc ? SOCKET_RPC : SOCKET_IGNORED;
        if (is_rpc) follow_output(task, socket);
    }
    if (socket->state == SOCKET_RPC)
        memory_emit(task, socket_record(task, socket, written ? RECORD_RPC_WRITTEN : RECORD_RPC_READ), spans,
                    count, size);
}
