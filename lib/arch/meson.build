if context == 'ucontext'
  core_sources += files('context_ucontext.c')
  add_project_dependencies(cc.find_library('m'), language: 'c')
else
  core_sources += files('context_' + host_machine.cpu_family() + '.S')
endif

if context != 'ucontext' and host_machine.cpu_family() == 'x86_64'
  core_sources += files('jump_x86_64.S')
else
  core_sources += files('jump_portable.c')
endif

core_sources += files('jump_buffer.c')
