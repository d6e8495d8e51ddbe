#include "identity/glibc.h"

#include "arch/thread_pointer.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/spinlock.h"
#include "base/sys.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <netdb.h>
#include <pthread.h>
#include <string.h>
#include <sys/random.h>

enum { LARGEST_LIBC_TLS = 512, MODEL_STACK = 128 << 10, MODEL_ATTEMPTS = 8, RSEQ_LENGTH = 32 };

struct list_node {
    _Atomic(struct list_node *) next;
    struct list_node *previous;
};

struct key_entry {
    uintptr_t sequence; /* odd while the key exists */
    void (*destructor)(void *value);
};

struct glibc_layout cogo_glibc;

static struct {
    void *(*allocate_tls)(void *thread_pointer);
    void (*deallocate_tls)(void *thread_pointer, bool with_block);
    void (*call_tls_destructors)(void);
    struct key_entry *keys;
    void *(*get_specific)(pthread_key_t key);
    int (*set_specific)(pthread_key_t key, const void *value);
    ssize_t (*get_random)(void *buffer, size_t size, unsigned flags);
    size_t descriptor_size, libc_tls_size;
    ptrdiff_t node, policy, priority, resolver, libc_tls, rseq;
    unsigned rseq_size;

    /* A real thread's descriptor as it was when that thread began, and where it lay. */
    uintptr_t *model;
    uintptr_t model_address;
    ptrdiff_t resolver_state;
    ptrdiff_t random_state; /* 0 if the descriptor holds none */

    /* glibc keeps its list under a lock that we cannot reach. Our blocks lie between the nodes of
     * two threads that are never joined, so glibc only ever reads the links that we change. */
    struct spinlock list_lock;
    struct list_node *first;
} glibc;

static void *find(const char *name)
{
    return dlsym(RTLD_DEFAULT, name);
}

/* Nothing comes next if libc was loaded before us, and then the hooks are not in effect. */
static void *find_unhooked(const char *name)
{
    void *next = dlsym(RTLD_NEXT, name);
    return next ? next : find(name);
}

/* libthread_db describes a field by its size in bits, a count and its offset. */
static bool find_field(const char *name, size_t size, ptrdiff_t *offset)
{
    const uint32_t *field = find(name);
    if (!field || field[0] != size * CHAR_BIT || field[2] + size > glibc.descriptor_size)
        return false;
    *offset = cogo_glibc.descriptor + field[2];
    return true;
}

static int find_libc_tls(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_TLS &&
            (uintptr_t)&errno - (uintptr_t)object->dlpi_tls_data < segment->p_memsz) {
            glibc.libc_tls = (char *)object->dlpi_tls_data - thread_pointer_get();
            glibc.libc_tls_size = segment->p_memsz;
            return 1;
        }
    }
    return 0;
}

