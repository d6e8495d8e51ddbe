# Meson's own cmake module would make CMake a build dependency.
cmake_facts = {
  'version': meson.project_version(),
  'program_flags': ';'.join(program_flags),
  'libdir': get_option('prefix') / get_option('libdir'),
  'includedir': get_option('prefix') / get_option('includedir'),
}
foreach name : ['cogo-config.cmake', 'cogo-config-version.cmake']
  configure_file(input: name + '.in', output: name, configuration: cmake_facts, format: 'cmake@',
                 install_dir: get_option('libdir') / 'cmake' / 'cogo')
endforeach
