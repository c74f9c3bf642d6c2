/* The seccomp programs. A filter sees a descriptor's number, not its type, so sockets are moved to
 * a reserved range and only that is trapped. Reads there are not: a later filter can add a trap but
 * none can remove one, so reads are trapped descriptor by descriptor, once a socket proves plain. */
#include "files.h"
#include "keep.h"
#include "resume.h"
#include "sockets.h"
#include "traps.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/socket.h>

Trap reserved, quiet;

/* Holds when the low half of that argument, masked, lies in first..last. */
typedef struct {
    int argument;
    uint32_t mask, first, last;
} Test;

/* Traps the call if every test holds. */
typedef struct {
    int number;
    size_t count;
    Test tests[3];
} Rule;

typedef struct {
    size_t count;
    Rule sorted[FILTER_MAX / 4];
} Rules;

#define ANY UINT32_MAX
#define EQUALS(argument, value) {argument, ANY, value, value}
#define RULE(rules, number, ...) add(rules, (Rule){number, COUNT(((Test[]){__VA_ARGS__})), {__VA_ARGS__}})

static void add(Rules *rules, Rule rule) {
    if (rules->count == COUNT(rules->sorted)) abort();
    Rule *place = rules->sorted + rules->count++;
    for (; place > rules->sorted && place[-1].number > rule.number; place--) *place = place[-1];
    *place = rule;
}

static void put(Filter *filter, uint16_t code, uint32_t operand, size_t if_true, size_t if_false) {
    if (filter->length == FILTER_MAX) abort();
    filter->code[filter->length++] = (struct sock_filter){code, (uint8_t)if_true, (uint8_t)if_false, operand};
}

static void load(Filter *filter, size_t offset) {
    put(filter, BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset, 0, 0);
}
static void answer(Filter *filter, uint32_t action) { put(filter, BPF_RET | BPF_K, action, 0, 0); }

/* The call's number is loaded before a rule and after it. */
static void put_rule(Filter *filter, const Rule *rule) {
    put(filter, BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)rule->number, 0, rule->count ? 4 * rule->count + 2 : 1);
    for (size_t index = 0; index < rule->count; index++) {
        const Test *test = &rule->tests[index];
        size_t after = 4 * (rule->count - 1 - index) + 1;
        load(filter, offsetof(struct seccomp_data, args) + sizeof(uint64_t) * (size_t)test->argument);
        put(filter, BPF_ALU | BPF_AND | BPF_K, test->mask, 0, 0);
        put(filter, BPF_JMP | BPF_JGE | BPF_K, test->first, 0, after + 1);
        put(filter, BPF_JMP | BPF_JGT | BPF_K, test->last, after, 0);
    }
    answer(filter, SECCOMP_RET_TRACE);
    if (rule->count) load(filter, offsetof(struct seccomp_data, nr));
}

/* A binary search for the number, since every open, read and close of a file runs this. */
static void put_rules(Filter *filter, const Rule *first, const Rule *end) {
    const Rule *middle = first + (end - first) / 2;
    while (middle > first && middle[-1].number == middle->number) middle--;
    if (end - first <= 6 || middle == first) {
        while (first < end) put_rule(filter, first++);
        answer(filter, SECCOMP_RET_ALLOW);
        return;
    }
    put(filter, BPF_JMP | BPF_JGE | BPF_K, (uint32_t)middle->number, 0, 1);
    put(filter, BPF_JMP | BPF_JA, 0, 0, 0);
    size_t lower = filter->length;
    put_rules(filter, first, middle);
    filter->code[lower - 1].k = (uint32_t)(filter->length - lower);
    put_rules(filter, middle, end);
}

/* 32-bit calls are not followed; those that connect are trapped to say so. */
static void assemble(Filter *filter, const Rules *rules) {
    static const Rule i386_rules[] = {{.number = I386_SOCKETCALL}, {.number = I386_CONNECT}};
    filter->length = 0;
    load(filter, offsetof(struct seccomp_data, arch));
    put(filter, BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 6, 0);
    load(filter, offsetof(struct seccomp_data, nr));
    put_rules(filter, i386_rules, i386_rules + COUNT(i386_rules));
    load(filter, offsetof(struct seccomp_data, nr));
    put_rules(filter, rules->sorted, rules->sorted + rules->count);
}

