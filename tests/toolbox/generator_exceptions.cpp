// A generator and its resumer each keep their own caught exception, on a thread and in a task.
#include "check.h"

#include <cogo.h>

CO_CHAN_TYPE(numbers, int);

static int rethrown()
{
    try {
        throw;
    } catch (int number) {
        return number;
    }
}

static int yield_in_catch(void *)
{
    try {
        throw 1;
    } catch (int) {
        CHECK_EQUAL(co_generator_yield(nullptr, nullptr), 0);
        CHECK_EQUAL(rethrown(), 1);
    }
    return 0;
}

static void *resume_in_catch(void *done)
{
    co_generator *generator = co_generator_new(yield_in_catch, nullptr, 0);
    CHECK_EQUAL(co_generator_resume(generator, nullptr, nullptr), 1);
    try {
        throw 2;
    } catch (int) {
        CHECK_EQUAL(co_generator_resume(generator, nullptr, nullptr), 0);
        CHECK_EQUAL(numbers_send(static_cast<numbers *>(done), rethrown(), CO_FOREVER), 0);
    }
    co_generator_free(generator);
    return nullptr;
}

int main()
{
    numbers *done = numbers_new(2);
    resume_in_catch(done);
    CHECK_EQUAL(co_go(resume_in_catch, done), 0);
    for (int i = 0; i < 2; i++) {
        int number = 0;
        co_case arrival = numbers_case_recv(done, &number);
        CHECK_EQUAL(co_select(&arrival, 1, CO_FOREVER), 0);
        CHECK_EQUAL(number, 2);
    }
    CHECK_EQUAL(co_stop(CO_FOREVER), 0);
    numbers_release(done);
}
