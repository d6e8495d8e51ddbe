hook_sources += files(
  'barrier.c',
  'c11.c',
  'condition.c',
  'deepbind.c',
  'dlopen.S',
  'exit.c',
  'futex.c',
  'handles.c',
  'holder.c',
  'join.c',
  'layouts.c',
  'library.c',
  'lot.c',
  'mutex.c',
  'once.c',
  'private_memory.c',
  'robust.c',
  'rwlock.c',
  'semaphore.c',
  'spinlock.c',
  'stand_in.c',
  'switching.c',
)

# A sanitizer sees the runtime start its threads, and so has to see it join them.
hook_link_args = ['-Wl,--export-dynamic-symbol=pthread_join']

# ThreadSanitizer passes these calls on by glibc's version of them, and would pass the hooks by.
condition_versions = {'x86_64': 'GLIBC_2.3.2', 'aarch64': 'GLIBC_2.17'}
if host_machine.cpu_family() in condition_versions
  configure_file(input: 'conditions.map.in', output: 'conditions.map',
                 configuration: {'VERSION': condition_versions[host_machine.cpu_family()]})
  hook_link_args += '-Wl,--version-script=' + meson.current_build_dir() / 'conditions.map'
endif
