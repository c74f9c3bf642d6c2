/* What the engine uses of Linux and old headers lack. A machine's headers are often older than its
 * kernel, and the numbers never change. */
#pragma once
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#ifndef F_ADD_SEALS
#define F_ADD_SEALS 1033
#define F_SEAL_SHRINK 2
#endif
#ifndef MADV_WIPEONFORK
#define MADV_WIPEONFORK 18
#endif
#ifndef MAP_FIXED_NOREPLACE
#define MAP_FIXED_NOREPLACE 0x100000
#endif
#ifndef MFD_CLOEXEC
#define MFD_CLOEXEC 1
#define MFD_ALLOW_SEALING 2
#endif
#ifndef PTRACE_EVENT_SECCOMP
#define PTRACE_EVENT_SECCOMP 7
#endif
#ifndef PTRACE_EVENT_STOP
#define PTRACE_EVENT_STOP 128
#endif
#ifndef PTRACE_O_EXITKILL
#define PTRACE_O_EXITKILL 0x100000
#endif
#ifndef SYS_preadv2
#define SYS_preadv2 327
#define SYS_pwritev2 328
#endif

enum { CLONE3 = 435, CLOSE_RANGE = 436, ONLY_ON_EXEC = 1 << 2 };

/* PTRACE_GET_SYSCALL_INFO, which glibc describes from 2.31. A seccomp stop fills in `entry`. */
#define GET_SYSCALL_INFO 0x420e
enum { AT_NO_SYSCALL, AT_ENTRY, AT_EXIT, AT_SECCOMP };
typedef struct {
    uint8_t op;
    uint32_t arch;
    uint64_t instruction_pointer, stack_pointer;
    union {
        struct {
            uint64_t nr, args[6];
        } entry;
        struct {
            int64_t rval;
        } exit;
    };
} SyscallInfo;

/* The beginning of `struct tcp_info`, as of Linux 4.19. */
typedef struct {
    uint8_t state, skipped_to_120[119];
    uint64_t bytes_acked, bytes_received, skipped_to_144;
    uint32_t notsent_bytes, skipped_to_200[13];
    uint64_t bytes_sent, bytes_retrans;
} TcpInfo;
