unit_tests += {
  'statistics': [files('statistics.c', 'callbacks.c'), cogo_core_dep],
  'simulation': [files('simulation.c', 'virtual_time.c'), cogo_dep],
}

# These need what an emulator lacks: the kernel's view of the threads, and a debugger.
if not meson.is_cross_build()
  locals_module = shared_module('locals_module', 'locals_module.c', c_args: '-g')
  # One program for each way of laying out frames.
  subjects = {}
  foreach name, flags : {'optimised': ['-O2', '-g'], 'unoptimised': ['-O0', '-g']}
    subjects += {name: executable('subject_' + name, 'subject.c', 'deadlocks.c', 'hooked.c',
                                  c_args: flags, dependencies: cogo_dep,
                                  include_directories: test_includes)}
  endforeach
  foreach part : ['dumps', 'deadlock_reports', 'outputs', 'debuggers']
    test(part, find_program('python3'),
         args: ['-B', files(part + '.py'), subjects['optimised'], subjects['unoptimised']],
         env: {'GDB_SCRIPT': meson.project_source_root() / 'tools/gdb/cogo.py',
               'CONTEXT': context,
               'LIBRARY': full_library.full_path(),
               'LOCALS_MODULE': locals_module.full_path(),
               'BACKTRACES': libdw_dep.found().to_string()},
         depends: locals_module, suite: 'inspect', timeout: 120)
  endforeach
endif
