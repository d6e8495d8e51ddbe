project(
  'cogo',
  'c',
  version: '0.2.0',
  meson_version: '>=1.0.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
fs = import('fs')

add_project_arguments('-D_GNU_SOURCE', language: 'c')
add_project_arguments('-Wshadow', '-Wstrict-prototypes', '-Wvla', language: 'c')

context = get_option('context')
if context == 'auto'
  context = host_machine.cpu_family() in ['x86_64', 'aarch64'] ? 'assembly' : 'ucontext'
endif
if context == 'ucontext'
  add_project_arguments('-DCOGO_UCONTEXT', language: 'c')
endif
if get_option('chaos')
  add_project_arguments('-DCOGO_CHAOS', language: 'c')
endif

install_subdir('include', install_dir: get_option('includedir'), strip_directory: true)
subdir('lib')
subdir('packaging')

if get_option('tests')
  subdir('tests')
  subdir('stress')
  subdir('models')
endif
foreach part : ['examples', 'bench']
  if get_option(part) and fs.exists(part / 'meson.build')
    subdir(part)
  endif
endforeach
