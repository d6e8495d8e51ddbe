/* Naming the task that an exception escapes from. The search for a handler has then reached the
 * bottom of the stack. It goes on to fail, so the C++ runtime calls std::terminate, with the
 * exception current and the stack intact. */
#include "sched/executor.h"

#include <unwind.h>

/* Named in assembly, which link-time optimisation does not read. */
__attribute__((used)) int cogo_context_unwound(int version, int actions)
{
    (void)version;
    struct executor *executor = current_executor();
    if (actions & _UA_SEARCH_PHASE && executor && running_task(executor)) {
        struct log_buffer line;
        cogo_log_begin(&line);
        cogo_log_add_task(&line, running_task(executor));
        cogo_log_add(&line, ": an exception was not caught");
        cogo_log_print(&line);
    }
    return _URC_CONTINUE_UNWIND;
}
