project(
  'opforge',
  'c',
  version: '0.2.0',
  license: 'MIT',
  meson_version: '>=1.2',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=release'],
)

py = import('python').find_installation(pure: false)
opforge_include = include_directories('codegen/opforge_codegen/include')
opforge_instruction_set = get_option('instruction_set')
opforge_kernel_flags = get_option('kernel_flags')

subdir('runtime/opforge_core/src')
subdir('generated/opforge_ops')

# Meson excludes folders by exact name only, so list every place where bytecode could lie.
list_bytecode_folders = '''
import os, sys
for folder, _, _ in os.walk(sys.argv[1]):
    print(os.path.relpath(os.path.join(folder, "__pycache__"), sys.argv[1]))
'''
foreach package : ['codegen/opforge_codegen', 'runtime/opforge_core', 'runtime/opforge', 'runtime/opforge_testing']
  listed = run_command(py, '-c', list_bytecode_folders, meson.current_source_dir() / package, check: true)
  excluded = ['src'] + listed.stdout().splitlines()
  install_subdir(package, install_dir: py.get_install_dir(), exclude_directories: excluded)
endforeach

# Other packs inline the built-in ops.
install_data('ops.yaml', install_dir: py.get_install_dir() / 'opforge_codegen')
install_subdir('ops', install_dir: py.get_install_dir() / 'opforge_codegen')
