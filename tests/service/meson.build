unit_tests += {
  'service': [files('context.c', 'pool.c', 'races.c', 'rate.c', 'shutdown.c'), cogo_core_dep],
}

# An emulator has no timers on a thread's processor time.
if not meson.is_cross_build()
  unit_tests += {
    'profile': [files('profile.c'),
                declare_dependency(compile_args: ['-g', '-DBACKTRACES=@0@'.format(libdw_dep.found().to_int())],
                                   dependencies: cogo_dep)],
  }
endif
