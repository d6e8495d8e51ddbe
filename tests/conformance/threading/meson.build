# The scenarios in C++, and the pthread hooks under other allocators.
if not add_languages('cpp', native: false, required: false)
  subdir_done()
endif

cpp_settings = {'override_options': ['cpp_std=gnu++20'], 'include_directories': test_includes}
cpp_scenarios = static_library('cpp_scenarios', 'standard_library.cpp', '../harness.c',
                               '../runner.c', kwargs: cpp_settings,
                               c_args: ['-Wno-unused-parameter', emulated])
cpp_on_threads = executable('cpp_on_threads', '../backends/threads.c', link_whole: cpp_scenarios,
                            dependencies: threads_dep)
test('cpp-threads', cpp_on_threads, suite: 'conformance', timeout: 120)
cpp_on_cogo = executable('cpp_on_cogo', '../backends/cogo.c', link_whole: cpp_scenarios,
                         dependencies: cogo_dep)
tasks = static_library('threading_tasks', 'tasks.cpp', kwargs: cpp_settings,
                       dependencies: cogo_dep.partial_dependency(includes: true))
with_hooks = executable('tasks_with_hooks', link_whole: tasks, dependencies: cogo_dep)
with_core = executable('tasks_with_core', link_whole: tasks, dependencies: cogo_core_dep)
test('tasks-core', with_core, args: 'core', suite: 'conformance')
conformance_programs += [cpp_on_threads, cpp_on_cogo, with_hooks, with_core]

foreach workers : ['1', '2', '8']
  settings = {'COGO_WORKERS': workers, 'COGO_SPARES': '0'}
  test('tasks-' + workers, with_hooks, env: settings, suite: 'conformance')
  foreach stacks, shared : {'private': '0', 'shared': '1'}
    test('cpp-cogo-@0@-@1@'.format(workers, stacks), cpp_on_cogo, suite: 'conformance',
         timeout: 120, env: settings + {'SHARED_STACKS': shared})
  endforeach
endforeach

# A sanitizer has an allocator of its own.
foreach allocator : get_option('b_sanitize') == 'none' ? ['jemalloc', 'tcmalloc_minimal'] : []
  foreach linking, static : {'shared': false, 'static': true}
    library = cc.find_library(static and allocator == 'jemalloc' ? 'jemalloc_pic' : allocator,
                              static: static, required: false)
    if library.found()
      name = '@0@-@1@'.format(allocator, linking)
      program = executable(name, link_whole: tasks, link_args: '-Wl,--undefined=malloc',
                           dependencies: [library, cogo_dep, libm_dep])
      conformance_programs += program
      test(name, program, env: {'COGO_WORKERS': '8', 'COGO_SPARES': '0'}, suite: 'conformance')
    endif
  endforeach
endforeach
