core_sources += files(
  'clock.c',
  'environment.c',
  'latch.c',
  'line.c',
  'memory.c',
  'spinlock.c',
  'thread.c',
)
