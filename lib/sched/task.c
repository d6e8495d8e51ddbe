#include "sched/task.h"

#include <stdlib.h>

uint8_t cogo_fork_epoch;

void cogo_log_add_task(struct log_buffer *line, const co_task *task)
{
    if (task->kind == TASK_THREAD) {
        cogo_log_add(line, "a plain thread");
        return;
    }
    cogo_log_add(line, "task ");
    if (task->name) {
        cogo_log_add_quoted(line, task->name);
        cogo_log_add(line, " ");
    }
    cogo_log_add(line, "(id ");
    cogo_log_add_number(line, task->id);
    cogo_log_add(line, ")");
}

void cogo_fatal(const co_task *task, const char *cause)
{
    struct log_buffer line;
    cogo_log_begin(&line);
    if (task) {
        cogo_log_add_task(&line, task);
        cogo_log_add(&line, ": ");
    }
    cogo_log_add(&line, cause);
    cogo_log_print(&line);
    abort();
}

void cogo_task_attach(co_task *task, struct attachment *attachment)
{
    spin_lock(&task->lock);
    attachment->next = task->attachments;
    task->attachments = attachment;
    spin_unlock(&task->lock);
}

void cogo_task_detach(co_task *task, struct attachment *attachment)
{
    spin_lock(&task->lock);
    struct attachment **link = &task->attachments;
    while (*link != attachment)
        link = &(*link)->next;
    *link = attachment->next;
    spin_unlock(&task->lock);
}

uint64_t co_task_id(const co_task *task)
{
    return task ? task->id : 0;
}

const char *co_task_name(const co_task *task)
{
    return task && task->name ? task->name : "";
}
