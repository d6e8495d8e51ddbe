# The scenarios know nothing of cogo. They must pass on kernel threads too.
scenario_sources = files('scenarios.c', 'cancellations.c', 'lives.c', 'loading.c', 'processes.c',
                         'signals.c')
waiting_module = shared_module('waiting_module', 'waiting_module.c')
scenario_settings = {'include_directories': test_includes, 'link_depends': waiting_module,
                     'c_args': ['-Wno-deprecated-declarations',
                                '-DWAITING_MODULE="@0@"'.format(waiting_module.full_path())]}
threaded = executable('threaded', scenario_sources, dependencies: threads_dep, kwargs: scenario_settings)

has_identities = context != 'ucontext' and get_option('b_sanitize') == 'none'
if has_identities and not meson.is_cross_build()
  test('run-native', threaded, args: 'threads', suite: 'run', timeout: 120)
  foreach workers : ['1', '2', '8']
    test('run-' + workers, cogo_run, args: [threaded, 'tasks'], env: {'COGO_WORKERS': workers},
         suite: 'run', timeout: 120)
  endforeach
  linked = executable('linked', objects: threaded.extract_all_objects(recursive: false),
                      dependencies: cogo_run_dep)
  test('run-linked', linked, args: ['tasks', 'life'], suite: 'run', timeout: 120)
  test('run-launcher', find_program('python3'),
       args: [files('launcher_test.py'), cogo_run, threaded, cc.cmd_array()[-1]], suite: 'run', timeout: 120)
endif
executable('threads_consumer', '../../packaging/consumer/threads.c', dependencies: threads_dep,
           c_args: '-U_GNU_SOURCE', build_by_default: false)
