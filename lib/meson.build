public_includes = include_directories('../include')
private_includes = include_directories('.')

threads_dep = dependency('threads')
urcu_dep = dependency('liburcu-bp', include_type: 'system')

core_sources = files('cores.c', 'runtime.c', 'settings.c')
foreach room : ['arch', 'base', 'identity', 'stack', 'sched', 'signals', 'values', 'offload', 'sync',
                'io', 'select', 'service', 'inspect']
  subdir(room)
endforeach

hook_sources = []
subdir('hooks')
subdir('libco')

# Without it a compiler may make a frame, even of an ordinary recursion, that steps over a guard.
program_flags = ['-fstack-clash-protection']

library_settings = {
  'include_directories': [public_includes, private_includes],
  'dependencies': [threads_dep, urcu_dep, inspect_dep],
  'gnu_symbol_visibility': 'hidden',
  'c_args': ['-Wconversion', '-Wmissing-prototypes', '-fno-semantic-interposition', '-fno-plt',
             '-fexceptions'],
  # A subproject would otherwise get its parent's.
  'override_options': ['c_std=gnu11'],
}
# ThreadSanitizer finds races between the tasks of one worker only if it cannot see the library.
if not get_option('instrument').disable_auto_if(meson.is_subproject()).allowed()
  library_settings += {'override_options': library_settings['override_options'] + 'b_sanitize=none'}
endif

# Lazy binding needs kilobytes of a task's stack. The library stays loaded once it has been, as its
# fork handlers and other threads' records point into it. Its own calls go straight to its hooks,
# except that its threads must be started through any sanitizer that stands in front of those.
shared_settings = {
  'version': meson.project_version(),
  'link_args': ['-Wl,-z,now', '-Wl,-z,nodelete', '-Wl,-Bsymbolic-functions',
                '-Wl,--export-dynamic-symbol=pthread_create',
                '-Wl,--version-script=' + meson.current_source_dir() / 'symbols.map'],
  'link_depends': files('symbols.map'),
  'install': true,
}

core_archive = static_library('cogo-core', core_sources, 'io/no_hooks.c', pic: true, install: true,
                              kwargs: library_settings)
core_objects = core_archive.extract_objects(core_sources)
unsanitized_objects = static_library(
  'unsanitized', unsanitized_hook_sources, pic: true,
  kwargs: library_settings + {'c_args': library_settings['c_args'] + ['-fno-sanitize=all']},
).extract_all_objects(recursive: false)
full_archive = static_library('cogo', hook_sources, objects: [core_objects, unsanitized_objects],
                              pic: true, install: true, kwargs: library_settings)
core_library = shared_library('cogo-core', objects: core_archive.extract_all_objects(recursive: false),
                              kwargs: library_settings + shared_settings)
full_library = shared_library('cogo', objects: full_archive.extract_all_objects(recursive: true),
                              kwargs: library_settings + shared_settings +
                                      {'link_args': shared_settings['link_args'] + hook_link_args})

# ThreadSanitizer ignores atomics beneath its blocking interceptors, so hooks that it is to check
# must stand in front of those, as they do in the archive.
hooked_library = get_option('b_sanitize') == 'thread' ? full_archive : full_library
program_dep = declare_dependency(compile_args: program_flags, dependencies: threads_dep)
cogo_dep = declare_dependency(link_with: hooked_library, include_directories: public_includes,
                              dependencies: program_dep)
cogo_core_dep = declare_dependency(link_with: core_library, include_directories: public_includes,
                                   dependencies: program_dep)
# For tests of one part by itself.
cogo_internal_dep = declare_dependency(link_with: core_archive,
                                       include_directories: [public_includes, private_includes],
                                       dependencies: [threads_dep, urcu_dep, inspect_dep])
cogo_libco_dep = declare_dependency(include_directories: libco_includes, dependencies: cogo_dep)
meson.override_dependency('cogo', cogo_dep, static: false)
meson.override_dependency('cogo-libco', cogo_libco_dep, static: false)
meson.override_dependency('cogo-core', cogo_core_dep, static: false)
foreach name, archive : {'cogo': full_archive, 'cogo-core': core_archive, 'cogo-libco': full_archive}
  includes = name == 'cogo-libco' ? [public_includes, libco_includes] : public_includes
  meson.override_dependency(name, declare_dependency(link_with: archive, dependencies: program_dep,
                                                     include_directories: includes),
                            static: true)
endforeach

pkgconfig = import('pkgconfig')
pkgconfig.generate(full_library, name: 'cogo', libraries: ['-pthread'],
                   libraries_private: ['-lurcu-bp'], extra_cflags: program_flags,
                   description: 'Go-like tasks for C, with hooks that make blocking calls park')
pkgconfig.generate(core_library, name: 'cogo-core', libraries: ['-pthread'],
                   libraries_private: ['-lurcu-bp'], extra_cflags: program_flags,
                   description: 'Go-like tasks for C, without hooks')
pkgconfig.generate(name: 'cogo-libco', requires: 'cogo', extra_cflags: '-I${libcodir}',
                   variables: ['libcodir=${includedir}/cogo/libco'],
                   uninstalled_variables: ['libcodir=${srcdir}/include/cogo/libco'],
                   description: 'The API of Tencent libco, on cogo')

subdir('run')
