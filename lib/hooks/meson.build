hook_sources += files(
  'forced_link.c',
  'allocator.c',
  'breaking.c',
  'call.c',
  'caller.c',
  'children.c',
  'clocks.c',
  'closing.c',
  'connections.c',
  'creating.c',
  'credentials.c',
  'diversion.c',
  'epolls.c',
  'files.c',
  'hook.c',
  'interruption.c',
  'libco_sockets.c',
  'messages.c',
  'modes.c',
  'names.c',
  'opening.c',
  'polls.c',
  'readiness.c',
  'remainder.c',
  'selects.c',
  'shell.c',
  'signals.c',
  'sleeps.c',
  'splices.c',
  'starting.c',
  'transfers.c',
  'vfork.S',
)
subdir('pthread')
subdir('stdio')

# A sanitizer uses keys and sets handlers before it is ready to run instrumented code.
unsanitized_hook_sources = files('handlers.c', 'jumps.c', 'masks.c', 'real.c', 'pthread/keys.c')
