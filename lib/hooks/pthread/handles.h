/* What cogo-run's hooks fall back on, for a handle that is none of its threads'. */
#pragma once

#include <pthread.h>

/* The kernel thread whose name the handle stands for. */
pthread_t cogo_thread_for_name(pthread_t thread);
/* As pthread_getattr_np. */
int cogo_describe_thread(pthread_t thread, pthread_attr_t *attributes);