static bool find_layout(void)
{
    glibc.allocate_tls = find("_dl_allocate_tls");
    glibc.deallocate_tls = find("_dl_deallocate_tls");
    glibc.call_tls_destructors = find("__call_tls_dtors");
    glibc.keys = find("__pthread_keys");
    glibc.get_specific = find_unhooked("pthread_getspecific");
    glibc.set_specific = find_unhooked("pthread_setspecific");
    glibc.get_random = find_unhooked("getrandom");
    void (*get_static_size)(size_t *, size_t *) = find("_dl_get_tls_static_info");
    const uint32_t *descriptor_size = find("_thread_db_sizeof_pthread");
    const uint32_t *key_size = find("_thread_db_sizeof_pthread_key_struct");
    const uint32_t *destructor = find("_thread_db_pthread_key_struct_destr");
    char *resolver = find("__resp");
    const ptrdiff_t *rseq = find("__rseq_offset"); /* from glibc 2.35 on */
    const unsigned *rseq_size = find("__rseq_size");
    dlerror();
    if (!glibc.allocate_tls || !glibc.deallocate_tls || !glibc.call_tls_destructors ||
        !glibc.keys || !glibc.get_specific || !glibc.set_specific || !glibc.get_random ||
        !get_static_size || !descriptor_size || !resolver || !key_size ||
        *key_size != sizeof(struct key_entry) || !destructor ||
        destructor[2] != offsetof(struct key_entry, destructor))
        return false;

    char *self = thread_pointer_get();
    size_t size;
    get_static_size(&size, &cogo_glibc.alignment);
    glibc.descriptor_size = *descriptor_size;
    glibc.resolver = resolver - self;
    glibc.rseq = rseq ? *rseq : 0;
    glibc.rseq_size = rseq_size ? *rseq_size : 0;
    cogo_glibc.descriptor = (char *)pthread_self() - self;
    cogo_glibc.error_number = (char *)&errno - self;
    /* On x86-64 the data lies below the thread pointer and the descriptor above it, and the size
     * covers both. On AArch64 they change places, and the size leaves the descriptor out. */
    cogo_glibc.below =
        cogo_glibc.descriptor ? (size_t)-cogo_glibc.descriptor : size - *descriptor_size;
    cogo_glibc.above = cogo_glibc.descriptor ? size : *descriptor_size;
    return find_field("_thread_db_pthread_tid", sizeof(int), &cogo_glibc.owner_id) &&
           find_field("_thread_db_pthread_list", sizeof(struct list_node), &glibc.node) &&
           find_field("_thread_db_pthread_schedpolicy", sizeof(int), &glibc.policy) &&
           find_field("_thread_db_pthread_schedparam_sched_priority", sizeof(int),
                      &glibc.priority) &&
           dl_iterate_phdr(find_libc_tls, NULL) && glibc.libc_tls_size <= LARGEST_LIBC_TLS;
}

struct model_thread {
    char *thread_pointer;
    ptrdiff_t random_state;
    bool as_expected;
    _Atomic long id; /* the kernel's, once the rest is filled in */
};

/* From glibc 2.41 and Linux 6.11 on, a thread's first getrandom takes a state from a pool, and
 * leaves a pointer to it in the descriptor. The kernel may write to the rseq area at any time. */
static ptrdiff_t find_random_state(const char *self)
{
    enum { LOWEST_ADDRESS = 64 << 10 };
    char byte;
    glibc.get_random(&byte, 1, GRND_NONBLOCK);
    for (size_t i = 0; i < glibc.descriptor_size / sizeof *glibc.model; i++) {
        ptrdiff_t offset = cogo_glibc.descriptor + (ptrdiff_t)(i * sizeof *glibc.model);
        uintptr_t word = *(const volatile uintptr_t *)(self + offset);
        if (!glibc.model[i] && word >= LOWEST_ADDRESS && word % sizeof word == 0 &&
            (size_t)(offset - glibc.rseq) >= RSEQ_LENGTH)
            return offset;
    }
    return 0;
}

static void *copy_own_descriptor(void *arg)
{
    struct model_thread *thread = arg;
    char *self = thread->thread_pointer = thread_pointer_get();
    glibc.model_address = (uintptr_t)(self + cogo_glibc.descriptor);
    memcpy(glibc.model, self + cogo_glibc.descriptor, glibc.descriptor_size);
    char *resolver_state = *(char **)(self + glibc.resolver);
    glibc.resolver_state = resolver_state - self;
    thread->random_state = find_random_state(self);
    long id = sys(SYS_gettid);
    thread->as_expected = *(int *)(self + cogo_glibc.owner_id) == id &&
                          (uintptr_t)resolver_state - glibc.model_address < glibc.descriptor_size;
    /* Release: pairs with run_model_thread. */
    atomic_store_explicit(&thread->id, id, memory_order_release);
    return NULL;
}

/* Runs a thread to its end. Having a stack of ours puts it on glibc's less busy list, and since it
 * is never joined it stays there. Returns false if it cannot be started. */
