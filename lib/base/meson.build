core_sources += files(
  'clock.c',
  'environment.c',
  'flow.c',
  'latch.c',
  'line.c',
  'memory.c',
  'own.c',
  'sanitizer.c',
  'spinlock.c',
  'thread.c',
)
