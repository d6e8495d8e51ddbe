plugin = shared_module('plugin', 'plugin.c', dependencies: cogo_core_dep)
test('plugin', executable('plugin_host', 'plugin_host.c', include_directories: test_includes,
                          dependencies: [threads_dep, dependency('dl')]),
     args: plugin, suite: 'unit')

exit_under_load = executable('exit_under_load', 'exit_under_load.c', dependencies: cogo_dep,
                             include_directories: test_includes)
test('exit', exit_under_load, args: '100', suite: 'unit', timeout: 300)
test('exit-1000', exit_under_load, args: '1000', suite: 'slow', timeout: 3000)

unit_tests += {
  'stalls': [files('hogs.c', 'fairness.c', 'idle.c'), cogo_dep],
  'scheduling': [files('standby.c', 'staffing.c', 'priorities.c', 'mixes.c'), cogo_dep],
  'life_cycle': [files('start_stop.c', 'guest.c', 'pool.c'), cogo_core_dep],
  'settings': [files('settings.c'), cogo_internal_dep],
}
# qemu has no seccomp and no limit on address space, and aborts if a task's child starts a thread.
if not meson.is_cross_build()
  unit_tests += {'hardship': [files('shortage.c', 'old_kernels.c', 'sandboxes.c', 'forks.c'), cogo_core_dep]}
  unit_tests += {'neighbours': [files('neighbours.c'), [cogo_dep, urcu_dep]]}
endif

guards = executable('test_guards', 'guards.c', dependencies: [support_dep, cogo_core_dep])
test('guards', guards, args: '-j1', suite: meson.is_cross_build() ? 'slow' : 'unit', timeout: 120)
test('guards-million', guards, args: ['-j1', '--filter', 'guards/every_task_*'],
     env: {'GUARDED_TASKS': '1000000'}, suite: 'slow', timeout: 600)
