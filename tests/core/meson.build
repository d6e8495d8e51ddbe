unit_tests += {
  'tasks': [files('tasks.c', 'cancellation.c', 'stackless.c', 'stacks.c', 'floats.c'), cogo_core_dep],
  'internals': [files('bias.c', 'deque.c', 'packed.c', 'rescues.c', 'timer_heap.c', 'windows.c'),
                cogo_internal_dep],
  'sync': [files('channels.c', 'locks.c'), cogo_core_dep],
}
