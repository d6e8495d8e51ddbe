/* Running one simulation, for co_simulate and co_explore. */
#pragma once

#include "sched/observer.h"

#include <cogo/simulation.h>

/* The driver, if it is a simulation that the calling thread is starting the runtime for. */
const struct driver *cogo_simulation_driver(void);

/* As co_simulate. `watch` is called with true before the first task runs, and with false after the
 * last: inside the time for which the runtime has its own signal handlers. It may be NULL. */
int cogo_simulate(const co_simulation *options, co_fn fn, void *arg, void **result,
                  void (*watch)(bool on));

/* In a child of fork, whose crash or exit is no failure of a seed. */
void cogo_explore_forget(void);
