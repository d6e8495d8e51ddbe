differential = executable(
  'differential',
  'descriptors.c',
  'main.c',
  'on_tasks.c',
  'on_threads.c',
  'pairs.c',
  'sequence.c',
  'transfers.c',
  'waits.c',
  dependencies: cogo_dep,
)

# An emulator's threads do not sleep when the program's do. A spare thread would hide a hook that
# blocks its worker.
if not meson.is_cross_build()
  foreach workers, identity : {'1': 'worker', '2': 'task', '8': 'task'}
    test('differential-' + workers, differential, args: [workers + '000000', '200'],
         suite: 'differential', timeout: 120,
         env: {'COGO_WORKERS': workers, 'COGO_SPARES': '0', 'COGO_THREAD_IDENTITY': identity})
  endforeach
endif
