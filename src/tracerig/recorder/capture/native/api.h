/* What Python sees of the engine. cffi reads this file too, so it holds declarations only.
 *
 * There is one engine per process, because it takes over the process's signals. */

typedef enum {
    RECORD_FORKED,      /* value: the parent's pid */
    RECORD_EXECUTED,    /* data: the executable and each argument, all ended by NUL */
    RECORD_EXITED,      /* value: the return code */
    RECORD_PLAIN,       /* socket `object` carries plaintext; data: the peer's sockaddr */
    RECORD_TLS,         /* socket `object` carries TLS from here on; data: as above */
    RECORD_HELLO,       /* data: the random bytes of the ClientHello that TLS object `object` sent */
    RECORD_CIPHERTEXT,  /* a write on a TLS socket; value: r14, which in Go is the goroutine */
    RECORD_WRITE_BEGIN, /* value: the length asked for; data: its first bytes */
    RECORD_WRITE_END,
    RECORD_OUTBOUND,
    RECORD_INBOUND,
    RECORD_LOST_OUTBOUND, /* value: how many bytes; data: why */
    RECORD_LOST_INBOUND,
    RECORD_SKIPPED_OUTBOUND, /* value: how many bytes were left out on purpose */
    RECORD_SKIPPED_INBOUND,
    RECORD_READ_FAILED, /* Go only: so the connection has nothing left in its buffer */
    RECORD_CLOSED,
    RECORD_CONNECTING,   /* TCP socket `object`; data: the peer's sockaddr */
    RECORD_CONNECTED,    /* value: 0, or the errno of the failure */
    RECORD_DISCONNECTED, /* data, if they are known: the bytes sent and received, as two uint64_t */
    RECORD_RPC_READ,     /* JSON-RPC on the standard streams that `object` numbers */
    RECORD_RPC_WRITTEN,
    /* tag: a FileChange; value: 0 or an errno; object: the file's earlier mtime in ns plus its size;
     * data: its path and, for a rename, its former path, each ended by NUL */
    RECORD_FILE,
    RECORD_NOTICE /* value: whether it degrades the trace; data: a code, a space and a reason */
} RecordKind;

/* OPENED: for writing, with its content kept. REPLACED: renamed over another file. */
typedef enum {
    FILE_READ,
    FILE_OPENED,
    FILE_CREATED,
    FILE_MODIFIED,
    FILE_DELETED,
    FILE_RENAMED,
    FILE_REPLACED
} FileChange;
enum { FILE_IS_FOLDER = 256 };
typedef enum { FILES_NONE, FILES_CHANGES, FILES_ALL } Files;

/* `size` bytes of data follow each record in the queue, unaligned. */
typedef struct {
    uint32_t kind;
    uint32_t size;
    int32_t pid;
    int32_t tag; /* a site's tag; for a socket, -1 minus the syscall's number */
    int64_t time_ns;
    uint64_t thread; /* the thread or goroutine */
    uint64_t object; /* a TLS object's address, or a socket's number */
    int64_t value;
} Record;

typedef enum {
    SITE_DETOUR, /* only leads into a stub */
    SITE_WRITE_ENTRY,
    SITE_WRITE_RETURN,
    SITE_READ_RETURN,
    SITE_CLOSE,
    SITE_CANDIDATE,
    SITE_CANDIDATE_RETURN,
    SITE_GO_READ,
    SITE_GO_WRITE,
    SITE_GO_RETURN,
    SITE_GO_CLOSE
} SiteKind;

typedef enum { COUNT_INT, COUNT_SSIZE, COUNT_AT_RCX, COUNT_AT_R8 } CountRule;

/* A place where the child stops: an int3, or the syscall of a stub. */
typedef struct {
    uint64_t function;
    uint64_t address; /* the instruction pointer at the stop */
    uint64_t resume;  /* where to go on after an int3; 0 in a stub */
    uint64_t wrapped; /* a candidate goes on there instead when its return is wanted too */
    uint64_t table;   /* where Go's Read notes its arguments, or a candidate's shortcuts are */
    /* A read: where its stub looks for a ring, at the start of a page, and the code that copies into it.
     * The end of that code leads to the stop. All are 0 if it always stops. */
    uint64_t ring_pointer, copy_start, copy_end;
    uint64_t retire_address;
    uint8_t retire_byte;   /* written there, it ends this site's stops */
    uint8_t shortcut_byte; /* or it has the stub look in `table` first */
    SiteKind kind;
    CountRule count;
    _Bool nspr;
    _Bool flags_in_rcx; /* PR_Recv, which can peek */
    int32_t tag;        /* names the probe point in records */
} Site;

