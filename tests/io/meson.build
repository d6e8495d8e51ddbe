io_tests = {
  'descriptors': ['transfers.c', 'closing.c', 'connections.c'],
  'native_io': ['messages.c', 'files.c', 'dialling.c'],
  'buffered': ['reader.c', 'writer.c', 'streams.c'],
  'process': ['signals.c', 'children.c'],
}
io_ends = static_library('ends', 'ends.c', dependencies: support_dep,
                         include_directories: public_includes)
foreach name, sources : io_tests
  unit_tests += {name: [files(sources), [declare_dependency(link_with: io_ends), cogo_core_dep]]}
endforeach
