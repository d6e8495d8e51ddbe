core_sources += files(
  'backtrace.c',
  'cpu_time.c',
  'cycles.c',
  'debugger.c',
  'dump.c',
  'events.c',
  'explore.c',
  'folded.c',
  'groups.c',
  'inspect.c',
  'libdw.c',
  'metrics.c',
  'overflow.c',
  'peek.c',
  'profile.c',
  'reasons.c',
  'report.c',
  'simulation.c',
  'stack_use.c',
  'standstill.c',
  'stats.c',
  'symbols.c',
  'threads.c',
  'timeline.c',
  'trace.c',
  'watcher.c',
)

# libdw is loaded when a backtrace is first wanted, so only its headers are needed here.
libdw_dep = dependency('libdw', required: get_option('backtraces'))
inspect_dep = [dependency('dl')]
if libdw_dep.found()
  inspect_dep += [libdw_dep.partial_dependency(compile_args: true, includes: true),
                  declare_dependency(compile_args: '-DCOGO_LIBDW')]
endif

# gdb loads the copies that are named after a library by itself.
gdb_script = files('../../tools/gdb/cogo.py')
install_data(gdb_script, install_dir: get_option('datadir') / 'cogo', rename: 'gdb.py')
foreach name : ['libcogo', 'libcogo-core']
  install_data(gdb_script, rename: '@0@.so.@1@-gdb.py'.format(name, meson.project_version()),
               install_dir: get_option('datadir') / 'gdb/auto-load' +
                            (get_option('prefix') / get_option('libdir')))
endforeach
