core_sources += files(
  'own_signals.c',
  'pending_signals.c',
  'signal_mask.c',
  'signal_queue.c',
  'signal_router.c',
)
