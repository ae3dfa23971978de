project(
  'opforge',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.2',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=release'],
)

py = import('python').find_installation(pure: false)
opforge_include = include_directories('codegen/opforge_codegen/include')

subdir('runtime/opforge_core/src')
subdir('generated/opforge_ops')

# The folders within each package, so that a checkout's bytecode stays out of a wheel.
packages = {
  'codegen/opforge_codegen': ['analysis', 'emit', 'language', 'spec'],
  'runtime/opforge_core': ['_torch'],
  'runtime/opforge': ['_parity', 'autograd'],
}
foreach package, folders : packages
  excluded = ['src', '__pycache__']
  foreach folder : folders
    excluded += folder / '__pycache__'
  endforeach
  install_subdir(package, install_dir: py.get_install_dir(), exclude_directories: excluded)
endforeach

# Other packs inline the built-in ops.
install_data('ops.yaml', 'arrays.yaml', 'linalg.yaml', 'training.yaml', install_dir: py.get_install_dir() / 'opforge_codegen')
