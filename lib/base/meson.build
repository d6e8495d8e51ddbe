core_sources += files(
  'environment.c',
  'latch.c',
  'line.c',
  'memory.c',
  'spinlock.c',
  'thread.c',
)
