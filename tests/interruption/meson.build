callers = [
  shared_library('plain_caller', 'calls.c', c_args: '-DNAME=library'),
  shared_library('fortified_caller', 'calls.c',
                 c_args: ['-DNAME=fortified_library', '-O2', '-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2']),
  shared_library('linking_caller', 'calls.c', c_args: ['-DNAME=library_that_links_cogo', '-DUSES_COGO'],
                 dependencies: cogo_core_dep),
  static_library('program_caller', 'calls.c', c_args: '-DNAME=program'),
]
unit_tests += {
  'interruption': [files('closed_peers.c', 'file_locks.c', 'rule.c'),
                   [ends_dep, cogo_dep, declare_dependency(link_with: callers)]],
}
