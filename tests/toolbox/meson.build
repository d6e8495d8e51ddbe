unit_tests += {
  'toolbox': [
    files('generators.c', 'locals.c', 'locks.c', 'scopes.c', 'select.c', 'timers.c'),
    cogo_core_dep,
  ],
  'models': [files('channel_model.c', 'scope_model.c'), cogo_core_dep],
}

test('typed_channels', find_program('python3'), suite: 'unit',
     args: [files('typed_channels.py'), meson.project_source_root() / 'include', cc.cmd_array()])
if add_languages('cpp', native: false, required: false)
  test('generator_exceptions',
       executable('generator_exceptions', 'generator_exceptions.cpp', dependencies: cogo_core_dep,
                  include_directories: test_includes),
       suite: 'unit')
endif
