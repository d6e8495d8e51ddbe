/* A lock between the coroutines of one thread, for C++. */
#ifndef COGO_LIBCO_CO_COMM_H
#define COGO_LIBCO_CO_COMM_H

#include "co_routine.h"

/** Waiters get it in the order in which they came. */
class clsCoMutex
{
  public:
    clsCoMutex() : turn(co_cond_alloc()), users(0)
    {
    }
    ~clsCoMutex()
    {
        co_cond_free(turn);
    }
    void CoLock()
    {
        if (users++)
            co_cond_timedwait(turn, 0);
    }
    void CoUnLock()
    {
        if (--users)
            co_cond_signal(turn);
    }

  private:
    clsCoMutex(const clsCoMutex &);
    clsCoMutex &operator=(const clsCoMutex &);

    stCoCond_t *turn;
    int users; /* the holder and the waiters */
};

/** Holds the lock for as long as it exists. */
class clsSmartLock
{
  public:
    clsSmartLock(clsCoMutex *mutex) : held(mutex)
    {
        held->CoLock();
    }
    ~clsSmartLock()
    {
        held->CoUnLock();
    }

  private:
    clsCoMutex *held;
};

#endif
