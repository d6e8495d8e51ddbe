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
if get_option('chaos')
  core_sources += files('chaos.c')
endif
