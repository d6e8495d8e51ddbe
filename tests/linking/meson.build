# A sanitizer brings its own allocator, and rules out most of these ways to link.
if get_option('b_sanitize') != 'none' or meson.is_cross_build()
  subdir_done()
endif

python = find_program('python3')
fortify = ['-O2', '-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2']
archive_dep = declare_dependency(link_with: full_archive, include_directories: public_includes,
                                 dependencies: [threads_dep, urcu_dep])
guest = shared_module('guest', 'guest.c', c_args: fortify)

ways = {
  'as-needed': {'dependencies': cogo_dep, 'link_args': '-Wl,--as-needed'},
  'fortify': {'dependencies': cogo_dep, 'c_args': fortify},
  'lto': {'dependencies': cogo_dep, 'c_args': '-flto', 'link_args': '-flto'},
  'archive': {'dependencies': archive_dep, 'link_args': '-Wl,--gc-sections'},
  'archive-lto': {'dependencies': archive_dep, 'c_args': fortify + '-flto', 'link_args': '-flto'},
}
programs = {}
foreach name, way : ways
  programs += {name: executable(name, 'program.c', include_directories: test_includes, kwargs: way)}
  test(name, programs[name], args: guest, suite: 'linking')
endforeach

foreach name, symbol : {'jemalloc': 'mallctl', 'tcmalloc_minimal': 'tc_malloc'}
  allocator = cc.find_library(name, required: false, disabler: true)
  foreach kind, library : {'shared': cogo_dep, 'archive': archive_dep}
    program = executable(name + '-' + kind, 'program.c', include_directories: test_includes,
                         dependencies: [library, allocator])
    test(name + '-' + kind, program, args: [guest, symbol], suite: 'linking')
  endforeach
  test(name + '-conformance',
       executable(name + '-conformance', '../conformance/backends/cogo.c', link_whole: scenarios,
                  dependencies: [cogo_dep, allocator, libm_dep]),
       env: {'COGO_WORKERS': '2', 'COGO_SPARES': '0'}, suite: 'linking', timeout: 120)
endforeach

yielding_malloc = shared_library('yielding_malloc', 'yielding_malloc.c')
program = executable('yielding-malloc', 'program.c', include_directories: test_includes,
                     link_with: yielding_malloc, dependencies: cogo_dep)
test('yielding-malloc', program, args: [guest, 'malloc_yields'], suite: 'linking')
if context != 'ucontext'
  test('waiting-malloc',
       executable('waiting-malloc', 'waiting_malloc.c', include_directories: test_includes,
                  dependencies: cogo_dep),
       env: {'COGO_THREAD_IDENTITY': 'task'}, suite: 'linking')
endif

user = shared_library('user', 'unhooked.c', include_directories: test_includes,
                      dependencies: cogo_dep)
loading_host = executable('loading-host', 'loading_host.c')
linked_host = executable('linked-host', 'linked_host.c', link_with: user)
static_host = executable('static-host', 'linked_host.c', 'unhooked.c',
                         include_directories: [test_includes, public_includes],
                         link_args: ['-static', core_archive.full_path()],
                         link_depends: core_archive,
                         dependencies: dependency('liburcu-bp', static: true))
unhooked_test = files('unhooked_test.py')
foreach name, arguments : {
  'cogo-by-dlopen': ['unhooked', '1', loading_host, user],
  'cogo-through-a-library': ['unhooked', '1', linked_host],
  'cogo-preloaded': ['hooked', '0', 'env', 'LD_PRELOAD=' + full_library.full_path(), linked_host],
  'fully-static-core': ['unhooked', '0', static_host],
}
  test(name, python, args: [unhooked_test, arguments], suite: 'linking')
endforeach

test('names', python, suite: 'linking',
     args: [files('names_test.py', '../../docs/hooks.md'), full_library, core_library,
            programs['archive']])

# gcov makes system calls of its own.
strace = find_program('strace', required: false)
if strace.found() and not get_option('b_coverage')
  requests = executable('requests', 'requests.c', include_directories: test_includes,
                        dependencies: cogo_dep)
  test('system-calls', python, args: [files('requests_test.py'), strace.full_path(), requests],
       suite: 'linking', timeout: 120)
endif
