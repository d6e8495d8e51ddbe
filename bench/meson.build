# ./dev bench runs these, after linking cogo's programs again with the installed library.
gnu = ['-D_GNU_SOURCE']
measure = declare_dependency(
  compile_args: gnu,
  link_with: static_library('measure', 'common/measure.c', c_args: gnu),
  dependencies: dependency('threads'),
)

bench_cogo = executable('bench-cogo',
  'cogo/handover.c', 'cogo/hooks.c', 'cogo/identities.c', 'cogo/main.c', 'cogo/parallel.c',
  'cogo/scale.c', 'cogo/server.c', 'cogo/sync.c', 'cogo/tasks.c',
  dependencies: [cogo_dep, measure, dependency('dl')])
soak = executable('soak', 'soak.c', dependencies: [cogo_dep, measure])
waits = executable('bench-waits', 'waits/hooked.c', 'waits/main.c', 'waits/native.c',
                   'waits/outside.c',
                   dependencies: [cogo_dep, measure])
load = executable('load', 'load.c', dependencies: [measure, cc.find_library('m')])
executable('load-servers', 'servers/load.c', dependencies: measure)
epoll = executable('bench-epoll', 'peers/epoll.c', dependencies: measure)
executable('bench-threads', 'peers/threads.c', dependencies: measure)
executable('bench-sharing', 'instruments/cache_lines.c', 'instruments/imitated_time.c',
           'instruments/sharing.c', link_args: '-Wl,--wrap=syscall',
           dependencies: [cogo_core_dep, measure], build_by_default: false)
shared_module('step_clock', 'instruments/step_clock.c', name_prefix: '')

if add_languages('cpp', native: false, required: false)
  executable('bench-cxx', 'cogo/cxx.cpp', dependencies: [cogo_dep, measure],
    override_options: 'cpp_std=c++20', build_by_default: false)
  boost = dependency('boost', modules: ['fiber', 'context'], static: true, required: false)
  if boost.found()
    executable('bench-boost', 'peers/boost/main.cpp', cpp_args: '-DNDEBUG',
      dependencies: [boost, measure], override_options: 'cpp_std=c++17', build_by_default: false)
    executable('bench-floor', 'peers/floor/main.c', 'peers/floor/servers.c', 'peers/floor/tasks.c',
      dependencies: [boost, measure], build_by_default: false)
  endif
endif

# These check results, not figures.
if get_option('tests')
  test('driver', find_program('python3'), args: files('driver/driver_test.py'), suite: 'bench')
  test('waits', waits, args: ['shared_mutex', 'each', '100'], suite: 'bench')
  test('soak', soak, args: ['300', '1'], suite: 'bench', timeout: 120)
  foreach server : ['http', 'http_hooks', 'http_deadlines']
    test(server, load, args: ['churn', '32', '200', bench_cogo, server, '2'], suite: 'bench')
  endforeach
  foreach server : ['proxy', 'fanout']
    test(server, load, args: ['-u', epoll, 'steady', '32', '100', bench_cogo, server, '2'],
         suite: 'bench')
  endforeach
  foreach mode : ['stall', 'open']
    test(mode, load, args: ['-n', '1000', mode, '32', '100', bench_cogo, 'http', '2'],
         suite: 'bench')
  endforeach
  test('sort', bench_cogo, args: ['sort', '8', '100000'], suite: 'bench')
endif
