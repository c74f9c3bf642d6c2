/* Running syscalls in a stopped tracee. The first call borrows the thread; inject_finish puts it
 * back in the stop where it was, so callers need not know that anything ran. */
#include "tracee.h"

#include <sys/mman.h>
#include <sys/prctl.h>

static const uint8_t syscall_code[SYSCALL_LENGTH] = {0x0f, 0x05};

/* One stop is handled at a time, so there is one loan. */
static struct {
    StopKind kind;
    bool borrowed, gone, revealed, interrupted;
    Regs regs;
    uint64_t mask;
    uint64_t gadget;                   /* the address of a syscall instruction */
    uint8_t displaced[SYSCALL_LENGTH]; /* after exec there is none, and one is written over these */
} loan;

void inject_allow(StopKind kind) {
    loan.kind = kind;
    loan.borrowed = loan.gone = loan.revealed = loan.interrupted = false;
}

/* Runs to the next stop of that kind (an AT_ value of kernel.h). False if the thread died. */
static bool run_to(Task *task, int wanted) {
    for (long signal = 0; !loan.gone;) {
        int status;
        ptrace(PTRACE_SYSCALL, task->tid, 0, signal);
        if (!wait_for(task->tid, &status)) break;
        if (!WIFSTOPPED(status) || status >> 16 == PTRACE_EVENT_EXEC) {
            wait_defer(task->tid, status);
            break;
        }
        SyscallInfo info = {0};
        ptrace(GET_SYSCALL_INFO, task->tid, sizeof info, &info);
        if (info.op == wanted) return true;
        /* SIGSTOP cannot be blocked. The thread joins the group's stop when it has been given back. */
        loan.interrupted |= status >> 16 == PTRACE_EVENT_STOP;
        signal = status >> 16 == 0 && info.op == AT_NO_SYSCALL ? WSTOPSIG(status) : 0;
    }
    loan.gone = true;
    return false;
}

static bool borrow(Task *task) {
    if (loan.borrowed) return !loan.gone;
    uint64_t all = ~UINT64_C(0);
    if (loan.kind == STOP_OTHER || ptrace(PTRACE_GETSIGMASK, task->tid, sizeof loan.mask, &loan.mask))
        return false;
    if (loan.kind == STOP_EXEC && !run_to(task, AT_EXIT)) return false;
    if (ptrace(PTRACE_GETREGS, task->tid, 0, &loan.regs) || loan.regs.cs != 0x33) return false;
    loan.gadget = loan.regs.rip - SYSCALL_LENGTH;
    if (loan.kind == STOP_EXEC) {
        loan.gadget = loan.regs.rip;
        if (!FETCH(task, loan.gadget, &loan.displaced)) return false;
        if (!memory_write(task, loan.gadget, syscall_code, sizeof syscall_code)) return false;
    }
    loan.borrowed = true;
    ptrace(PTRACE_SETSIGMASK, task->tid, sizeof all, &all);
    if (loan.kind != STOP_SECCOMP && loan.kind != STOP_ENTRY) return true;
    /* Call number -1 does nothing. The tracee's filters see it at an entry stop, so use a real one there. */
    ptrace(PTRACE_POKEUSER, task->tid, offsetof(Regs, orig_rax),
           loan.kind == STOP_ENTRY ? (long)SYS_getpid : -1L);
    return run_to(task, AT_EXIT);
}

/* Returns the call's result, or a negative errno. */
long inject_syscall(Task *task, Syscall call) {
    if (!borrow(task)) return -ESRCH;
    Regs regs = loan.regs;
    regs.rip = loan.gadget;
    regs.orig_rax = (uint64_t)-1;
    regs.rax = (uint64_t)call.number;
    regs.rdi = call.args[0], regs.rsi = call.args[1], regs.rdx = call.args[2];
    regs.r10 = call.args[3], regs.r8 = call.args[4], regs.r9 = call.args[5];
    ptrace(PTRACE_SETREGS, task->tid, 0, &regs);
    if (!run_to(task, AT_EXIT) || ptrace(PTRACE_GETREGS, task->tid, 0, &regs)) return -ESRCH;
    return (long)regs.rax;
}

/* Changes what the syscall that has just returned gives to the tracee. */
void inject_result(Task *task, long result) {
    if (borrow(task)) loan.regs.rax = (uint64_t)result;
}

static long map(Task *task, uint64_t address, size_t size, int protection) {
    uint64_t flags = MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED_NOREPLACE : 0);
    return INJECT(task, SYS_mmap, address, size, (uint64_t)protection, flags, (uint64_t)-1, 0);
}

int64_t stopped_map(uint64_t address, size_t size, int protection) {
    return map(stopped, address, size, protection);
}

/* A page for arguments, or 0. The stack will not do: below a goroutine's lies another's. */
uint64_t inject_scratch(Task *task) {
    if (!task->process->scratch) {
        long address = map(task, 0, PAGE_BYTES, PROT_READ | PROT_WRITE);
        if (address > 0) task->process->scratch = (uint64_t)address;
    }
    return task->process->scratch;
}

/* Opens a hidden process's /proc files to the tracer until the end of this stop. */
void inject_reveal(Task *task) {
    if (task->process->hidden && !loan.revealed)
        loan.revealed = INJECT(task, SYS_prctl, PR_SET_DUMPABLE, 1) == 0;
}

/* False if the thread died meanwhile, and must not be resumed. */
bool inject_finish(Task *task) {
    if (!loan.borrowed) return !loan.gone;
    if (loan.revealed) INJECT(task, SYS_prctl, PR_SET_DUMPABLE, 0);
    if (loan.gone) return false;
    if (loan.kind == STOP_EXEC) memory_write(task, loan.gadget, loan.displaced, sizeof loan.displaced);
    bool reenters = loan.kind == STOP_SECCOMP || loan.kind == STOP_ENTRY;
    if (reenters) {
        loan.regs.rip = loan.gadget;
        loan.regs.rax = loan.regs.orig_rax;
    }
    ptrace(PTRACE_SETREGS, task->tid, 0, &loan.regs);
    if (reenters && !run_to(task, loan.kind == STOP_ENTRY ? AT_ENTRY : AT_SECCOMP)) return false;
    ptrace(PTRACE_SETSIGMASK, task->tid, sizeof loan.mask, &loan.mask);
    if (loan.interrupted) ptrace(PTRACE_INTERRUPT, task->tid, 0, 0);
    return true;
}
