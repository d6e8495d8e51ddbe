# A sanitizer keeps its own record of each thread, and ucontext has no way to change the pointer.
with_identities = get_option('b_sanitize') == 'none' and context != 'ucontext'
tls_module = shared_module('tls_module', 'tls_module.c')
identity_dep = declare_dependency(
  dependencies: cogo_dep,
  sources: custom_target('tls_module_stamp', output: 'tls_module_stamp.h', depends: tls_module,
                         command: ['touch', '@OUTPUT@']),
  compile_args: ['-DWITH_IDENTITIES=@0@'.format(with_identities.to_int()),
                 '-DTLS_MODULE="@0@"'.format(tls_module.full_path())],
)
unit_tests += {
  'identity': [files('identities.c', 'handles.c', 'later_glibc.c', 'locals.c', 'own_thread.c', 'process.c', 'streams.c'), identity_dep],
}
