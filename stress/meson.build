# gcc's ThreadSanitizer stands in front of a shared library's hooks, and is then blind to them.
static_hooks_dep = declare_dependency(link_with: full_archive, include_directories: public_includes,
                                      dependencies: [threads_dep, urcu_dep, inspect_dep])

# name: the library that it runs on
stress_programs = {
  'bias': cogo_core_dep,
  'blocking': cogo_core_dep,
  'buffered': cogo_core_dep,
  'cond': cogo_core_dep,
  'deque': cogo_internal_dep,
  'descriptors': cogo_internal_dep,
  'faults': cogo_dep,
  'generator': cogo_core_dep,
  'handoff': cogo_core_dep,
  'identities': static_hooks_dep,
  'mutex': cogo_core_dep,
  'once': cogo_core_dep,
  'park_wake': cogo_core_dep,
  'processes': cogo_core_dep,
  'pthreads': static_hooks_dep,
  'rwlock': cogo_core_dep,
  'scope': cogo_core_dep,
  'select': cogo_core_dep,
  'semaphore': cogo_core_dep,
  'service': cogo_core_dep,
  'stacks': cogo_core_dep,
  'timer': cogo_core_dep,
  'waitgroup': cogo_core_dep,
}

stress_frame = static_library('stress', 'stress.c',
                              c_args: '-DWITH_IDENTITIES=@0@'.format(with_identities.to_int()),
                              include_directories: [public_includes, test_includes])
stress_executables = []
foreach name, library : stress_programs
  program = executable('stress_' + name, name + '.c', link_with: stress_frame,
                       include_directories: test_includes, dependencies: library)
  stress_executables += program
  # The other programs take a shortage for a failure.
  faults = name == 'faults' ? {'COGO_CHAOS': 'all'} : {}
  foreach workers : ['1', '2', '8']
    # The frame has its own watchdog, and a run may be as long as anyone asks.
    test(name + '-' + workers, program, env: faults + {'COGO_WORKERS': workers}, suite: 'stress',
         timeout: 0)
  endforeach
endforeach
alias_target('stress_programs', stress_executables)

# Each identity has a cache in the allocator. A sanitizer has an allocator of its own.
allocators = {
  'jemalloc-shared': ['jemalloc', false],
  'jemalloc-static': ['jemalloc_pic', true],
  'mimalloc-shared': ['mimalloc', false],
  'tcmalloc-shared': ['tcmalloc_minimal', false],
  'tcmalloc-static': ['tcmalloc_minimal', true],
}
foreach name, allocator : get_option('b_sanitize') == 'none' ? allocators : {}
  library = cc.find_library(allocator[0], static: allocator[1], required: false, disabler: true)
  test('identities-' + name,
       executable('stress_identities_' + name, 'identities.c', link_with: stress_frame,
                  include_directories: test_includes, link_args: '-Wl,--undefined=malloc',
                  dependencies: [library, cogo_dep, cc.find_library('m'), cc.find_library('stdc++')]),
       env: {'COGO_WORKERS': '8'}, suite: 'stress', timeout: 0)
endforeach

mixed_parts = []
mixed_names = ''
foreach name, library : stress_programs
  # One stops the runtime, and the other does not use it.
  if name not in ['faults', 'deque']
    mixed_parts += static_library('part_' + name, name + '.c', build_by_default: false,
                                  c_args: '-Dstress_round=round_' + name,
                                  include_directories: [public_includes, private_includes, test_includes])
    mixed_names += ' PART(' + name + ')'
  endif
endforeach
executable('stress_mixed', 'mixed.c', c_args: '-DPARTS=' + mixed_names, build_by_default: false,
           link_with: [stress_frame] + mixed_parts, include_directories: test_includes,
           dependencies: cogo_dep)
