io_tests = {
  'descriptors': ['transfers.c', 'closing.c', 'connections.c'],
  'native_io': ['messages.c', 'files.c', 'dialling.c'],
  'buffered': ['reader.c', 'writer.c', 'streams.c'],
  'process': ['signals.c', 'children.c'],
}
io_ends = static_library('ends', 'ends.c', dependencies: support_dep,
                         include_directories: public_includes)
ends_dep = declare_dependency(link_with: io_ends)
foreach name, sources : io_tests
  unit_tests += {name: [files(sources), [ends_dep, cogo_core_dep]]}
endforeach

# Once the hooks see every close, the native calls trust what they remember of a descriptor.
unit_tests += {
  'descriptors_hooked': [files(io_tests['descriptors'], 'streams.c', 'signals.c'),
                         [ends_dep, cogo_dep]],
}
