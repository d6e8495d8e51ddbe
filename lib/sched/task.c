#include "sched/task.h"

#include <stdlib.h>

uint8_t cogo_fork_epoch;

void cogo_line_add_task(struct line *line, const co_task *task)
{
    if (task->kind == TASK_THREAD) {
        cogo_line_add(line, "a plain thread");
        return;
    }
    cogo_line_add(line, "task ");
    if (task->name) {
        cogo_line_add_quoted(line, task->name);
        cogo_line_add(line, " ");
    }
    cogo_line_add(line, "(id ");
    cogo_line_add_number(line, task->id);
    cogo_line_add(line, ")");
}

void cogo_fatal(const co_task *task, const char *cause)
{
    struct line line;
    cogo_line_begin(&line);
    if (task) {
        cogo_line_add_task(&line, task);
        cogo_line_add(&line, ": ");
    }
    cogo_line_add(&line, cause);
    cogo_line_print(&line);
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
