core_sources += files(
  'connection.c',
  'descriptor.c',
  'file.c',
  'lifetime.c',
  'reactor.c',
  'retry.c',
  'transfer.c',
  'watch.c',
)
