unit_tests += {
  'tasks': [files('tasks.c', 'cancellation.c', 'stacks.c'), cogo_core_dep],
  'timer_heap': [files('timer_heap.c'), cogo_internal_dep],
  'sync': [files('channels.c', 'locks.c'), cogo_core_dep],
}
