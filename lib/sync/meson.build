core_sources += files(
  'chan.c',
  'chan_binding.c',
  'chan_sanitizer.c',
  'cond.c',
  'mutex.c',
  'once.c',
  'rwlock.c',
  'scope.c',
  'scope_cancel.c',
  'semaphore.c',
  'timer.c',
  'waitgroup.c',
)
