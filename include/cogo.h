/* cogo: Go-like tasks for C and C++ on Linux. This header brings in the whole API.
 *
 * Errors are negative errno values, and no co_* call touches errno. Every call that can wait also
 * works on a plain thread, which it then blocks. Only a call that can wait ever switches tasks. */
#ifndef COGO_H
#define COGO_H

#include <cogo/base.h>
#include <cogo/binding.h>
#include <cogo/blocking.h>
#include <cogo/buffered.h>
#include <cogo/chan.h>
#include <cogo/cond.h>
#include <cogo/deadline.h>
#include <cogo/dump.h>
#include <cogo/generator.h>
#include <cogo/hooks.h>
#include <cogo/io.h>
#include <cogo/local.h>
#include <cogo/mutex.h>
#include <cogo/net.h>
#include <cogo/once.h>
#include <cogo/pool.h>
#include <cogo/process.h>
#include <cogo/profile.h>
#include <cogo/rate.h>
#include <cogo/runtime.h>
#include <cogo/rwlock.h>
#include <cogo/scope.h>
#include <cogo/select.h>
#include <cogo/semaphore.h>
#include <cogo/simulation.h>
#include <cogo/stackless.h>
#include <cogo/stats.h>
#include <cogo/task.h>
#include <cogo/timer.h>
#include <cogo/trace.h>
#include <cogo/typed_chan.h>
#include <cogo/waitgroup.h>

#endif