static bool run_model_thread(struct model_thread *thread)
{
    size_t size = MODEL_STACK + cogo_glibc.below + cogo_glibc.above + 2 * cogo_glibc.alignment;
    void *stack = cogo_map_data(size);
    if (!stack)
        return false;
    pthread_attr_t attributes;
    sigset_t all;
    pthread_t handle;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    int error = pthread_attr_setstack(&attributes, stack, size) ||
                pthread_attr_setsigmask_np(&attributes, &all) ||
                pthread_create(&handle, &attributes, copy_own_descriptor, thread);
    pthread_attr_destroy(&attributes);
    if (error) {
        cogo_unmap(stack, size);
        return false;
    }
    /* Which word the kernel clears at a thread's end differs between versions of glibc. */
    for (unsigned attempts = 0;; cogo_backoff(&attempts)) {
        /* Acquire: pairs with copy_own_descriptor. */
        long id = atomic_load_explicit(&thread->id, memory_order_acquire);
        if (id && sys(SYS_tgkill, sys(SYS_getpid), id, 0) < 0)
            return true;
    }
}

static bool not_understood(void)
{
    struct log_buffer line;
    cogo_log_begin(&line);
    cogo_log_add(&line, "this libc's threads are not as expected, so tasks share their worker's "
                        "thread identity");
    cogo_log_print(&line);
    return false;
}

bool cogo_glibc_examine(void)
{
    if (!find_layout())
        return not_understood();
    glibc.model = glibc.model ? glibc.model : cogo_alloc(glibc.descriptor_size);
    /* The two are neighbours unless the program has started such a thread in between. */
    struct list_node *older = NULL;
    for (int i = 0; glibc.model && i < MODEL_ATTEMPTS; i++) {
        struct model_thread thread = {0};
        if (!run_model_thread(&thread))
            return false;
        if (!thread.as_expected)
            break;
        glibc.first = (struct list_node *)(thread.thread_pointer + glibc.node);
        if (older && load_relaxed(&glibc.first->next) == older && older->previous == glibc.first &&
            thread.random_state == glibc.random_state)
            return true;
        glibc.random_state = thread.random_state;
        older = glibc.first;
    }
    return glibc.model && not_understood();
}

static void list(struct list_node *node)
{
    spin_lock(&glibc.list_lock);
    struct list_node *next = load_relaxed(&glibc.first->next);
    store_relaxed(&node->next, next);
    node->previous = glibc.first;
    next->previous = node;
    /* Release: glibc's walk of the list depends on the pointer that it reads here. */
    atomic_store_explicit(&glibc.first->next, node, memory_order_release);
    spin_unlock(&glibc.list_lock);
}

void cogo_glibc_block_unlist(char *thread_pointer)
{
    struct list_node *node = (struct list_node *)(thread_pointer + glibc.node);
    spin_lock(&glibc.list_lock);
    struct list_node *next = load_relaxed(&node->next);
    next->previous = node->previous;
    store_relaxed(&node->previous->next, next);
    spin_unlock(&glibc.list_lock);
}

/* The kernel fills in that area only for a real thread. This value sends sched_getcpu elsewhere. */
static void mark_rseq_unregistered(char *thread_pointer)
{
    enum { CPU_ID = 4, REGISTRATION_FAILED = -2 };
    if (glibc.rseq)
        *(int32_t *)(thread_pointer + glibc.rseq + CPU_ID) = REGISTRATION_FAILED;
}

