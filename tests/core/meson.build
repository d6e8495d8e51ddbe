unit_tests += {
  'tasks': [files('tasks.c', 'cancellation.c', 'stacks.c'), cogo_core_dep],
  'sync': [files('channels.c', 'locks.c'), cogo_core_dep],
}
