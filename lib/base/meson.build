core_sources += files(
  'bias.c',
  'biased_lock.c',
  'clock.c',
  'deque.c',
  'environment.c',
  'fiber.c',
  'asymmetric_lock.c',
  'kernel_signals.c',
  'log.c',
  'memory.c',
  'internal_fd.c',
  'packed.c',
  'poller_epoll.c',
  'sanitizer.c',
  'spinlock.c',
  'text_file.c',
  'thread.c',
  'timer_heap.c',
)
if get_option('chaos')
  core_sources += files('chaos.c')
endif
