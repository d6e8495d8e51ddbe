# An example is one line here. It is built from NAME.c and any `sources`, with any `dependencies`
# (and left out if one is not found). The tests run NAME_test.py with the program's path where
# there is such a file, and otherwise the program itself with `arguments`; one that
# `needs_server` is left to ./dev libraries.
examples = {
  'demo': {'sources': 'http.c', 'arguments': ['200', '1']},
  'find_leak': {},
  'find_ordering_bug': {},
  'http_server': {'sources': 'http.c'},
  'pipeline': {},
  'proxy': {},
  'redis_queue': {'dependencies': ['hiredis'], 'needs_server': true},
  'tree_walk': {},
}

foreach name, example : examples
  needs = [cogo_dep]
  foreach wanted : example.get('dependencies', [])
    needs += dependency(wanted, required: false, disabler: true)
  endforeach
  program = executable(name, name + '.c', example.get('sources', []),
    c_args: '-D_GNU_SOURCE', dependencies: needs)
  if not get_option('tests') or example.get('needs_server', false)
    continue
  elif import('fs').exists(name + '_test.py')
    test(name, find_program('python3'), args: [files(name + '_test.py'), program],
      suite: 'examples', timeout: 120)
  else
    test(name, program, args: example.get('arguments', []), suite: 'examples', timeout: 120)
  endif
endforeach

# ./dev libraries runs these two.
if get_option('library_tests')
  executable('boehm_collector', 'boehm_collector.c',
             dependencies: [cogo_dep, dependency('bdw-gc', include_type: 'system')])
  jdk = '/usr/lib/jvm/default-java'
  executable('java_calls', 'java_calls.c', build_rpath: jdk / 'lib/server',
             c_args: ['-isystem', jdk / 'include', '-isystem', jdk / 'include/linux'],
             dependencies: [cogo_dep, cc.find_library('jvm', dirs: jdk / 'lib/server')])
endif

if add_languages('cpp', native: false, required: false)
  chat_server = executable('chat_server', 'chat_server.cpp', dependencies: cogo_dep,
    override_options: 'cpp_std=c++17')
  if get_option('tests')
    test('chat_server', find_program('python3'), args: [files('chat_server_test.py'), chat_server],
      suite: 'examples', timeout: 120)
  endif
endif

subdir('service')
