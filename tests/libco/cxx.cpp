/* The parts of libco's API that only C++ has. */
#include "check.h"

#include <cerrno>
#include <co_closure.h>
#include <co_comm.h>
#include <co_routine.h>
#include <co_routine_inner.h>
#include <co_routine_specific.h>
#include <coctx.h>
#include <string>
#include <sys/socket.h>

int co_accept(int fd, struct sockaddr *peer, socklen_t *size);
int accept_by_own_declaration(int fd);

namespace
{

struct Counter {
    int value;
};

std::string story;
clsCoMutex *mutex;

CO_ROUTINE_SPECIFIC(Counter, first)
CO_ROUTINE_SPECIFIC(Counter, second)

void check_closures()
{
    int a = 1, b = 2, c = 3, d = 4, e = 5, total = 0;
    co_ref(shared, total, a);
    co_func(add, shared, a, b, c, d, e)
    {
        shared.total += a + b + c + d + e + 100 * shared.a;
    }
    co_func_end;
    co_func(nothing)
    {
        story += 'n';
    }
    co_func_end;
    stCoClosure_t *closures[] = {new add(shared, a, b, c, d, e), new nothing()};
    a = 7;
    CHECK_EQUAL(a, shared.a);
    for (stCoClosure_t *closure : closures) {
        closure->exec();
        delete closure;
    }
    CHECK_EQUAL(total, 715);
}

void *take_turns(void *step)
{
    CHECK_EQUAL(first->value + second->value, 0);
    first->value = static_cast<int>(AS_NUMBER(step));
    clsSmartLock lock(mutex);
    try {
        throw int(first->value);
    } catch (int) {
        story += static_cast<char>(first->value);
        co_poll(co_get_epoll_ct(), nullptr, 0, 1);
        try {
            throw;
        } catch (int again) {
            story += static_cast<char>(again + second->value);
        }
    }
    return nullptr;
}

void *hold_an_object(void *)
{
    struct Noisy {
        ~Noisy()
        {
            story += '!';
        }
    } object;
    co_yield (co_self());
    return nullptr;
}

} // namespace

int main()
{
    check_closures();
    CHECK(co_accept(-1, nullptr, nullptr) == -1 && errno == EBADF);
    CHECK(accept_by_own_declaration(-1) == -1 && errno == EBADF);

    stCoRoutineAttr_t attr;
    CHECK(attr.stack_size == 128 << 10 && !attr.share_stack);
    clsCoMutex one_at_a_time;
    mutex = &one_at_a_time;
    first->value = 9;
    stCoRoutine_t *all[4];
    for (int i = 0; i < 4; i++) {
        co_create(&all[i], &attr, i < 3 ? take_turns : hold_an_object, AS_POINTER('a' + i));
        co_resume(all[i]);
    }
    co_eventloop(
        co_get_epoll_ct(), [](void *) { return story.size() < 7 ? 0 : -1; }, nullptr);
    for (stCoRoutine_t *co : all)
        co_release(co);
    CHECK(story == "naabbcc");
    CHECK_EQUAL(first->value, 9);
}
