unit_tests += {
  'libco': [
    files('coroutines.c', 'driving.c', 'endings.c', 'mixing.c', 'native.c', 'sockets.c', 'waits.c'),
    cogo_libco_dep,
  ],
}

if add_languages('cpp', native: false, required: false)
  foreach standard : ['c++11', 'c++17']
    test('libco_' + standard,
         executable('libco_' + standard, 'cxx.cpp', 'own_declaration.cpp',
                    dependencies: cogo_libco_dep, include_directories: test_includes,
                    cpp_args: '-Wpedantic', override_options: ['cpp_std=' + standard]),
         suite: 'unit')
  endforeach
endif

test('libco_consumer',
     executable('libco_consumer', '../../packaging/consumer/libco.c', dependencies: cogo_libco_dep),
     suite: 'unit')
