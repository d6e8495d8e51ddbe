python = find_program('python3')
foreach name : ['links', 'references']
  test(name, python, args: ['-B', files(name + '.py')], suite: 'manual', timeout: 120)
endforeach

# The programs are built with a user's plain command.
if get_option('b_sanitize') == 'none' and not meson.is_cross_build()
  add_languages('cpp', native: false)
  test('programs', python, suite: 'manual', timeout: 300,
       args: ['-B', files('programs.py'), meson.project_build_root(), ' '.join(cc.cmd_array()),
              ' '.join(meson.get_compiler('cpp').cmd_array())])
endif
