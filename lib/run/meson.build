# adoption.c comes last, so that its constructor does.
run_sources = files(
  'blocking_calls.c',
  'cancellation.c',
  'cpu_clock.c',
  'joining.c',
  'properties.c',
  'scheduling.c',
  'thread.c',
  'adoption.c',
)
run_objects = static_library('run-hooks', run_sources, pic: true, kwargs: library_settings)
run_library = shared_library(
  'cogo-run',
  objects: [full_archive.extract_all_objects(recursive: true), run_objects.extract_objects(run_sources)],
  kwargs: library_settings + shared_settings +
          {'link_args': shared_settings['link_args'] + hook_link_args + '-Wl,--wrap=pthread_create'})

run_paths = {
  'LIBRARY': 'libcogo-run.so.' + meson.project_version().split('.')[0],
  'BINDIR': get_option('prefix') / get_option('bindir'),
  'LIBDIR': get_option('prefix') / get_option('libdir'),
  'RELATIVE_LIBDIR': get_option('libdir'),
  'VERSION': meson.project_version(),
}
run_defines = []
foreach name, value : run_paths
  run_defines += '-D@0@="@1@"'.format(name, value)
endforeach
cogo_run = executable('cogo-run', 'launcher.c', c_args: run_defines, link_depends: run_library,
                      override_options: ['c_std=gnu11', 'b_sanitize=none'], install: true)
install_man('cogo-run.1')

cogo_run_dep = declare_dependency(link_with: run_library, include_directories: public_includes,
                                  dependencies: program_dep)
meson.override_dependency('cogo-run', cogo_run_dep, static: false)
# A program need not name any symbol of the library.
pkgconfig.generate(name: 'cogo-run', extra_cflags: program_flags,
                   libraries: ['-Wl,--push-state,--no-as-needed', run_library, '-Wl,--pop-state', '-pthread'],
                   description: 'Makes each thread of a program a cogo task')
