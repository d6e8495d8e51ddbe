core_sources += files(
  'context_x86_64.S',
)