typedef struct {
    uint64_t rax, rbx, rcx, rdx, rsi, rdi, rbp, rsp, r8, r9, r10, r11, r12, r13, r14, r15, rip;
} Registers;

/* How to read the result of f(result, key, _, sequence) without a stop. */
typedef struct {
    uint8_t ok;       /* its first byte, unless the call failed */
    uint8_t kind_at;  /* where it says what it holds, */
    uint8_t kind;     /* and what it says of plaintext */
    uint8_t slice_at; /* where it has the plaintext's address, then its length */
    uint32_t connection;
} Shortcut;

/* Called on the engine's thread while thread `tid` of process `pid` is stopped. */
typedef struct {
    /* A file was mapped as code; `length` is 0 for the executable. True if it has probe points. */
    _Bool (*loaded)(int pid, int tid, const char *path, uint64_t start, uint64_t length, uint64_t offset);
    /* Whether an NSPR methods table is that of a TLS layer. */
    _Bool (*is_tls_layer)(int tid, int32_t tag, uint64_t methods);
    /* At its entry, true asks for a second call when it has returned, with the same rsp. */
    _Bool (*candidate)(int pid, int tid, uint64_t image, int32_t tag, _Bool returned,
                       const Registers *registers);
} Hooks;

typedef enum { LAUNCH_OK, LAUNCH_SYSTEM, LAUNCH_PTRACE, LAUNCH_SECCOMP, LAUNCH_EXEC } LaunchStage;

/* The step that failed and its errno, or the command's pid. */
typedef struct {
    LaunchStage stage;
    int error;
    int pid;
} Launch;

/* A stub stops by calling getpid with this in edi. */
enum { STUB_MAGIC = 0x74726967 };
/* In a table in the child, an address's slot is the top byte of its low half times SLOT_HASH. */
enum { SLOTS = 256, SLOT_HASH = 0x61c88647 };
/* A shortcut's key is an address of at most this many bits. */
enum { KEY_BITS = 47 };
enum { RING_BYTES = 262144, RING_ENTRY_BYTES = 64 };
enum { QUEUE_BYTES = 2097152 };
/* The most that code in the child may report by one write to the descriptor STUB_MAGIC. */
enum { REPORT_BYTES = 32767 };

typedef struct {
    _Bool model_only;
    Files files;
    /* The process that takes the command's signals in the tracer's place, or 0. With one, the engine serves
     * what outlives the command for as long as that runs. */
    int stand_in;
} Settings;

Launch engine_check(void);

/* These three belong to one thread, in this order: ptrace ties a tracee to a thread. */
Launch engine_launch(char **argv, char **envp, const Hooks *hooks, const Settings *settings);
void engine_inherit(int fd, int first_fd); /* first_fd: the first that was given for this socket */
void engine_run(void);

/* For the consumer's thread. `into` holds QUEUE_BYTES. Returns the bytes taken, or -1 at the end. */
int64_t engine_take(char *into, int timeout_ms);
void engine_abort(void);
/* In a stand-in: passes its signals on to the command. */
void engine_relay(int root);
/* Gives the signals back, once engine_run has returned. */
void engine_release(void);

/* For hooks. They act on the stopped thread's process. */
size_t stopped_read(uint64_t address, char *into, size_t size);
_Bool stopped_write(uint64_t address, const char *from, size_t size);
int64_t stopped_map(uint64_t address, size_t size, int protection);
void stopped_add_site(const Site *site);
void stopped_retire(int32_t tag);
/* Lets that key's calls pass from `sequence` on, where it can. Closing is true if they were passing. */
void stopped_open_shortcut(int32_t tag, int32_t reported_as, uint64_t key, uint64_t sequence,
                           const Shortcut *shortcut);
_Bool stopped_close_shortcut(int32_t tag, uint64_t key);
void stopped_emit(RecordKind kind, int32_t tag, uint64_t object, const char *data, size_t size);
void stopped_expect_reports(int32_t tag, RecordKind kind);
void stopped_notice(_Bool degrades, const char *text);
