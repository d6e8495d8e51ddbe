scenarios = static_library(
  'scenarios',
  'harness.c',
  'runner.c',
  'scenarios/aliases.c',
  'scenarios/conditions.c',
  'scenarios/connections.c',
  'scenarios/descriptors.c',
  'scenarios/devices.c',
  'scenarios/files.c',
  'scenarios/lifetimes.c',
  'scenarios/locks.c',
  'scenarios/messages.c',
  'scenarios/multiplexing.c',
  'scenarios/mutexes.c',
  'scenarios/names.c',
  'scenarios/oddities.c',
  'scenarios/processes.c',
  'scenarios/shared_locks.c',
  'scenarios/signals.c',
  'scenarios/sleeps.c',
  'scenarios/sockets.c',
  'scenarios/streams.c',
  'scenarios/threads.c',
  # Without the first the plain names would go untested; aliases.c calls the others.
  c_args: ['-U_FILE_OFFSET_BITS', '-Wno-unused-parameter', emulated],
)
libm_dep = cc.find_library('m')

on_threads = executable('on_threads', 'backends/threads.c', link_whole: scenarios,
                        dependencies: [threads_dep, libm_dep])
test('threads', on_threads, suite: 'conformance', timeout: 120)

# The scenarios in differences/ hold cogo to what it does that a thread does not.
on_cogo = executable('on_cogo', 'backends/cogo.c', 'differences/closing.c', 'differences/crowds.c',
                     'differences/interruption.c',
                     'differences/switching.c', c_args: '-Wno-unused-parameter', link_whole: scenarios,
                     dependencies: [cogo_dep, libm_dep])

conformance_programs = [on_threads, on_cogo]

# A spare thread would hide a hook that blocks its worker.
foreach workers : ['1', '2', '8']
  foreach stacks, shared : {'private': '0', 'shared': '1'}
    test('cogo-@0@-@1@'.format(workers, stacks), on_cogo, suite: 'conformance', timeout: 120,
         env: {'COGO_WORKERS': workers, 'COGO_SPARES': '0', 'SHARED_STACKS': shared})
  endforeach
  # Without spares the default is `worker`, which the rows above therefore use.
  test('cogo-@0@-identities'.format(workers), on_cogo, suite: ['conformance', 'identities'],
       timeout: 120,
       env: {'COGO_WORKERS': workers, 'COGO_SPARES': '0', 'COGO_THREAD_IDENTITY': 'task'})
endforeach

# An emulator takes no seccomp filter.
if not meson.is_cross_build()
  on_old_kernel = executable('on_old_kernel', 'backends/cogo.c', 'old_kernel.c',
                             link_whole: scenarios, dependencies: [cogo_dep, libm_dep])
  conformance_programs += on_old_kernel
  test('cogo-old-kernel', on_old_kernel, suite: 'conformance', timeout: 120,
       env: {'COGO_WORKERS': '2', 'COGO_SPARES': '0'})
  test('sandbox', find_program('python3'), suite: 'unit', timeout: 120,
       args: ['-B', files('../runtime/system_calls.py'), on_cogo, subjects['optimised'], cc.cmd_array()])
endif

subdir('threading')
alias_target('conformance_programs', conformance_programs)
