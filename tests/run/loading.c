/* Calls that leave the dynamic loader alone on a thread. */
#include "scenarios.h"
#include "waiting_module.h"

#include <dlfcn.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

static void use_a_stream(void)
{
    FILE *stream = fopen("/dev/null", "w");
    CHECK(stream && fputs("text", stream) >= 0 && !fclose(stream));
}

static void use_a_key(void)
{
    static pthread_key_t key;
    CHECK(!pthread_key_create(&key, NULL) && !pthread_setspecific(key, &key));
}

static void use_a_shared_futex(void)
{
    int *word = mmap(NULL, sizeof *word, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(word != MAP_FAILED);
    CHECK(syscall(SYS_futex, word, FUTEX_WAIT, 1, NULL) < 0 && errno == EAGAIN);
}

SCENARIO(loader_keeps_its_message)
{
    CHECK(!dlopen("/no/such/library.so", RTLD_NOW));
    use_a_stream();
    use_a_key();
    use_a_shared_futex();
    const char *message = dlerror();
    CHECK(message && strstr(message, "/no/such/library.so"));
}

static void *load(void *unused)
{
    CHECK(dlopen(WAITING_MODULE, RTLD_NOW));
    return unused;
}

static void while_a_constructor_waits(void (*call)(void))
{
    int ends[2];
    char byte;
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    CHECK_EQUAL(dup2(ends[1], MODULES_SOCKET), MODULES_SOCKET);
    pthread_t loader = start(load, NULL);
    CHECK_EQUAL(read(ends[0], &byte, 1), 1);
    call();
    CHECK_EQUAL(write(ends[0], &byte, 1), 1);
    finish(loader);
}

SCENARIO(loader_holds_up_no_stream)
{
    while_a_constructor_waits(use_a_stream);
}

SCENARIO(loader_holds_up_no_key)
{
    while_a_constructor_waits(use_a_key);
}

SCENARIO(loader_holds_up_no_futex)
{
    while_a_constructor_waits(use_a_shared_futex);
}
