# Unoptimised, as C++ compiles slowly. ./dev cxx has the other builds.
if add_languages('cpp', native: false, required: false)
  test_cxx = executable('test_cxx', 'suite.cpp',
    dependencies: cogo_dep, include_directories: test_includes,
    override_options: ['cpp_std=c++20', 'optimization=0', 'debug=false'])
  test('cxx', test_cxx, suite: 'unit', timeout: 120)
endif