/* Every call that moves bytes on one of `used`, or that copies, replaces or closes one of `trap`. */
static void descriptor_rules(Rules *rules, Trap used, Trap trap) {
#define IN_TRAP(argument)                                                                                    \
    {                                                                                                        \
        argument, ANY, trap.first, trap.last                                                                 \
    }
    for (const Transfer *transfer = transfers; transfer < transfers + transfer_count; transfer++)
        if (transfer->number == SYS_read && used.depth == DEPTH_BLOCKS)
            RULE(rules, SYS_read, {0, ANY, used.first, used.last}, {2, ANY, 2, ANY});
        else if (used.depth >= (transfer->writes ? DEPTH_WRITES : DEPTH_BLOCKS))
            RULE(rules, transfer->number, {transfer->fd, ANY, used.first, used.last});
    static const int first_argument[] = {SYS_close, SYS_connect, SYS_dup, SYS_dup2, SYS_dup3};
    for (size_t index = 0; index < COUNT(first_argument); index++)
        RULE(rules, first_argument[index], IN_TRAP(0));
    RULE(rules, SYS_dup2, IN_TRAP(1));
    RULE(rules, SYS_dup3, IN_TRAP(1));
    RULE(rules, SYS_fcntl, IN_TRAP(0), EQUALS(1, F_DUPFD));
    RULE(rules, SYS_fcntl, IN_TRAP(0), EQUALS(1, F_DUPFD_CLOEXEC));
    RULE(rules, SYS_getsockopt, IN_TRAP(0), EQUALS(1, SOL_SOCKET), EQUALS(2, SO_ERROR));
}

static void file_rules(Rules *rules) {
    uint32_t least = files_wanted == FILES_ALL ? 0 : 1;
    for (const FileCall *call = file_calls; files_wanted && call < file_calls + file_call_count; call++)
        if (call->does != DOES_OPEN || call->flags == NONE) add(rules, (Rule){.number = call->number});
        else
            RULE(rules, call->number, {call->flags, O_ACCMODE | O_CREAT | O_TRUNC, least, ANY},
                 {call->flags, O_DIRECTORY | O_PATH, 0, 0});
}

void filter_trap(Filter *filter, Trap trap) {
    Rules *rules = &(Rules){0};
    descriptor_rules(rules, trap, trap);
    assemble(filter, rules);
}

void filter_base(Filter *filter) {
    /* The top quarter of what both the limit and select() allow. */
    struct rlimit limit = {FD_SETSIZE, FD_SETSIZE};
    getrlimit(RLIMIT_NOFILE, &limit);
    unsigned end = (unsigned)MIN(limit.rlim_cur, FD_SETSIZE);
    quiet = (Trap){model_only ? end - end / 16 : end, end - 1, DEPTH_CONTROL};
    reserved = (Trap){end - end / 4, quiet.first - 1, DEPTH_WRITES};

    Rules *rules = &(Rules){0};
    RULE(rules, SYS_getpid, EQUALS(0, STUB_MAGIC));
    RULE(rules, SYS_write, EQUALS(0, STUB_MAGIC));
    descriptor_rules(rules, reserved, (Trap){reserved.first, quiet.last, DEPTH_CONTROL});
    for (const Wait *wait = waits; wait < waits + wait_count; wait++)
        if (wait->limit == LIMIT_MS || wait->limit == LIMIT_TIMESPEC)
            RULE(rules, wait->number, {wait->where, ANY, 1, wait->limit == LIMIT_MS ? INT32_MAX : ANY});
    file_rules(rules);
    RULE(rules, SYS_clone, {0, CLONE_UNTRACED, CLONE_UNTRACED, CLONE_UNTRACED});
    RULE(rules, SYS_socket, EQUALS(0, AF_INET), {1, SOCKET_TYPE_MASK, SOCK_STREAM, SOCK_DGRAM});
    RULE(rules, SYS_socket, EQUALS(0, AF_INET6), {1, SOCKET_TYPE_MASK, SOCK_STREAM, SOCK_DGRAM});
    RULE(rules, SYS_socket, EQUALS(0, AF_UNIX), {1, SOCKET_TYPE_MASK, SOCK_STREAM, SOCK_STREAM});
    RULE(rules, SYS_mmap, {2, PROT_EXEC, PROT_EXEC, PROT_EXEC}, {3, MAP_ANONYMOUS | MAP_SHARED, 0, 0});
    RULE(rules, SYS_prctl, EQUALS(0, PR_SET_DUMPABLE));
    RULE(rules, SYS_prctl, EQUALS(0, PR_SET_SECCOMP));
    static const int always[] = {CLOSE_RANGE, SYS_exit_group, SYS_ptrace, SYS_seccomp, SYS_sendmsg};
    for (size_t index = 0; index < COUNT(always); index++) add(rules, (Rule){.number = always[index]});
    assemble(filter, rules);
}