bool cogo_glibc_block_open(char *thread_pointer, int owner_id)
{
    uintptr_t *descriptor = (uintptr_t *)(thread_pointer + cogo_glibc.descriptor);
    for (size_t i = 0; i < glibc.descriptor_size / sizeof *descriptor; i++) {
        uintptr_t offset = glibc.model[i] - glibc.model_address;
        descriptor[i] =
            offset <= glibc.descriptor_size ? (uintptr_t)descriptor + offset : glibc.model[i];
    }
    *(int *)(thread_pointer + cogo_glibc.owner_id) = owner_id;
    /* libthread_db passes over a thread whose priority is below any real one. Otherwise gdb would
     * show a thread without registers for each identity in a core file. */
    *(int *)(thread_pointer + glibc.policy) = SCHED_FIFO;
    *(int *)(thread_pointer + glibc.priority) = INT_MIN;
    /* Listed first: a library that is being loaded is then initialised by dlopen or by this. */
    list((struct list_node *)(thread_pointer + glibc.node));
    if (chaos_shortage() || !glibc.allocate_tls(thread_pointer))
        return false;
    *(char **)(thread_pointer + glibc.resolver) = thread_pointer + glibc.resolver_state;
    mark_rseq_unregistered(thread_pointer);
    return true;
}

void cogo_glibc_block_free_tls(char *thread_pointer)
{
    glibc.deallocate_tls(thread_pointer, false);
}

/* A thread's end returns the state that its own descriptor points to, whatever identity it uses. */
void cogo_glibc_block_bequeath(const char *thread_pointer)
{
    void **own = (void **)(thread_pointer_get() + glibc.random_state);
    if (glibc.random_state && !*own)
        *own = *(void *const *)(thread_pointer + glibc.random_state);
}

/* libc's own data holds malloc's cache, which only the end of a real thread can free. */
bool cogo_glibc_block_reset(char *thread_pointer)
{
    char kept[LARGEST_LIBC_TLS];
    memcpy(kept, thread_pointer + glibc.libc_tls, glibc.libc_tls_size);
    cogo_glibc_block_free_tls(thread_pointer);
    if (!glibc.allocate_tls(thread_pointer))
        return false;
    memcpy(thread_pointer + glibc.libc_tls, kept, glibc.libc_tls_size);
    mark_rseq_unregistered(thread_pointer);
    return true;
}

static bool run_key_destructors(void)
{
    bool ran = false;
    for (pthread_key_t key = 0; key < PTHREAD_KEYS_MAX; key++) {
        if (!(__atomic_load_n(&glibc.keys[key].sequence, __ATOMIC_RELAXED) & 1))
            continue;
        void (*destructor)(void *) = __atomic_load_n(&glibc.keys[key].destructor, __ATOMIC_RELAXED);
        void *value = glibc.get_specific(key);
        if (!value)
            continue;
        glibc.set_specific(key, NULL);
        if (destructor)
            destructor(value);
        ran |= destructor != NULL;
    }
    return ran;
}

void cogo_glibc_run_destructors(void)
{
    glibc.call_tls_destructors();
    for (int round = 0; round < PTHREAD_DESTRUCTOR_ITERATIONS && run_key_destructors(); round++)
        ;
    /* What the next thread must not inherit through libc's data. The second call frees the text. */
    dlerror();
    dlerror();
    h_errno = 0;
}

/* The kernel would go on writing to the home identity, which glibc is about to reuse or unmap. */
void cogo_glibc_leave_home(const char *home_thread_pointer)
{
#if defined(__x86_64__) || defined(__aarch64__)
    enum { UNREGISTER = 1 };
#ifdef __x86_64__
    const uint32_t signature = 0x53053053;
#else
    const uint32_t signature = 0xd428bc00;
#endif
    if (glibc.rseq_size)
        sys(SYS_rseq, home_thread_pointer + glibc.rseq,
            glibc.rseq_size > RSEQ_LENGTH ? glibc.rseq_size : RSEQ_LENGTH, UNREGISTER, signature);
    mark_rseq_unregistered((char *)home_thread_pointer);
#else
    (void)home_thread_pointer;
#endif
}

void cogo_glibc_forget(void)
{
    glibc.list_lock = (struct spinlock){0};
}
