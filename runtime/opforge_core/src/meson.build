numpy_include = run_command(py, '-c', 'import numpy; print(numpy.get_include())', check: true)

core_sources = files('core.c', 'module.c', 'switch.c', 'faces/torch.c')
foreach folder : ['tensor', 'loops', 'indexing', 'routines', 'images', 'dispatch', 'autograd', 'xla']
  subdir(folder)
endforeach

py.extension_module(
  '_C',
  core_sources,
  # An array of Tensor pointers is passed as one of PyObject pointers, as in CPython itself.
  # A short loop that crosses a cache line is a fifth slower.
  c_args: [
    '-fno-strict-aliasing', '-fno-trapping-math', '-falign-loops=32',
    '-isystem', numpy_include.stdout().strip(),
  ],
  include_directories: opforge_include,
  dependencies: [dependency('threads'), meson.get_compiler('c').find_library('m', required: false)],
  install: true,
  subdir: 'opforge_core',
)
