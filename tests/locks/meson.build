unit_tests += {'locks': [files('conditions.c', 'lot.c', 'offers.c', 'robust.c', 'starvation.c'),
                         cogo_dep]}

# A sanitizer has an allocator of its own, and must come first among the libraries.
if get_option('b_sanitize') == 'none' and not meson.is_cross_build()
  test('own-allocator', executable('own_allocator', 'own_allocator.c', dependencies: cogo_dep,
                                   include_directories: test_includes),
       suite: 'linking')
  test('layouts', find_program('python3'), suite: 'linking',
       args: [files('layouts.py'),
              executable('timed_wait', 'timed_wait.c', dependencies: cogo_dep,
                         include_directories: test_includes),
              shared_module('other_libc', 'other_libc.c', gnu_symbol_visibility: 'default')])
endif
