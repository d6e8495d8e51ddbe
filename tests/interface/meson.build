python = find_program('python3')
headers = meson.project_source_root() / 'include'
cxx = find_program(cc.get_id() == 'clang' ? 'clang++' : 'c++')

test('headers', python, args: [files('headers.py'), headers, cxx.full_path(), cc.cmd_array()],
     suite: 'interface', timeout: 300)

# Instrumentation adds symbols of its own.
if get_option('b_sanitize') == 'none' and not get_option('b_coverage') and not meson.is_cross_build()
  test('exports', python, suite: 'interface',
       args: [files('exports.py'), headers, cxx.full_path(), full_library, core_library,
              full_archive, core_archive])
endif
