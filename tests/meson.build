criterion_dep = dependency('criterion')
# A cross build's tests run under qemu-user, unless its cross file says that they get a kernel.
lacks_kernel = meson.is_cross_build() and not meson.get_external_property('has_kernel', false)
emulated = '-DEMULATED=@0@'.format(lacks_kernel.to_int())
test_includes = include_directories('.')
support_library = static_library('support', 'support.c', dependencies: criterion_dep,
                                 include_directories: [public_includes, private_includes])
support_dep = declare_dependency(
  link_with: support_library,
  compile_args: emulated,
  include_directories: test_includes,
  dependencies: [criterion_dep, cc.find_library('m')],
)

# Each folder adds Criterion programs, as name: [sources, library], or defines tests of its own.
unit_tests = {}
foreach area : ['core', 'io', 'interface', 'toolbox', 'service', 'runtime', 'identity', 'inspect', 'conformance', 'differential', 'interruption', 'libraries', 'linking', 'libco',
                'signals', 'run', 'cxx', 'locks', 'manual']
  if fs.exists(area / 'meson.build')
    subdir(area)
  endif
endforeach

# With more than one job Criterion can lose a timeout, so Meson's is the one that counts.
foreach name, program : unit_tests
  test(name, executable('test_' + name, program[0], dependencies: [support_dep, program[1]]),
       args: ['-j1'], suite: 'unit', timeout: 120)
endforeach
